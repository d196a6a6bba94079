"""A steering message that reaches Grok just too late gets a turn of its own, which stays a part of ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from uuid import uuid4

from teamster.model.turns import TurnError
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal
from teamster_adapters.acp.prompts import Steers

_LATE_TURN = "interject-fallback-"


class LateSteering:
    def __init__(self, steers: Steers) -> None:
        self.steered = self.interrupted = False
        """Of the running prompt."""
        self.ping: Callable[[Callable[[Frame], Iterable[Signal]]], None] = lambda on_result: None
        """Makes a call that Grok answers only after it has announced such a turn."""
        self.cancel: Callable[[], None] = lambda: None
        self._steers = steers

    def wait_for_more(self) -> None:
        """Nothing says that a message was read in time, so the turn's end is held until Grok has caught up."""
        if self.steered:
            self._steers.sent(key := str(uuid4()))
            self.ping(lambda frame: self._steers.settle(key, taken=False))

    def began(self, turn: str) -> bool:
        """False if it is no such turn."""
        if not (self.steered and turn.startswith(_LATE_TURN)):
            return False
        self._steers.sent(turn)
        if self.interrupted:
            self.cancel()
        return True

    def is_running(self, turn: str) -> bool:
        return turn in self._steers.unsettled

    def ended(self, turn: str, error: TurnError | None) -> list[Signal]:
        if error:
            self._steers.fail(error)
        self.wait_for_more()
        return self._steers.settle(turn, taken=False)
