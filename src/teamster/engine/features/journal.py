"""`store`: saves each event before any reader gets it, and restores a stored session at `open`."""

import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

import anyio

from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import Context, Feature
from teamster.engine.storing import using_store
from teamster.engine.waiting import Wakeup
from teamster.model.errors import InvalidConfiguration, StoreFailed, TeamsterError
from teamster.model.events import Event, ReasoningDelta, TextDelta, ToolUpdated, TurnEnded, UserMessage
from teamster.model.history import Role
from teamster.store.base import SessionStore, StoredSession
from teamster.store.interrupted import closing_events
from teamster.store.values import now

_TITLE_CHARS = 80
_FLOOD_EVENTS, _GATHER_SECONDS = 100, 0.005  # a write costs as much as 100 deltas, so in a flood it waits for more


class Journal(Feature):
    """Whatever arrives during one write goes into the next, so a fast agent costs few writes."""

    def __init__(
        self,
        context: Context,
        store: SessionStore,
        dispatcher: Dispatcher,
        fail: Callable[[TeamsterError], None],
        announce_handoff: Callable[[], None],
    ) -> None:
        super().__init__(context)
        self.saved = 0
        """The sequence number of the last event that is in the store."""
        self.progress = Wakeup()
        self.closed = False
        self._store = store
        self._outbox, self._publisher = dispatcher.rules.out, dispatcher.publisher
        self._fail_session, self._announce_handoff = fail, announce_handoff
        launcher = context.options.launcher
        host = f"launcher:{launcher.name}" if launcher else socket.gethostname()
        self._record = StoredSession(context.session_id, cwd=str(context.options.cwd), host=host)
        self._earlier: StoredSession | None = None
        self._claim = contextlib.AsyncExitStack()
        self._first_binding = context.agent.binding
        self._moved = False
        """The stored session had another agent, machine or folder."""
        self._opened = self._writing = False
        self._publisher.save = self._write_soon

    @property
    def record_at_open(self) -> StoredSession:
        """The record that the store had when the session was opened, or else the one that it is about to get."""
        return self._earlier or self._record

    @property
    def error(self) -> TeamsterError | None:
        """Why events were lost, or else the error that ended the session."""
        return self._publisher.failure or self.context.error

    def read(self, after: int) -> AsyncIterator[Event]:
        return self._store.events(self._record.id, after)

    async def start(self) -> None:
        id, timeout = self._record.id, self.context.options.handshake_timeout
        with using_store(timeout, shield=True):
            await self._claim.enter_async_context(self._store.claim(id))
        with using_store(timeout):
            if earlier := await self._store.get(id):
                await self._restore(earlier)

    async def _restore(self, earlier: StoredSession) -> None:
        context, options, id = self.context, self.context.options, earlier.id
        if options.resume or options.fork_from:
            message = f"session {id!r} exists, so it takes no resume or fork_from"
            raise InvalidConfiguration(message, option="session_id")
        events = [event async for event in self._store.events(id)]
        if closing := closing_events(events):
            if options.hooks.get("user_prompt_submit"):
                closing = [_mark_unscreened_as_local(event, events) for event in closing]
            await self._store.append(earlier, closing)
        context.conversation.restore(events + closing)
        self.saved = self._outbox.sequence = closing[-1].sequence if closing else earlier.last_sequence
        self._earlier = earlier
        here = (context.agent.binding.agent.id, self._record.host, self._record.cwd)
        self._moved = (earlier.agent, earlier.host, earlier.cwd) != here
        context.conversation.stored_token = None if self._moved else earlier.resume_token

    async def opened(self) -> None:
        if self._moved and self.context.agent.binding is self._first_binding:  # a fallback has announced its own
            self._announce_handoff()
        if not self._earlier:
            await self._save([])
        self._opened = True
        self._write_soon()
        await self._publisher.drained()
        self.context.check_open()

    def _write_soon(self) -> None:
        if self.closed or self._publisher.failure:
            self._publisher.release()
        elif self._publisher.held and self._opened and not self._writing:
            self._writing = True
            self.context.spawn(self._write)

    async def _write(self) -> None:
        publisher = self._publisher
        try:
            while count := len(publisher.held):
                if events := publisher.held_events():
                    await self._save(events)
                publisher.release(count)
                if len(events) > _FLOOD_EVENTS and publisher.held:
                    await anyio.sleep(_GATHER_SECONDS)
        except TeamsterError as error:
            publisher.failure = error
            self._fail_session(error)
            publisher.release()
        finally:
            self._writing = False

    async def _save(self, events: list[Event]) -> None:
        info = self.context.agent.info
        # Everything is inside `using_store`, since an error of any other class would leave `drained` waiting.
        with using_store(self.context.options.handshake_timeout):
            record = self._record = replace(
                self._record,
                title=self._record.title or self._title(),
                agent=info.agent.id,
                resume_token=info.resume_token,
                updated_at=now(),
                last_sequence=events[-1].sequence if events else self.saved,
            )
            await self._store.append(record, events)
        self.saved = record.last_sequence
        self.progress.notify()

    def _title(self) -> str:
        prompts = (each.text for each in self.context.conversation.transcript.messages(False) if each.role == Role.USER)
        return " ".join(next(prompts, "")[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]

    async def close(self) -> None:
        try:
            if self._opened:
                await self._publisher.drained()
        finally:
            await self._claim.aclose()

    def release(self) -> None:
        self.closed = True
        if self._publisher.held_events() and not self._publisher.failure:
            self._publisher.failure = StoreFailed("the session ended before its last events were saved")
        self._write_soon()
        self.progress.notify()


def _mark_unscreened_as_local(closing: Event, events: list[Event]) -> Event:
    """The host may have died while a hook was checking the prompt. An unchecked prompt must not be replayed."""
    if not isinstance(closing, TurnEnded):
        return closing
    passed = (each for each in events if isinstance(each, UserMessage | TextDelta | ReasoningDelta | ToolUpdated))
    return replace(closing, local=all(each.turn_id != closing.turn_id for each in passed))
