"""One end of a pipe to a child.

The event loops' own subprocess streams read ahead and tie the exit to EOF, which a grandchild can hold off for ever.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import IO, TypeVar

import anyio
import anyio.to_thread

READ_BYTES = 1 << 16
_LARGEST_PIPE_BYTES = 1 << 20

_Result = TypeVar("_Result")


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Run blocking work outside the shared thread limit, so that no session waits for another's. A cancel leaves it."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


class PolledPipe:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._fd = file.fileno()
        os.set_blocking(self._fd, False)

    async def read(self) -> bytes:
        """The next chunk, or nothing at EOF. A cancel loses no data."""
        while True:
            await anyio.wait_readable(self._fd)
            try:
                return os.read(self._fd, READ_BYTES)
            except BlockingIOError:
                continue

    def read_nowait(self) -> bytes:
        """All that the pipe holds now."""
        try:
            return os.read(self._fd, _LARGEST_PIPE_BYTES)
        except BlockingIOError:
            return b""

    def write_nowait(self, data: bytes | memoryview) -> int:
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0

    async def write(self, data: memoryview) -> int:
        await anyio.wait_writable(self._fd)
        return self.write_nowait(data)

    def close(self) -> None:
        """Call once no task is waiting on the pipe."""
        self._file.close()


class ThreadedPipe:
    """Windows cannot poll an anonymous pipe."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    async def read(self) -> bytes:
        return await in_thread(lambda: self._file.read(READ_BYTES))

    def read_nowait(self) -> bytes:
        return b""

    def write_nowait(self, data: bytes | memoryview) -> int:
        return 0

    async def write(self, data: memoryview) -> int:
        return await in_thread(lambda: self._file.write(data))

    def close(self) -> None:
        self._file.close()


Pipe = PolledPipe | ThreadedPipe


def open_pipe(file: IO[bytes] | None) -> Pipe:
    assert file is not None
    return ThreadedPipe(file) if sys.platform == "win32" else PolledPipe(file)
