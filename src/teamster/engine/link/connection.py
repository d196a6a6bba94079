"""The pumps for one agent process: its three pipes, its exit, and the steps of its shutdown."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext

import anyio
import anyio.abc

from teamster.engine.buffer import Hub
from teamster.engine.waiting import Flag
from teamster.model.errors import ProcessExited, ProtocolFailed, TeamsterError
from teamster.process.child import Child
from teamster.wire.framing import LineSplitter, LineTooLong

_log = logging.getLogger("teamster")
STDERR_TAIL_BYTES = 16 << 10
FAREWELL_SECONDS = 1.0
EXIT_SECONDS = 2.0
_LAST_OUTPUT_SECONDS = 0.1
_CLOSED_PIPE_SECONDS = 0.7

Lines = list[bytes | bytearray]


class Connection:
    def __init__(
        self,
        agent: str,
        child: Child,
        hub: Hub,
        max_line_bytes: int,
        on_lines: Callable[[Lines], None],
        on_lost: Callable[[TeamsterError], None],
    ) -> None:
        self._agent = agent
        self._child = child
        self.members = child.members
        self.may_pause = True
        """Whether a slow reader of events pauses the process. Set it before `run`."""
        self._hub = hub
        self._max_line_bytes = max_line_bytes
        self._splitter: LineSplitter | None = LineSplitter(max_line_bytes)
        self._on_lines = on_lines
        self._on_lost = on_lost
        self._unsent: deque[memoryview] = deque()
        self._pumps: anyio.abc.TaskGroup | None = None
        self._writing = False
        self._stdin_wanted = True
        self._stderr = bytearray()
        self._stopping = anyio.Lock(fast_acquire=True)
        self._asked_to_stop = self._finished = self._stopped = False
        self._exited = Flag()
        self._pumps_done = Flag()

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    @property
    def alive(self) -> bool:
        return self._child.running

    def send(self, line: bytes) -> None:
        if not self._stdin_wanted:
            return
        try:
            written = 0 if self._unsent else self._child.stdin.write_nowait(line)
        except OSError:  # the writer task gets the same error, and reports it
            written = 0
        if written < len(line):
            self._unsent.append(memoryview(line)[written:])
            self._start_writing()

    async def run(self) -> None:
        """Pump until the process exits."""
        try:
            async with anyio.create_task_group() as pumps:
                self._pumps = pumps
                try:
                    self._start_writing()
                    status = await self._read_until_exit()
                finally:
                    self._pumps = None
                pumps.cancel_scope.cancel()
            self._stdin_wanted = False
            self._read_what_is_left()
            self._on_lost(ProcessExited(self._agent, status, self.stderr))
        finally:
            self._pumps_done.set()

    async def _read_until_exit(self) -> int:
        async with anyio.create_task_group() as readers:
            readers.start_soon(self._read_stdout)
            readers.start_soon(self._read_stderr)
            status = await self._child.wait()
            self._exited.set()
            self._hub.room.notify()
            readers.cancel_scope.deadline = anyio.current_time() + _LAST_OUTPUT_SECONDS
        return status

    async def stop(self, farewell: Callable[[], Awaitable[bool | None]]) -> None:
        """Ask, close stdin, terminate, kill, each with a time limit. Asking lets the agent save its transcript.

        If a call is cancelled, as a restart is by a close, the next call does the rest.
        """
        async with self._stopping:
            if self._stopped:
                return
            with self._hub.waiting():
                if self._child.running:
                    if not self._asked_to_stop:
                        await self._ask_to_stop(farewell)
                    with anyio.move_on_after(0 if self._finished else EXIT_SECONDS):
                        await self._exited.wait()
                await self._child.end()
                with anyio.move_on_after(EXIT_SECONDS):
                    await self._pumps_done.wait()
            self._stopped = True

    async def _ask_to_stop(self, farewell: Callable[[], Awaitable[bool | None]]) -> None:
        await self._child.note_descendants()
        try:
            with anyio.move_on_after(FAREWELL_SECONDS):
                self._finished = await farewell() is True
        except Exception:  # the process must end all the same
            _log.exception("%s could not be asked to stop", self._agent)
        self._asked_to_stop = True
        self._stdin_wanted = False
        self._start_writing()

    def release(self) -> None:
        self._stdin_wanted = False
        self._child.release()

    async def _read_stdout(self) -> None:
        with nullcontext() if self.may_pause else self._hub.waiting():
            while chunk := await self._child.stdout.read():
                self._feed(chunk)
                await self._hub.wait_for_room(unless=self._exited.is_set)
        await self._expect_exit("closed its output")

    def _feed(self, chunk: bytes) -> None:
        if self._splitter is None:
            return
        try:
            lines = self._splitter.feed(chunk)
        except LineTooLong:
            self._splitter = None
            self._on_lost(
                ProtocolFailed(self._agent, f"sent a line over max_line_bytes ({self._max_line_bytes} bytes)")
            )
        else:
            self._on_lines(lines)

    async def _read_stderr(self) -> None:
        while chunk := await self._child.stderr.read():
            self._keep_stderr(chunk)

    def _keep_stderr(self, chunk: bytes) -> None:
        self._stderr += chunk
        del self._stderr[:-STDERR_TAIL_BYTES]

    def _read_what_is_left(self) -> None:
        # One read each, since a grandchild could go on writing for ever.
        self._keep_stderr(self._child.stderr.read_nowait())
        self._feed(self._child.stdout.read_nowait() + b"\n")  # the last line may lack its end

    def _start_writing(self) -> None:
        """Most lines fit in the pipe at once, so an idle session keeps no task for the rest."""
        if self._pumps and not self._writing and (self._unsent or not self._stdin_wanted):
            self._writing = True
            self._pumps.start_soon(self._write)

    async def _write(self) -> None:
        try:
            while self._unsent:
                if rest := self._unsent[0][await self._child.stdin.write(self._unsent[0]) :]:
                    self._unsent[0] = rest
                else:
                    self._unsent.popleft()
        except OSError:
            self._stdin_wanted = False
            await self._expect_exit("closed its input")
        if self._stdin_wanted:
            self._writing = False
        else:
            self._child.close_stdin()

    async def _expect_exit(self, what_happened: str) -> None:
        with anyio.move_on_after(_CLOSED_PIPE_SECONDS):
            await self._exited.wait()
        if self._child.running:
            self._on_lost(ProtocolFailed(self._agent, f"{what_happened} but did not exit"))
