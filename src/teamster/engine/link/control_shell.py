"""A shell on a launcher's machine, which answers questions about files there and ends the agent's processes."""

import contextlib
import shlex
from collections import deque
from collections.abc import Callable

import anyio
import anyio.lowlevel

from teamster.engine.buffer import Hub
from teamster.engine.link.connection import Connection, Lines
from teamster.engine.waiting import Outcome
from teamster.model.errors import TeamsterError
from teamster.process import remote

_SURVEY_SECONDS = 1.0

Connect = Callable[[Callable[[Lines], None], Callable[[TeamsterError], None]], Connection]


class ControlShell:
    """The shell has its own run of the launcher, so it notices the host's exit even if the agent stops reading."""

    def __init__(self, connect: Connect, tag: str, hub: Hub, on_lost: Callable[[TeamsterError], None]) -> None:
        self.stopping = False
        self._tag = tag
        self._hub = hub
        self._on_lost = on_lost
        self._lost: TeamsterError | None = None
        self._waiting: deque[Outcome[bytes]] = deque()
        self.connection = connect(self._on_lines, self._lose)

    async def exchange(self, line: bytes) -> bytes:
        if self._lost:
            raise self._lost
        self._waiting.append(answer := Outcome[bytes]())
        self.connection.send(line)
        with self._hub.waiting():
            return await answer.get()

    async def ask(self, *words: str) -> bytes:
        """Run a command in the shell, and return its output."""
        return await self.exchange(remote.as_line(f"{shlex.join(words)} </dev/null | tm_answer"))

    async def note_descendants(self) -> None:
        """Call before asking the agent to exit: afterwards, a child without the mark could not be traced to it."""
        with anyio.move_on_after(_SURVEY_SECONDS), contextlib.suppress(TeamsterError):
            await self.exchange(remote.as_line("tm_survey; tm_answer </dev/null"))

    async def stop(self) -> None:
        """Have the shell end all that the agent started, and remove the private files."""
        self.stopping = True
        await self.connection.stop(anyio.lowlevel.checkpoint)

    def _on_lines(self, lines: Lines) -> None:
        for line in lines:
            if self._waiting and (answer := remote.answer_in(line, self._tag)) is not None:
                self._waiting.popleft().succeed(answer)

    def _lose(self, error: TeamsterError) -> None:
        self._lost = error
        while self._waiting:
            self._waiting.popleft().fail(error)
        if not self.stopping:
            self._on_lost(error)
