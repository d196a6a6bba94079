"""Steering: when Grok has read a message, and the extra turn that Grok starts for a message that comes too late."""

from collections.abc import Callable, Iterable
from uuid import uuid4

from teamster.model.turns import TurnError
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Steered
from teamster_adapters.acp.prompts import Steers

_LATE_TURN = "interject-fallback-"


class UnreadSteers:
    """Grok 1.0.41 reads its queued messages before each model call, without saying so, and a cancel drops the rest.

    A message is therefore confirmed only once the next call is under way. The engine queues one that never is.
    """

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._before_last_response = 0

    def add(self, message_id: str) -> None:
        self._ids.append(message_id)

    def response_ended(self) -> None:
        self._before_last_response = len(self._ids)

    def model_spoke(self) -> list[Signal]:
        """Confirm the messages that were queued before the previous response ended."""
        return self._confirm(self._before_last_response)

    def confirm_all(self) -> list[Signal]:
        return self._confirm(len(self._ids))

    def _confirm(self, count: int) -> list[Signal]:
        read, self._ids, self._before_last_response = self._ids[:count], self._ids[count:], 0
        return [Steered(id) for id in read]


class LateSteering:
    """Keeps the extra turn that Grok starts for a late message inside the turn that was steered."""

    def __init__(self, steers: Steers) -> None:
        self.steered = self.interrupted = False
        """Whether the running prompt has been steered, and whether it has been interrupted."""
        self.ping: Callable[[Callable[[Frame], Iterable[Signal]]], None] = lambda on_result: None
        """Makes a call that Grok answers only after announcing any extra turn."""
        self.cancel: Callable[[], None] = lambda: None
        self._steers = steers

    def wait_for_more(self) -> None:
        """Nothing says that a message was read in time, so the turn's end is held until Grok has caught up."""
        if self.steered:
            self._steers.sent(key := str(uuid4()))
            self.ping(lambda frame: self._steers.settle(key, taken=False))

    def began(self, turn: str) -> bool:
        """Note that `turn` has begun. Returns False if it is not the extra turn of a late message."""
        if not (self.steered and turn.startswith(_LATE_TURN)):
            return False
        self._steers.sent(turn)
        if self.interrupted:
            self.cancel()
        return True

    def ended(self, turn: str, error: TurnError | None) -> list[Signal]:
        if error:
            self._steers.fail(error)
        self.wait_for_more()
        return self._steers.settle(turn, taken=False)
