"""The exit codes, and how an error is shown."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from enum import IntEnum
from typing import TextIO

import typer
from rich.text import Text

from teamster.cli.terminal import Screen, plain
from teamster.model import errors


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_INSTALLED = 3
    LOGIN_NEEDED = 4
    RATE_LIMITED = 5
    UNFINISHED = 6
    INTERRUPTED = 130
    PIPE_CLOSED = 141
    TERMINATED = 143


def code_for(error: errors.TeamsterError) -> ExitCode:
    match error:
        case (
            errors.InvalidConfiguration()
            | errors.InvalidRequest()
            | errors.UnsupportedFeature()
            | errors.ResumeFailed()
        ):
            return ExitCode.BAD_INPUT
        case errors.NotInstalled() | errors.SpawnFailed():
            return ExitCode.NOT_INSTALLED
        case errors.AuthRequired():
            return ExitCode.LOGIN_NEEDED
        case errors.RateLimited():
            return ExitCode.RATE_LIMITED
        case errors.TurnFailed(result=result) if result and result.stop != "failed":
            return ExitCode.UNFINISHED
    return ExitCode.FAILED


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Turn each expected way to fail into its message and exit code."""
    try:
        yield
    except errors.TeamsterError as error:
        screen = Screen(stderr=True)
        screen.print(Text.assemble(("error: ", "bold red"), plain(str(error))))
        for note in getattr(error, "__notes__", ()):
            screen.print(f"  {plain(note)}")
        raise typer.Exit(code_for(error)) from None
    except KeyboardInterrupt:
        Screen(stderr=True).print("Interrupted.", style="yellow")
        raise typer.Exit(ExitCode.INTERRUPTED) from None
    except OSError as error:  # such as a full disk, or a current folder that is gone
        if _is_closed_pipe(error):
            _discard(sys.stdout, sys.stderr)
            raise typer.Exit(ExitCode.PIPE_CLOSED) from None
        try:
            sys.stdout.flush()
        except OSError:
            _discard(sys.stdout)
        Screen(stderr=True).print(Text.assemble(("error: ", "bold red"), plain(str(error))))
        raise typer.Exit(ExitCode.FAILED) from None


def _is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:  # all that its C library says of a write to one
        return error.filename is None and error.winerror is None
    return isinstance(error, BrokenPipeError)


def _discard(*streams: TextIO) -> None:
    """Points the streams at the null device, so that Python's flush at exit does not print an error."""
    with open(os.devnull, "wb") as nowhere:
        for stream in streams:
            os.dup2(nowhere.fileno(), stream.fileno())
