"""What the turn rules put out: events for the application, and effects for the driver to carry out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from teamster.engine.turn import Turn
from teamster.model.events import ContextCompacted, Diagnostic, Event, HistoryChanged
from teamster.model.requests import Answer, Request
from teamster.model.turns import Prompt

_MAX_EARLY_NOTICES = 100


@dataclass(frozen=True, slots=True)
class Begin:
    turn: Turn


@dataclass(frozen=True, slots=True)
class Steer:
    prompt: Prompt


@dataclass(frozen=True, slots=True)
class Interrupt:
    pass


@dataclass(frozen=True, slots=True)
class Finish:
    """The turn has its result. It may have been dropped from the queue without ever starting."""

    turn: Turn


@dataclass(frozen=True, slots=True)
class Consult:
    """Ask `on_request`."""

    request: Request


@dataclass(frozen=True, slots=True)
class Vet:
    """Show the request to the hooks, before anyone else."""

    request: Request


@dataclass(frozen=True, slots=True)
class Dismiss:
    """Stop asking `on_request` or the hooks."""

    request_id: str


@dataclass(frozen=True, slots=True)
class Tell:
    request_id: str
    answer: Answer


Effect = Begin | Steer | Interrupt | Finish | Consult | Vet | Dismiss | Tell


class Outbox:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.now = datetime.fromtimestamp(0, UTC)
        self.sequence = 0
        self.events: list[Event] = []
        self.effects: list[Effect] = []
        self._early: list[Event] | None = []

    def emit(self, event: Event, turn: Turn | None, parent: str | None = None) -> None:
        if self._early is not None and not isinstance(event, HistoryChanged | ContextCompacted):  # history needs those
            if isinstance(event, Diagnostic) and len(self._early) < _MAX_EARLY_NOTICES:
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

    def go_live(self) -> list[Event]:
        """Nobody can be listening during `open`. Returns that time's diagnostics, once, for the first who can."""
        early, self._early = self._early or [], None
        return early

    def take(self) -> tuple[list[Event], list[Effect]]:
        taken = self.events, self.effects
        self.events, self.effects = [], []
        return taken
