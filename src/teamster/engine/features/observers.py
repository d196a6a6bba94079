"""`Runtime(observers=...)`: shows every event to the observers. An observer that fails is logged and harms nothing."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence

from teamster.engine.feature import Context, Feature
from teamster.model.events import Event

_log = logging.getLogger("teamster")
_Watch = contextlib.AbstractContextManager[Callable[[Event], object]]


class Observing(Feature):
    def __init__(self, context: Context, observers: Sequence[Callable[[], _Watch]]) -> None:
        super().__init__(context)
        self._observers = observers
        self._listeners: list[Callable[[Event], object]] = []
        self._early: list[Event] | None = []
        self._watches: list[_Watch] = []

    async def opened(self) -> None:
        for observer in self._observers:
            with _logging_failure():
                watch = observer()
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
        error = self.context.error
        for watch in reversed(self._watches):  # no ExitStack, in which one could swallow or replace the error
            with _logging_failure():
                watch.__exit__(type(error) if error else None, error, None)


@contextlib.contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.exception("an observer failed")
