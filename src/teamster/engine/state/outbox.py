"""What the turn rules put out: events for the application, and effects for the engine to carry out."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from teamster.engine.state.turn import Turn
from teamster.model.dataclass import dataclass
from teamster.model.events import ContextCompacted, Diagnostic, Event, HistoryChanged
from teamster.model.requests import Answer, Request
from teamster.model.turns import Prompt
from teamster.wire.signals import Text

_MAX_EARLY_DIAGNOSTICS = 100


@dataclass(slots=True)
class TextRun(Text):
    """Deltas of one message that came together. To the rules they are one `Text`, whose event `split_last` divides."""

    pieces: Sequence[str] = ()


@cache
def thawed(frozen: type) -> type:
    """A subclass whose instances are filled by assignment, and then frozen by setting their `__class__`."""
    plain = {name: getattr(object, name) for name in ("__init__", "__setattr__", "__delattr__")}
    return type(f"_Thawed{frozen.__name__}", (frozen,), {"__slots__": (), **plain})


@dataclass(frozen=True, slots=True)
class BeginTurn:
    turn: Turn


@dataclass(frozen=True, slots=True)
class SteerTurn:
    turn: Turn
    prompt: Prompt


@dataclass(frozen=True, slots=True)
class InterruptTurn:
    turn: Turn


@dataclass(frozen=True, slots=True)
class DeliverResult:
    """The turn has its result. It may have been dropped from the queue without ever starting."""

    turn: Turn


@dataclass(frozen=True, slots=True)
class AskHooks:
    """Show the request to the hooks, before it opens."""

    request: Request


@dataclass(frozen=True, slots=True)
class AskHandler:
    """Call `on_request`."""

    request: Request


@dataclass(frozen=True, slots=True)
class StopAsking:
    """Cancel the hooks or the handler, since the request has its answer."""

    request_id: str


@dataclass(frozen=True, slots=True)
class SendAnswer:
    request_id: str
    answer: Answer
    call_id: str | None = None
    """The id of the tool call that the request is about."""


@dataclass(frozen=True, slots=True)
class AwaitSave:
    """Call `Requests.saved` once the events so far are in the store."""

    request_id: str


@dataclass(frozen=True, slots=True)
class Wake:
    """The session sleeps, and `TurnRules.wants_agent` has changed."""


@dataclass(frozen=True, slots=True)
class AddNote:
    """Send this text with the next message."""

    text: str


@dataclass(frozen=True, slots=True)
class AgentGone:
    """The agent's process has ended."""


_TurnEffect = BeginTurn | SteerTurn | InterruptTurn | DeliverResult
Effect = _TurnEffect | AskHooks | AskHandler | StopAsking | SendAnswer | AwaitSave | Wake | AddNote | AgentGone


class Outbox:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.now = datetime.fromtimestamp(0, UTC)
        self.sequence = 0
        self.events: list[Event] = []
        self.effects: list[Effect] = []
        self._early: list[Event] | None = []
        """Diagnostics from before the application could read any event. None from `start_emitting` on."""

    def emit(self, event: Event, turn: Turn | None, parent: str | None = None) -> None:
        """Give the event its sequence number, time and ids. Before `start_emitting`, only history's events go out."""
        if self._early is not None and not isinstance(event, HistoryChanged | ContextCompacted):
            if isinstance(event, Diagnostic) and len(self._early) < _MAX_EARLY_DIAGNOSTICS:
                self._early.append(event)
            return
        self.sequence += 1
        self.events.append(
            replace(
                event,
                sequence=self.sequence,
                at=self.now,
                session_id=self.session_id,
                turn_id=turn.id if turn else None,
                parent_tool_id=parent,
            )
        )

    def split_last(self, pieces: Sequence[str]) -> None:
        """Replace the latest event, a delta, with one for each piece of its text."""
        whole: Any = self.events.pop()
        kind: type = type(whole)
        events = self.events
        at, session_id, turn_id, parent, id = (
            self.now,
            self.session_id,
            whole.turn_id,
            whole.parent_tool_id,
            whole.message_id,
        )
        new = thawed(kind)  # a frozen dataclass's `__init__` would cost more than all else that is done to a delta
        for sequence, piece in enumerate(pieces, whole.sequence):
            event = new()
            event.sequence = sequence
            event.at = at
            event.session_id = session_id
            event.turn_id = turn_id
            event.parent_tool_id = parent
            event.extensions = {}
            event.text = piece
            event.message_id = id
            event.__class__ = kind
            events.append(event)
        self.sequence += len(pieces) - 1

    def start_emitting(self) -> list[Event]:
        """Call when events first have a reader. Returns the diagnostics that were kept back, to be emitted now."""
        early, self._early = self._early or [], None
        return early

    def take(self) -> tuple[list[Event], list[Effect]]:
        taken = self.events, self.effects
        self.events, self.effects = [], []
        return taken
