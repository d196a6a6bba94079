"""The event buffer: events are handed over a read at a time, and a full buffer pauses the agent."""

from __future__ import annotations

import contextlib
import copy
from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

import anyio.lowlevel

from teamster.engine.waiting import Wakeup
from teamster.model.errors import ReaderLagged, SessionBusy
from teamster.model.events import Event

PAUSE_BYTES = 1 << 20
HARD_LIMIT_BYTES = 128 << 20
_EVENT_BYTES = 256  # what an event costs beyond the text that came off the wire


class Events:
    """A stream of events: in order, each once, for one reader. Leave the loop and come back, and it goes on."""

    def __init__(self, hub: Hub, turn_id: str | None) -> None:
        self._hub = hub
        self._turn_id = turn_id
        self._batches: deque[tuple[list[Event], int]] = deque()
        self._current: Iterator[Event] = iter(())
        self._bytes = 0
        self._arrival = Wakeup()
        self._reading = False
        self._ended = False
        self._error: Exception | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        for event in self._current:
            return event
        await self._next_batch()
        return next(self._current)

    def take_ready(self) -> list[Event]:
        """The events that have already arrived, without waiting: a UI can draw once for all of them."""
        ready = list(self._current)
        while self._batches:
            ready += self._pop()
        return ready

    async def _next_batch(self) -> None:
        if self._reading:
            raise SessionBusy("another task is already reading this event stream")
        self._reading = True
        try:
            # Every wait comes before the batch is taken, so a cancel loses nothing.
            if self._batches or self._ended:
                await anyio.lowlevel.checkpoint()
            while not self._batches and not self._ended:
                with self._hub.waiting() if self._turn_id else contextlib.nullcontext():
                    await self._arrival.wait()
        finally:
            self._reading = False
        if not self._batches:
            raise copy.copy(self._error) if self._error else StopAsyncIteration
        self._current = iter(self._pop())

    def _pop(self) -> list[Event]:
        batch, size = self._batches.popleft()
        self._bytes -= size
        self._hub.room.notify()
        return batch


class Hub:
    """Shares a session's events among its streams, and says when reading from the agent must pause."""

    def __init__(self) -> None:
        self.room = Wakeup()
        self.unsaved_bytes = 0
        """Of events that wait for the store."""
        self._streams: list[Events] = []
        self._waiters = 0

    def open(self, turn_id: str | None = None) -> Events:
        stream = Events(self, turn_id)
        self._streams.append(stream)
        return stream

    def publish(self, events: list[Event], wire_bytes: int) -> None:
        for stream in tuple(self._streams):
            turn_id = stream._turn_id
            batch = [event for event in events if event.turn_id == turn_id] if turn_id else events
            if not batch:
                continue
            if stream._bytes > HARD_LIMIT_BYTES and self._waiters:
                self.end(stream, ReaderLagged(HARD_LIMIT_BYTES), discard=True)
                continue
            # Capped, or one long line would drop a reader that has had no chance to take it.
            size = min(wire_bytes + _EVENT_BYTES * len(batch), max(PAUSE_BYTES, HARD_LIMIT_BYTES // 4))
            stream._batches.append((batch, size))
            stream._bytes += size
            stream._arrival.notify()

    def end(self, stream: Events, error: Exception | None = None, *, discard: bool = False) -> None:
        """No more comes. Its reader gets what is buffered, then `error` or the end."""
        if discard:
            stream._batches.clear()
            stream._bytes = 0
        if not stream._ended:
            stream._ended, stream._error = True, error
            self._streams.remove(stream)
            stream._arrival.notify()
            self.room.notify()

    @property
    def full(self) -> bool:
        if self.unsaved_bytes >= PAUSE_BYTES:
            return True
        return not self._waiters and any(stream._bytes >= PAUSE_BYTES for stream in self._streams)

    async def wait_for_room(self, unless: Callable[[], bool]) -> None:
        while self.full and not unless():
            await self.room.wait()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """A call is waiting on the agent, so reading goes on whatever the buffers hold."""
        self._waiters += 1
        self.room.notify()
        try:
            yield
        finally:
            self._waiters -= 1
