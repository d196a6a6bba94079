"""Hands a session's events to its buffers. With a store, an event is held back until it has been saved."""

from collections.abc import Callable
from dataclasses import replace

import anyio

from teamster.engine.buffer import EVENT_BYTES, Hub
from teamster.model.errors import TeamsterError
from teamster.model.events import Event, TurnEnded
from teamster.model.turns import ErrorKind, StopReason, TurnError


class Publisher:
    def __init__(self, hub: Hub) -> None:
        self.save: Callable[[], None] | None = None
        """Set by the journal. Starts saving the `held` events, and calls `release` afterwards."""
        self.held: list[tuple[list[Event], int] | Callable[[], object]] = []
        """Batches of events with their size on the wire, and the callbacks that wait for them, in order."""
        self.failure: TeamsterError | None = None
        """Why events could not be saved."""
        self._hub = hub

    def publish(self, events: list[Event], wire_bytes: int) -> None:
        if self.save is None:
            self._hub.publish(events, wire_bytes)
            return
        self.held.append((events, wire_bytes))
        self._hub.unsaved_bytes += wire_bytes + EVENT_BYTES * len(events)
        self.save()

    def after_events(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the events so far have reached the buffers."""
        if self.held:
            self.held.append(callback)
        else:
            callback()

    async def drained(self) -> None:
        """Wait until the events so far have reached the buffers."""
        if self.held:
            self.after_events((done := anyio.Event()).set)
            await done.wait()

    def held_events(self) -> list[Event]:
        events: list[Event] = []
        for entry in self.held:
            events += entry[0] if isinstance(entry, tuple) else ()
        return events

    def release(self, count: int | None = None) -> None:
        """Let the first `count` entries of `held` through, or all of them."""
        due, self.held[:count] = self.held[:count], []
        for entry in due:
            if not isinstance(entry, tuple):
                entry()
                continue
            events, wire_bytes = entry
            self._hub.unsaved_bytes -= wire_bytes + EVENT_BYTES * len(events)
            self._hub.publish(list(map(self._as_unsaved, events)) if self.failure else events, wire_bytes)
        self._hub.room.notify()

    def _as_unsaved(self, event: Event) -> Event:
        """A turn that the store has lost is reported as failed."""
        if not isinstance(event, TurnEnded):
            return event
        return replace(event, stop=StopReason.FAILED, error=TurnError(ErrorKind.HOST, str(self.failure)))
