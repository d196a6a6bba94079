"""Reads the input that is piped to a command."""

import codecs
import errno
import io
import os
import stat
import sys
import time
from typing import Annotated, cast

import typer

from teamster import InvalidRequest
from teamster.cli.terminal import warn

WAIT_SECONDS = 5.0
_MAX_BYTES = 100_000_000
_POLL_SECONDS = 0.01

Stdin = Annotated[
    bool | None,
    typer.Option("--stdin/--no-stdin", help="Wait for piped input however long it takes, or read none."),
]

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _is_readable(pipe: int, seconds: float) -> bool:
        # Windows cannot select on a pipe, and a thread left in `read` would take input that comes later.
        deadline = time.monotonic() + seconds
        try:
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
        except OSError:  # the writer has closed its end
            pass
        return True

else:
    import select

    def _is_readable(pipe: int, seconds: float) -> bool:
        return bool(select.select([pipe], [], [], seconds)[0])


def read(wanted: bool | None) -> str:
    """The text on stdin, or "" if it is blank or a terminal. `wanted` is the flag `--stdin` or `--no-stdin`.

    With neither, stdin may be merely inherited, so a silent pipe and a file that is partly read are left alone.
    """
    if wanted is False or sys.stdin is None or sys.stdin.isatty():
        return ""
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    try:
        data = _read_pipe(stream, bool(wanted)) if _is_pipe(stream) else _read_file(stream, bool(wanted))
    except OSError as error:
        if error.errno != errno.EBADF:  # nohup leaves a stdin that cannot be read
            raise
        return ""
    if len(data) > _MAX_BYTES:
        raise InvalidRequest(f"the piped input is over {_MAX_BYTES // 10**6} MB. To read none, pass --no-stdin")
    text = decode(data)
    return text if text.strip() else ""


def decode(data: bytes) -> str:
    # Windows PowerShell saves text as UTF-16.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\0", "\N{REPLACEMENT CHARACTER}")


def _is_pipe(stream: io.BufferedReader) -> bool:
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except io.UnsupportedOperation:  # a program has put a stream in memory in its place
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)  # Node gives its children sockets


def _read_file(stream: io.BufferedReader, wanted: bool) -> bytes:
    if wanted or not stream.seekable() or not (position := stream.tell()):
        return stream.read(_MAX_BYTES + 1)
    # Such as the list of `while read x; do ...; done < list`, whose other lines are for the loop.
    if position < os.fstat(stream.fileno()).st_size:
        warn("stdin is a file that another program has begun to read, so it is left out. Pass --stdin or --no-stdin")
    return b""


def _read_pipe(stream: io.BufferedReader, wanted: bool) -> bytes:
    pipe, data, said = stream.fileno(), bytearray(), False
    if not wanted and not _is_readable(pipe, WAIT_SECONDS):
        warn(
            f"no piped input came in {WAIT_SECONDS:g} s, so the prompt is sent without it. "
            "Pass --stdin to wait for it, or --no-stdin not to wait"
        )
        return b""
    began = time.monotonic()
    while len(data) <= _MAX_BYTES:
        if _is_readable(pipe, WAIT_SECONDS):
            if not (chunk := stream.read1(1 << 20)):
                break
            data += chunk
        if not said and time.monotonic() - began >= WAIT_SECONDS:
            said = True
            warn("still waiting for the piped input to end. To read none, pass --no-stdin")
    return bytes(data)
