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
        self._watches = contextlib.ExitStack()

    async def opened(self) -> None:
        for observer in self.engine.surroundings.observers:
            with _harmless():
                self._listeners.append(self._watches.enter_context(observer(self.engine.session)))

    def observe(self, events: Sequence[Event]) -> None:
        for listen in self._listeners:
            for event in events:
                try:
                    listen(event)
                except Exception:
                    _log.exception("an observer failed")

    def release(self) -> None:
        error = None if isinstance(self.engine.ending, SessionClosed) else self.engine.ending
        with _harmless():
            self._watches.__exit__(type(error) if error else None, error, None)


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.exception("an observer failed")
