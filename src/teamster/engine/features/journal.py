"""`store`: saves each event before anyone is given it, and takes up a stored session."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from teamster.engine.feature import Feature
from teamster.engine.outlet import Outlet
from teamster.engine.storing import using_store
from teamster.engine.waiting import Wakeup
from teamster.model.errors import InvalidConfiguration, StoreFailed, TeamsterError
from teamster.model.events import Event, ReasoningDelta, TextDelta, ToolUpdated, TurnEnded, UserMessage
from teamster.model.history import Role
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.store.base import SessionStore, StoredSession
from teamster.store.interrupted import closing_events
from teamster.store.values import now

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

_TITLE_CHARS = 80
_EVENT_BYTES = 256
_FLOOD_EVENTS, _GATHER_SECONDS = 100, 0.005  # a write costs as much as 100 deltas, so in a flood it waits for more


class Journal(Feature, Outlet):
    """Whatever arrives during one write goes into the next, so a fast agent costs few of them."""

    def __init__(self, engine: Engine) -> None:
        Feature.__init__(self, engine)
        Outlet.__init__(self, engine.hub)
        assert engine.options.store is not None
        self.store: SessionStore = engine.options.store
        self.saved = 0
        """The last sequence that is in the store."""
        self.progress = Wakeup()
        self.closed = False
        launcher = engine.options.launcher
        host = f"launcher:{launcher.name}" if launcher else socket.gethostname()
        self._record = StoredSession(engine.rules.out.session_id, cwd=str(engine.options.cwd), host=host)
        self._earlier: StoredSession | None = None
        self._claim = contextlib.AsyncExitStack()
        self._waiting: list[tuple[list[Event], int] | Callable[[], object]] = []
        self._opened_with = engine.binding
        self._opened = self._writing = self._moved = False
        engine.outlet = self

    @property
    def as_opened(self) -> StoredSession:
        """The record that the store had when the session was opened, or else the one that it is about to get."""
        return self._earlier or self._record

    async def start(self) -> None:
        engine, store, id = self.engine, self.store, self._record.id
        with using_store(engine.options.handshake_timeout, shield=True):
            await self._claim.enter_async_context(store.claim(id))
        with using_store(engine.options.handshake_timeout):
            if earlier := await store.get(id):
                await self._take_up(earlier)

    async def _take_up(self, earlier: StoredSession) -> None:
        engine, store, id = self.engine, self.store, earlier.id
        if engine.options.resume or engine.options.fork_from:
            raise InvalidConfiguration(
                f"session {id!r} exists, so it takes no resume or fork_from", option="session_id"
            )
        events = [event async for event in store.events(id)]
        if closing := closing_events(events):
            if engine.options.hooks.get("user_prompt_submit"):
                closing = [_unless_screened(event, events) for event in closing]
            await store.append(earlier, closing)
        engine.conversation.take_up(events + closing)
        self.saved = engine.rules.out.sequence = closing[-1].sequence if closing else earlier.last_sequence
        self._earlier = earlier
        here = (engine.binding.agent.id, self._record.host, self._record.cwd)
        self._moved = (earlier.agent, earlier.host, earlier.cwd) != here
        engine.stored_token = None if self._moved else earlier.resume_token

    async def opened(self) -> None:
        engine = self.engine
        if self._moved and engine.binding is self._opened_with:  # or else a fallback has said so
            engine.handed_over()
        if not self._earlier:
            await self._save([])
        self._opened = True
        self._write_soon()
        await self.drained()
        engine.check_open()

    def publish(self, events: list[Event], wire_bytes: int) -> None:
        self._waiting.append((events, wire_bytes))
        self.hub.unsaved_bytes += wire_bytes + _EVENT_BYTES * len(events)
        self._write_soon()

    def then(self, step: Callable[[], object]) -> None:
        if self._waiting:
            self._waiting.append(step)
        else:
            step()

    def _write_soon(self) -> None:
        if self.closed or self.failure:
            self._deliver(len(self._waiting))
        elif self._waiting and self._opened and not self._writing:
            self._writing = True
            self.engine.spawn(self._write)

    async def _write(self) -> None:
        try:
            while count := len(self._waiting):
                events: list[Event] = []
                for entry in self._waiting:
                    events += entry[0] if isinstance(entry, tuple) else ()
                if events:
                    await self._save(events)
                self._deliver(count)
                if len(events) > _FLOOD_EVENTS and self._waiting:
                    await anyio.sleep(_GATHER_SECONDS)
        except TeamsterError as error:
            self.failure = error
            self.engine.fail(error)
            self._deliver(len(self._waiting))
        finally:
            self._writing = False

    async def _save(self, events: list[Event]) -> None:
        info, seconds = self.engine.info, self.engine.options.handshake_timeout
        with using_store(seconds):  # around it all, since any other error would leave `drained` waiting
            record = self._record = replace(
                self._record,
                title=self._record.title or self._title(),
                agent=info.agent.id,
                resume_token=info.resume_token,
                updated_at=now(),
                last_sequence=events[-1].sequence if events else self.saved,
            )
            await self.store.append(record, events)
        self.saved = record.last_sequence
        self.progress.notify()

    def _title(self) -> str:
        prompts = (each.text for each in self.engine.conversation.transcript.messages(False) if each.role == Role.USER)
        return " ".join(next(prompts, "")[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]

    def _deliver(self, count: int) -> None:
        due, self._waiting[:count] = self._waiting[:count], []
        for entry in due:
            if not isinstance(entry, tuple):
                entry()
                continue
            events, wire_bytes = entry
            self.hub.unsaved_bytes -= wire_bytes + _EVENT_BYTES * len(events)
            self.hub.publish(list(map(self._unsaved, events)) if self.failure else events, wire_bytes)
        self.hub.room.notify()

    def _unsaved(self, event: Event) -> Event:
        """A turn that is not in the store must not be told as one that is."""
        if not isinstance(event, TurnEnded):
            return event
        return replace(event, stop=StopReason.FAILED, error=TurnError(ErrorKind.HOST, str(self.failure)))

    async def close(self) -> None:
        try:
            if self._opened:
                await self.drained()
        finally:
            await self._claim.aclose()

    def release(self) -> None:
        self.closed = True
        if any(isinstance(entry, tuple) for entry in self._waiting):
            self.failure = self.failure or StoreFailed("the session ended before its last events were saved")
        self._write_soon()
        self.progress.notify()


def _unless_screened(closing: Event, events: list[Event]) -> Event:
    """The host may have died while a hook had the prompt, and one that it would have refused must not be replayed."""
    if not isinstance(closing, TurnEnded):
        return closing
    passed = (each for each in events if isinstance(each, UserMessage | TextDelta | ReasoningDelta | ToolUpdated))
    return replace(closing, local=all(each.turn_id != closing.turn_id for each in passed))
