"""One turn, as a stream of its events."""

from __future__ import annotations

from typing import Generic, Self

from teamster.engine.buffer import Events
from teamster.engine.driver import Awaited, Driver
from teamster.engine.feature import Draft
from teamster.engine.reentry import refuse_deadlock
from teamster.engine.waiting import Outcome
from teamster.model.errors import InvalidRequest, SessionBusy
from teamster.model.events import Event
from teamster.model.turns import Output, TurnResult


class TurnStream(Generic[Output]):
    """Use with `async with`: iterate the turn's events, then read `result`. Leaving early cancels the turn."""

    def __init__(self, driver: Driver, draft: Draft) -> None:
        self._driver = driver
        self._draft = draft
        self._outcome: Outcome[TurnResult[Output]] = Outcome()
        self._events: Events | None = None

    @property
    def id(self) -> str:
        """The turn's id."""
        return self._draft.prompt.id

    @property
    def result(self) -> TurnResult[Output]:
        """The result, once the turn has ended. Raises what `run` would for a failed turn."""
        if not self._outcome.given:
            raise SessionBusy("the turn has not ended: read its events to the end first")
        return self._outcome.unwrap()

    async def __aenter__(self) -> Self:
        await refuse_deadlock(self._driver, self._draft.prompt.text)
        self._driver.check_open()
        if self._events:
            raise InvalidRequest("a stream is one turn; call session.stream() again for another")
        self._events = self._driver.hub.open(self.id)
        self._driver.submit(self._draft, Awaited(self._outcome, self._events))
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._driver.hub.end(self.__aiter__(), discard=True)
        if not self._outcome.given:
            self._driver.give_up(self.id)
            if kind is None:  # an exception, which may be a cancel, leaves at once; the turn still ends
                await self._outcome.wait()

    def __aiter__(self) -> Events:
        if self._events is None:
            raise InvalidRequest("enter the stream first: async with session.stream(...) as turn")
        return self._events

    async def __anext__(self) -> Event:
        return await self.__aiter__().__anext__()
