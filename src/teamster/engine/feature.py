"""What a feature is, and what it may see and do. A feature is the code behind one option, in `features/`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING

from teamster.engine.conversation import Conversation
from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.reentry import calling
from teamster.engine.state.turn import FollowUp, Turn, new_id
from teamster.engine.tasks import SessionTasks
from teamster.model.agents import SessionInfo
from teamster.model.dataclass import dataclass
from teamster.model.errors import TeamsterError
from teamster.model.events import Event, Retrying
from teamster.model.options import Options
from teamster.model.requests import Request
from teamster.model.turns import LimitKind, Prompt, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.adapter import Image
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.control.output import OutputSchema


@dataclass(frozen=True, slots=True)
class Draft:
    """A message that has yet to be sent: a checked prompt, with its files as they were when it was given."""

    prompt: Prompt
    files: dict[str, Image | None] = field(default_factory=dict)
    output_schema: OutputSchema | None = None
    postscript: str = ""
    """Text of teamster's own to send after the prompt. It is left out of the history."""
    follow_up: FollowUp | None = None


def follow_up(kind: FollowUp, text: str) -> Draft:
    """A message of teamster's own that keeps a turn going."""
    return Draft(Prompt(new_id(), text, literal=True), follow_up=kind)


class EndTurn(Exception):
    """Raised by a feature to end the turn with this outcome. `raised` is what `run` then raises."""

    def __init__(
        self,
        stop: StopReason,
        error: TurnError | None = None,
        raised: TeamsterError | None = None,
        limit: LimitKind | None = None,
    ) -> None:
        self.stop, self.error, self.raised, self.limit = stop, error, raised, limit


class DenyRequest(Exception):
    """Raised by a feature to deny a request, with this message."""


class Context:
    """The part of a session that every feature is given. A feature that needs more gets it in its constructor."""

    def __init__(
        self, dispatcher: Dispatcher, tasks: SessionTasks, agent: CurrentAgent, conversation: Conversation
    ) -> None:
        self._rules, self._tasks = dispatcher.rules, tasks
        self.session_id = dispatcher.rules.out.session_id
        self.agent = agent
        self.conversation = conversation
        self.emit, self.notify = dispatcher.emit, dispatcher.notify
        self.stop_turn, self.stop_at = dispatcher.stop_turn, dispatcher.stop_at
        self.set_output, self.set_diff = dispatcher.rules.set_output, dispatcher.rules.set_diff
        self.spawn, self.perform, self.check_open = tasks.spawn, tasks.perform, tasks.check_open
        self.calling = partial(calling, tasks)

    @property
    def options(self) -> Options:
        return self.agent.options

    @property
    def turn(self) -> Turn | None:
        """The running turn."""
        return self._rules.turn

    @property
    def closing(self) -> bool:
        return self._tasks.ending is not None

    @property
    def error(self) -> TeamsterError | None:
        """The error that ended the session, if one did."""
        return self._tasks.error


class Feature:
    """The engine calls these methods during a session's life, in about the order in which they are listed."""

    screens_prompts = False
    """Set this in a feature that has `screen`."""

    def __init__(self, context: Context) -> None:
        self.context = context

    async def start(self) -> None:
        """Called once at `open`. The agent has not been launched yet, unless it is a warm one."""

    async def prepare(self, options: Options) -> Options:
        """The options to launch an agent with. Called for each agent that takes the session."""
        return options

    async def replace_agent(self, error: TeamsterError) -> bool:
        """The first agent is logged out, is missing or does not start. Return True if another has taken the session."""
        return False

    def amend_info(self, info: SessionInfo) -> SessionInfo:
        """The session's info as the application is to see it."""
        return info

    def check(self) -> None:
        """Raise if the agent that has just been launched cannot support the feature."""

    async def opened(self) -> None:
        """Called once, when `open` is about to return."""

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        """Whether the turn must wait in its present phase for `before_turn`, `after_answer` or `finish_turn`.

        If any feature says yes, that method is called on every feature. If none does, the turn moves on at once.
        """
        return False

    async def screen(self, draft: Draft) -> Draft:
        """What to use in place of the application's prompt, steering or not. Slash commands are not yet expanded."""
        return draft

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        """In the phase `PREPARING`: the message to send in place of `draft`."""
        return draft

    async def after_answer(self, turn: Turn, draft: Draft) -> Draft | None:
        """In the phase `REVIEWING`: a follow-up that keeps the turn going. `draft` was the turn's first message."""
        return None

    async def finish_turn(self, turn: Turn) -> None:
        """In the phase `FINISHING`, which a cancel does not interrupt."""

    async def review_request(self, request: Request, routine: bool) -> Request:
        """The request to decide in place of `request`. Called only in a session that has hooks for requests."""
        return request

    def answered(self, done: TurnDone) -> TurnDone:
        """How the agent's answer ended, in place of the agent's own word for it."""
        return done

    def retrying(self, event: Retrying) -> Retrying:
        """The event in place of the agent's own."""
        return event

    def observe(self, events: Sequence[Event]) -> None:
        """Called with each batch of events, before the application reads it."""

    def used(self, usage: Usage, provisional: bool) -> None:
        """Called with each report of usage, once it has a cost. See `signals.Used`."""

    def interrupted(self) -> None:
        """The running turn was told to stop, or the agent is being ended."""

    def agent_gone(self) -> None:
        """The agent's process has ended, and will report nothing more."""

    async def slept(self) -> None:
        """The agent has no process until the session wakes, which calls `prepare` again."""

    async def close(self) -> None:
        """The agent is gone, and the last events have been observed."""

    def release(self) -> None:
        """Called last, and also when the event loop has ended, so it cannot wait."""
