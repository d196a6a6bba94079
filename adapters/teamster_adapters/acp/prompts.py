"""Holding back a prompt's text (`Captured`) and a turn's end (`Steers`)."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from enum import Enum, auto

from teamster.model.dataclass import dataclass
from teamster.model.turns import StopReason, TurnError
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Steered, Text, TurnDone


class Author(Enum):
    """Who writes the text that answers a slash command."""

    MODEL = auto()
    AGENT = auto()
    EITHER = auto()
    """Unknown so far. The text waits for the prompt's result, a thought or a tool call to settle the question."""


@dataclass(slots=True)
class Captured:
    """The text of a hidden prompt or a slash command."""

    author: Author = Author.AGENT
    parts: list[Text] = field(default_factory=list)
    result: Frame = field(default_factory=dict)
    failure: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    def filter(self, decoded: Iterable[Signal]) -> Iterator[Signal]:
        """Collect the text in `decoded` and pass on the other signals."""
        for signal in decoded:
            if not isinstance(signal, Text) or self.author is Author.MODEL:
                yield signal
            elif not signal.reasoning:
                self.parts.append(signal)
            elif self.author is Author.EITHER:
                yield from (*self.release(), signal)

    def release(self) -> list[Text]:
        """Note that a model is the author, and return the text that waited for this."""
        if self.author is not Author.EITHER:
            return []
        self.author, parts, self.parts = Author.MODEL, self.parts, []
        return parts


class Steers:
    """Holds a turn's end until each of its steering messages is either taken or sure never to run."""

    def __init__(self) -> None:
        self.unsettled: set[str] = set()
        self._end: TurnDone | None = None

    @property
    def holding(self) -> bool:
        return self._end is not None

    def sent(self, message_id: str) -> None:
        self.unsettled.add(message_id)

    def settle(self, message_id: str, taken: bool) -> list[Signal]:
        if message_id not in self.unsettled:
            return []
        self.unsettled.remove(message_id)
        settled: list[Signal] = [Steered(message_id)] if taken else []
        return settled + self.end(self._end) if self._end else settled

    def fail(self, error: TurnError) -> None:
        """Fail the turn whose end is being held."""
        if self._end:
            self._end.stop, self._end.error = StopReason.FAILED, error

    def end(self, done: TurnDone) -> list[Signal]:
        self._end = done if self.unsettled else None
        return [] if self.unsettled else [done]
