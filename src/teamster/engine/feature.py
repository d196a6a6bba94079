"""The seam between the engine and what an option switches on. A session has only the features that it uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from teamster.engine.turn import Turn
from teamster.model.agents import SessionInfo
from teamster.model.errors import TeamsterError
from teamster.model.events import Event
from teamster.model.options import Options
from teamster.model.requests import Request
from teamster.model.turns import Prompt, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.adapter import Image
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.control.output import Shape
    from teamster.engine.engine import Engine


@dataclass(frozen=True, slots=True)
class Draft:
    """A checked prompt, with its files as they were when it was given."""

    prompt: Prompt
    files: dict[str, Image | None] = field(default_factory=dict)
    shape: Shape | None = None
    postscript: str = ""
    """Our own words to the agent, which are no part of the history."""
    recorded: bool = True
    """False if the prompt too is no part of it."""


class Halt(Exception):
    """Ends the turn."""

    def __init__(self, stop: StopReason, error: TurnError | None = None, raised: TeamsterError | None = None) -> None:
        self.stop, self.error, self.raised = stop, error, raised


class Refused(Exception):
    """Denies the request, with this message."""


class Feature:
    """Each method is a moment in a session's life. They are listed in the order in which they come."""

    conducts: ClassVar[bool] = False
    """Whether it has any of the methods from `screen` to `finish_turn`, which cost each turn a task."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    async def start(self) -> None:
        """Once, before any agent is launched."""

    async def prepare(self, options: Options) -> Options:
        """The options that an agent is to be launched with. Called for each agent that takes the session."""
        return options

    def dress(self, info: SessionInfo) -> SessionInfo:
        """The agent's word on itself, as the application is to see it."""
        return info

    def check(self) -> None:
        """Raise if the agent that has just been launched cannot do its part."""

    async def opened(self) -> None:
        """Once, when `open` is about to return."""

    async def screen(self, draft: Draft) -> Draft:
        """What to send in place of a prompt of the application's, steering ones included."""
        return draft

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        return draft

    async def after_answer(self, turn: Turn, done: TurnDone) -> Draft | None:
        """The agent has finished. Another message keeps the turn going."""
        return None

    async def finish_turn(self, turn: Turn) -> None:
        """Just before `TurnEnded`, also in a cancelled turn."""

    async def vet(self, request: Request, routine: bool) -> Request:
        """Only if `start` set `asking.vets`."""
        return request

    def observe(self, events: Sequence[Event]) -> None:
        """Each batch, before the application has it."""

    def used(self, usage: Usage) -> None: ...

    def interrupted(self) -> None:
        """The running turn was told to stop, or the agent is being ended."""

    async def close(self) -> None:
        """The agent is gone, and the last events have been observed."""

    def release(self) -> None:
        """Last of all, and also when the event loop has ended, so it cannot wait."""
