"""One end of a pipe to a child.

The event loops' own subprocess streams read ahead and tie the exit to EOF, which a grandchild can hold off for ever.
"""

import contextlib
import errno
import os
from collections.abc import Awaitable, Callable
from typing import IO, TypeVar

import anyio
import anyio.to_thread

READ_BYTES = 1 << 16
_LARGEST_PIPE_BYTES = 1 << 20

_Result = TypeVar("_Result")


def on_trio() -> bool:
    return anyio.get_cancelled_exc_class().__module__.startswith("trio")


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """Runs blocking work outside the shared thread limit, so that no session waits for another's work.

    A cancel returns at once and leaves the thread running.
    """
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


class PolledPipe:
    """Once closed, it never touches its descriptor, whose number the next pipe may have. It then acts as at EOF."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._fd = file.fileno()
        self._waiting = False
        os.set_blocking(self._fd, False)

    async def read(self) -> bytes:
        """The next chunk, or empty bytes at EOF. A cancel loses no data."""
        while await self._wait(anyio.wait_readable):
            try:
                return os.read(self._fd, READ_BYTES)
            except BlockingIOError:
                continue
        return b""

    def read_nowait(self) -> bytes:
        """All that the pipe holds now."""
        try:
            return b"" if self._file.closed else os.read(self._fd, _LARGEST_PIPE_BYTES)
        except BlockingIOError:
            return b""

    def write_nowait(self, data: bytes | memoryview) -> int:
        if self._file.closed:
            raise BrokenPipeError(errno.EPIPE, "the pipe is closed")
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0

    async def write(self, data: memoryview) -> int:
        await self._wait(anyio.wait_writable)
        return self.write_nowait(data)

    async def _wait(self, until_ready: Callable[[int], Awaitable[None]]) -> bool:
        """False if the pipe is closed."""
        if not self._file.closed:
            self._waiting = True
            try:
                with contextlib.suppress(anyio.ClosedResourceError):
                    await until_ready(self._fd)
            finally:
                self._waiting = False
        return not self._file.closed

    def close(self) -> None:
        """Also takes the pipe off the event loop, and wakes the task that waits on it."""
        if self._waiting and not self._file.closed:
            anyio.notify_closing(self._fd)
        self._file.close()


class AsyncioPipe(PolledPipe):
    """Stays registered with the loop between reads, which saves two system calls and a loop pass for each chunk."""

    def __init__(self, file: IO[bytes]) -> None:
        import asyncio

        super().__init__(file)
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._chunk: bytes | None = None
        self._watched = False

    async def read(self) -> bytes:
        while self._chunk is None:
            if not self._watched:
                if self._file.closed:
                    return b""
                self._watched = True
                self._loop.add_reader(self._fd, self._readable)
            self._waiter = self._loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
        chunk, self._chunk = self._chunk, None
        return chunk

    def _readable(self) -> None:
        if self._waiter is None:  # the reader has paused, so nothing is read ahead
            self._unwatch()
        elif not self._waiter.done():
            try:
                self._chunk = os.read(self._fd, READ_BYTES)
            except BlockingIOError:
                return
            except OSError as error:
                self._waiter.set_exception(error)
            else:
                self._waiter.set_result(None)

    def _unwatch(self) -> None:
        if self._watched:
            self._watched = False
            self._loop.remove_reader(self._fd)

    def read_nowait(self) -> bytes:
        held, self._chunk = self._chunk or b"", None
        return held + super().read_nowait()

    def close(self) -> None:
        self._unwatch()
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        super().close()


def open_pipe(file: IO[bytes] | None) -> PolledPipe:
    assert file is not None
    return PolledPipe(file) if on_trio() else AsyncioPipe(file)
