"""Lines in from stdin and out to stdout. Threads do the waiting, so that pipes, files and terminals all work."""

import asyncio
import errno
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import anyio

from teamster.engine.waiting import Wakeup

MAX_LINE_BYTES = 32 << 20

# JSON allows them raw, but Node's readline and Python's splitlines would end a line there.
_LINE_BREAKS = {chr(code).encode(): b"\\u%04x" % code for code in (0x85, 0x2028, 0x2029)}

_Value = TypeVar("_Value")


class Input:
    def __init__(self) -> None:
        # Not sys.stdin: Python aborts at exit if an abandoned thread holds its lock.
        self._file = open(_take_stdin(), "rb", closefd=False)  # noqa: SIM115 (stays open until the exit)

    async def line(self) -> bytes:
        """The next line, or empty bytes at the end of stdin. An overlong line is cut just past the limit."""
        return await _in_daemon_thread(self._line)

    def _line(self) -> bytes:
        line = rest = self._file.readline(MAX_LINE_BYTES + 1)
        while len(line) > MAX_LINE_BYTES and rest and not rest.endswith(b"\n"):
            rest = self._file.readline(1 << 20)
        return line


class Output:
    """A queue of lines for stdout. A producer of many lines awaits `room` between them."""

    def __init__(self) -> None:
        self._waiting: list[bytes] = []
        self._unwritten = 0
        self._changed = Wakeup()

    def put(self, lines: bytes) -> None:
        self._waiting.append(lines)
        self._unwritten += len(lines)
        self._changed.notify()

    async def room(self, backlog: int = 0) -> None:
        """Wait until no more than `backlog` bytes are unwritten."""
        while self._unwritten > backlog:
            await self._changed.wait()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Write during the block, and then what is left. If stdout closes, cancels it and raises `BrokenPipeError`."""
        unread = False

        async def write() -> None:
            nonlocal unread
            await self.write()
            unread = True
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write)
            yield
            await self.room()
            tasks.cancel_scope.cancel()
        if unread:
            raise BrokenPipeError(errno.EPIPE, "stdout is closed")

    async def write(self) -> None:
        """Write until nobody reads stdout any more."""
        while True:
            while not self._waiting:
                await self._changed.wait()
            data, self._waiting = b"".join(self._waiting), []
            try:
                await _in_daemon_thread(partial(_write_all, data))
            except OSError:
                return
            self._unwritten -= len(data)
            self._changed.notify()


def _take_stdin() -> int:
    """The descriptor to read from.

    On Windows, a blocked read of a pipe blocks every other use of it, such as the look at stdin that a DLL or a child
    process takes when it starts. So there, stdin becomes NUL for everyone else.
    """
    descriptor = sys.stdin.fileno()
    if sys.platform == "win32":
        with open(os.devnull, "rb") as nothing:
            descriptor = os.dup(descriptor)
            os.dup2(nothing.fileno(), sys.stdin.fileno())
    return descriptor


def _write_all(data: bytes) -> None:
    for raw, escaped in _LINE_BREAKS.items():
        data = data.replace(raw, escaped)
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


async def _in_daemon_thread(function: Callable[[], _Value]) -> _Value:
    """Run `function` in a daemon thread. A pool's thread would delay the exit while a read of stdin is blocked."""
    future: Future[_Value] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
