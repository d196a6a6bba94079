"""The ways to read events: a session's `Events`, one turn's `TurnStream`, and a `Subscription` to the store."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Generic, Self

import anyio.lowlevel

from teamster.engine.buffer import Buffer, Hub
from teamster.engine.feature import Draft
from teamster.engine.runner import Runner
from teamster.engine.waiting import Outcome
from teamster.model.errors import InvalidRequest, SessionBusy
from teamster.model.events import Event
from teamster.model.turns import Output, TurnResult

if TYPE_CHECKING:
    from teamster.engine.features.journal import Journal


class Events:
    """An async iterator of events: in order, each once, for one reader. A new loop goes on where the last one left.

    Iteration ends when the session closes. It raises the error that ended the session, `SessionBusy` if another task
    is reading, and `ReaderLagged` if the stream was dropped because too much of it went unread.
    """

    def __init__(self, hub: Hub, buffer: Buffer) -> None:
        self._hub = hub
        self._buffer = buffer
        self._batch: Iterator[Event] = iter(())
        self._reading = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        for event in self._batch:
            return event
        await self._next_batch()
        return next(self._batch)

    def take_ready(self) -> list[Event]:
        """The events that have already arrived, without waiting: a UI can draw once for all of them."""
        ready = list(self._batch)
        while self._buffer.batches:
            ready += self._hub.take(self._buffer)
        return ready

    async def _next_batch(self) -> None:
        buffer = self._buffer
        if self._reading:
            raise SessionBusy("another task is already reading this event stream")
        self._reading = True
        try:
            # Every wait comes before the batch is taken, so a cancel loses nothing.
            if buffer.batches or buffer.ended:
                await anyio.lowlevel.checkpoint()
            while not buffer.batches and not buffer.ended:
                with self._hub.waiting() if buffer.turn_id else contextlib.nullcontext():
                    await buffer.changed.wait()
        finally:
            self._reading = False
        if not buffer.batches:
            raise copy.copy(buffer.error) if buffer.error else StopAsyncIteration
        self._batch = iter(self._hub.take(buffer))


class TurnStream(Generic[Output]):
    """One turn, from `Session.stream`. Enter it with `async with`, iterate its events, and then read `result`.

    Entering starts the turn, and leaving early cancels it. Iteration raises what `Session.run` would.
    """

    def __init__(self, runner: Runner, hub: Hub, draft: Draft) -> None:
        self._runner = runner
        self._hub = hub
        self._draft = draft
        self._outcome: Outcome[TurnResult[Output]] = Outcome()
        self._events: Events | None = None

    @property
    def id(self) -> str:
        """The turn's id."""
        return self._draft.prompt.id

    @property
    def result(self) -> TurnResult[Output]:
        """The turn's result. Raises `SessionBusy` before the turn has ended, and what `run` would for a failed turn."""
        if not self._outcome.given:
            raise SessionBusy("the turn has not ended: read its events to the end first")
        return self._outcome.unwrap()

    async def __aenter__(self) -> Self:
        await self._runner.check_can_wait(self._draft)
        if self._events:
            raise InvalidRequest("a stream is one turn; call session.stream() again for another")
        self._buffer = self._hub.open(self.id)
        self._events = Events(self._hub, self._buffer)
        self._runner.submit_awaited(self._draft, self._outcome, self._buffer)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._hub.end(self._buffer, discard=True)
        if not self._outcome.given:
            self._runner.cancel(self.id)
            if kind is None:  # an exception, which may be a cancel, leaves at once; the turn still ends
                await self._outcome.wait()

    def __aiter__(self) -> Events:
        if self._events is None:
            raise InvalidRequest("enter the stream first: async with session.stream(...) as turn")
        return self._events

    async def __anext__(self) -> Event:
        return await self.__aiter__().__anext__()


class Subscription:
    """An async iterator of a session's stored events, and then its live ones, from `Session.subscribe`.

    It reads from the store, so a slow reader holds up nobody, and it needs no closing. Iteration ends when the session
    closes, or raises the error that ended the session.
    """

    def __init__(self, journal: Journal, after: int) -> None:
        self._journal = journal
        self._after = after
        self._unread: AsyncIterator[Event] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        journal = self._journal
        while True:
            await anyio.lowlevel.checkpoint_if_cancelled()
            if self._after < (saved := journal.saved):
                self._unread = self._unread or journal.read(self._after)
                if event := await anext(self._unread, None):
                    self._after = event.sequence
                    return event
                self._after = max(self._after, saved)
            elif not journal.closed:
                await journal.progress.wait()
            else:
                raise copy.copy(journal.error) or StopAsyncIteration
