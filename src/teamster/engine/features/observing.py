"""`Runtime(observers=...)`."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from teamster.engine.feature import Feature
from teamster.model.errors import SessionClosed
from teamster.model.events import Event

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

_log = logging.getLogger("teamster")


class Observing(Feature):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._listeners: list[Callable[[Event], object]] = []
        self._early: list[Event] | None = []
        self._watches: list[contextlib.AbstractContextManager[object]] = []

    async def opened(self) -> None:
        for observer in self.engine.surroundings.observers:
            with _harmless():
                watch = observer(self.engine.session)
                self._listeners.append(watch.__enter__())
                self._watches.append(watch)
        early, self._early = self._early or [], None
        self.observe(early)

    def observe(self, events: Sequence[Event]) -> None:
        if self._early is not None:  # such as the handoff of a stored session
            self._early += events
        for listen in self._listeners:
            for event in events:
                try:
                    listen(event)
                except Exception:
                    _log.exception("an observer failed")

    def release(self) -> None:
        error = None if isinstance(self.engine.ending, SessionClosed) else self.engine.ending
        for watch in reversed(self._watches):  # no ExitStack, in which one could swallow or replace the error
            with _harmless():
                watch.__exit__(type(error) if error else None, error, None)


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.exception("an observer failed")
