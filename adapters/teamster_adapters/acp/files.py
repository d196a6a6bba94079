"""The work of the `fs` service, on files that the `Link` opens. Its errors have words for the model."""

import os
import stat
from typing import IO

import anyio.to_thread

from teamster.wire.adapter import Link

_MAX_READ_BYTES = 32 << 20


async def read_text(link: Link, path: str, line: int | None, limit: int | None) -> str:
    """At most `limit` lines, from the `line` that is counted from 1. Line ends stay as they are."""
    with await _open_regular(link, path, os.O_RDONLY) as file:
        return await anyio.to_thread.run_sync(_read, file, path, line, limit)


async def write_text(link: Link, path: str, content: str) -> None:
    """Write in place, which keeps the file's mode, owner and links."""
    data = content.encode()
    with await _open_regular(link, path, os.O_RDWR | os.O_CREAT) as file:
        await anyio.to_thread.run_sync(_write, file.fileno(), data)


async def _open_regular(link: Link, path: str, flags: int) -> IO[bytes]:
    try:
        descriptor = await link.open_file(path, flags)
    except OSError as error:
        # Windows says of a folder only that access is denied.
        if not (isinstance(error, IsADirectoryError) or (os.name == "nt" and os.path.isdir(path))):
            raise
    else:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):  # a pipe or a device could block for ever
            return open(descriptor, "rb")
        os.close(descriptor)
    raise ValueError(f"{path} is not a regular file")


def _read(file: IO[bytes], path: str, line: int | None, limit: int | None) -> str:
    first, parts, size = max(line or 1, 1), [], 0
    number = 1
    while (limit is None or number < first + limit) and (part := file.readline(_MAX_READ_BYTES)):
        if number >= first:
            parts.append(part)
            if (size := size + len(part)) > _MAX_READ_BYTES:
                raise ValueError(f"{path} is too large to read at once: give line and limit")
        number += part.endswith(b"\n")
    try:
        return b"".join(parts).decode()
    except UnicodeDecodeError:  # with replacement characters, an edit would destroy the bytes that they stand for
        raise ValueError(f"{path} is not UTF-8 text") from None


def _write(descriptor: int, data: bytes) -> None:
    size = os.lseek(descriptor, 0, os.SEEK_END)
    try:  # the part that needs new room goes first, so that a full disk leaves the old text whole
        _write_all(descriptor, data[size:])
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    os.lseek(descriptor, 0, os.SEEK_SET)
    _write_all(descriptor, data[:size])
    os.ftruncate(descriptor, len(data))


def is_inside(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
