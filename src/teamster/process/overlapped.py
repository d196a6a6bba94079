"""One end of a pipe to a child on Windows, for any event loop.

A read or write that blocks in a thread could not be cancelled, and closing its file would block too. So each is an
overlapped operation, and a thread only waits for its end.
"""

import sys

if sys.platform == "win32":
    import _winapi
    import contextlib
    import errno
    from asyncio.windows_utils import PipeHandle

    import anyio.lowlevel

    from teamster.process.pipes import READ_BYTES, in_thread

    class OverlappedPipe:
        def __init__(self, handle: PipeHandle) -> None:
            self._handle = handle
            self._closed = False
            self._pending: _winapi.Overlapped | None = None

        async def read(self) -> bytes:
            """The next chunk, or empty bytes at EOF. A cancel loses no data."""
            await anyio.lowlevel.checkpoint()
            while (chunk := self._read_ready()) is None:
                await self._wait()
            return chunk

        def read_nowait(self) -> bytes:
            """All that the pipe holds now: what a read that was under way has taken, and the rest."""
            return (self._read_ready() or b"") + (self._read_ready() or b"")

        def _read_ready(self) -> bytes | None:
            try:
                while not self._closed:
                    self._pending = self._pending or _winapi.ReadFile(self._handle.handle, READ_BYTES, True)[0]
                    if not (done := self._take_if_done()):
                        return None
                    if done.GetOverlappedResult(True)[0]:  # an empty write is not the end
                        return done.getbuffer()
            except BrokenPipeError:
                pass
            return b""

        def write_nowait(self, data: bytes | memoryview) -> int:
            """After 0 the write is still under way, so the next call must offer the same bytes."""
            if self._closed:
                raise BrokenPipeError(errno.EPIPE, "the pipe is closed")
            self._pending = self._pending or _winapi.WriteFile(self._handle.handle, data[:READ_BYTES], True)[0]
            return done.GetOverlappedResult(True)[0] if (done := self._take_if_done()) else 0

        async def write(self, data: memoryview) -> int:
            await self._wait()
            return self.write_nowait(data)

        def _take_if_done(self) -> _winapi.Overlapped | None:
            if self._pending is None or _winapi.WaitForSingleObject(self._pending.event, 0) == _winapi.WAIT_TIMEOUT:
                return None
            done, self._pending = self._pending, None
            return done

        async def _wait(self) -> None:
            if pending := self._pending:
                await in_thread(lambda: _winapi.WaitForSingleObject(pending.event, _winapi.INFINITE))
            else:
                await anyio.lowlevel.checkpoint()

        def close(self) -> None:
            """Also wakes the task that waits on the pipe."""
            self._closed = True
            if pending := self._pending:
                self._pending = None
                pending.cancel()
                with contextlib.suppress(OSError):
                    pending.GetOverlappedResult(
                        True
                    )  # a cancel only asks, and the system uses the buffer until it ends
            self._handle.close()
