"""`SessionStore`: every call of a store, derived from nine primitives."""

from __future__ import annotations

import builtins
import copy
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Self
from urllib.parse import quote

import anyio
import anyio.to_thread

from teamster.model.errors import InvalidRequest, SessionBusy
from teamster.model.events import Event, MessageEnded, TextDelta, TurnEnded, TurnStarted, UserMessage
from teamster.model.history import HistoryMessage
from teamster.store import records
from teamster.store.interrupted import closing_events
from teamster.store.transcript import Transcript
from teamster.store.values import EventRecord, LoadedSession, MemoryEntry, StoredSession, now

__all__ = ["EventRecord", "LoadedSession", "Memory", "MemoryEntry", "SessionStore", "StoredSession"]

_PAGE = 100
_RELEASE_SECONDS = 30.0  # or a store that hangs would keep a session from closing
# `load` holds a lock for an instant to learn whether it is free, and a server needs one to see that a holder died.
_CLAIM_PAUSES = (0.01, 0.03, 0.06)


class SessionStore(ABC):
    """Sessions, their events, and memory. A subclass writes the abstract methods, each within `self.scope`.

    `scoped` makes a shallow copy, so state that the copies share must be in objects made by `__init__`.
    """

    scope = ""
    """Names the tenant: ASCII with no colon or space, and empty in the store itself."""

    @abstractmethod
    async def get(self, id: str) -> StoredSession | None:
        """The session's record, if there is one."""

    @abstractmethod
    async def _sessions(self) -> Sequence[StoredSession]:
        """Every session, in any order."""

    @abstractmethod
    async def _write(self, session: StoredSession, records: Sequence[EventRecord]) -> None:
        """In one step, save `session` and add `records`.

        Keep a stored `created_at`, a stored title unless it is empty, and the larger `last_sequence`.
        """

    @abstractmethod
    async def _records(self, id: str, after: int, limit: int) -> Sequence[EventRecord]:
        """In order, the first `limit` records whose `sequence` is above `after`."""

    @abstractmethod
    async def _set_title(self, id: str, title: str) -> bool:
        """Change only the title. False if there is no such session."""

    @abstractmethod
    async def _erase(self, id: str) -> bool:
        """Delete the session and its records. False if there was none."""

    @abstractmethod
    async def _set_claimed(self, id: str, claimed: bool) -> bool:
        """Take or release the session's lock without waiting. False if it is already taken, even by this object."""

    @abstractmethod
    async def _entries(self) -> Sequence[MemoryEntry]:
        """Every memory entry, in any order."""

    @abstractmethod
    async def _set_entry(self, key: str, entry: MemoryEntry | None) -> bool:
        """Save the entry, or delete it if None. Only a delete's result is used: False if there was none."""

    async def _page(self, limit: int, before: StoredSession | None) -> Sequence[StoredSession]:
        """Override for speed: what `list` returns."""
        older = (each for each in await self._sessions() if before is None or _age(each) < _age(before))
        return sorted(older, key=_age, reverse=True)[:limit]

    async def _close(self) -> None:  # noqa: B027 (optional)
        """Override to release connections."""

    async def aclose(self) -> None:
        """Release connections. On a `scoped` view it leaves them to the store that owns them."""
        if not self.scope:
            with anyio.CancelScope(shield=True):
                await self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def scoped(self, tenant: str) -> Self:
        """A view with sessions and memory of its own, which no other view sees, not even this one."""
        view = copy.copy(self)
        view.scope = f"{self.scope}{quote(_name('a tenant', tenant), safe='', errors='surrogatepass')}/"
        return view

    @property
    def memory(self) -> Memory:
        return Memory(self)

    @asynccontextmanager
    async def claim(self, id: str) -> AsyncIterator[None]:
        """Be the session's only holder, or raise `SessionBusy`. One task may enter and another leave."""
        pauses = iter(_CLAIM_PAUSES)
        while not await self._set_claimed(_name("a session id", id), True):
            if (pause := next(pauses, None)) is None:
                raise SessionBusy(f"session {id!r} is open elsewhere")
            await anyio.sleep(pause)
        try:
            yield
        finally:
            with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
                await self._set_claimed(id, False)

    async def append(self, session: StoredSession, events: Sequence[Event]) -> None:
        """Save the record and add the events, all or nothing. The stored `created_at` and title are kept."""
        _name("a session id", session.id)
        if session.created_at.tzinfo is None or session.updated_at.tzinfo is None:
            raise InvalidRequest("a stored session's created_at and updated_at need a time zone")
        if events and events[-1].sequence > session.last_sequence:
            session = replace(session, last_sequence=events[-1].sequence)
        await self._write(session, records.pack(events))

    def events(self, id: str, after: int = 0) -> AsyncIterator[Event]:
        """The stored events whose `sequence` is above `after`, in order."""
        return _Events(self, id, after)

    async def find(self, resume_token: str) -> StoredSession | None:
        """The newest session with this token."""
        return max(
            (each for each in await self._sessions() if each.resume_token == resume_token), key=_age, default=None
        )

    async def list(self, *, limit: int = 50, before: StoredSession | None = None) -> builtins.list[StoredSession]:
        """Sessions, the last updated first. For the next page, give this page's last as `before`."""
        return [*await self._page(_limit(limit), before)]

    async def load(self, id: str) -> LoadedSession:
        """The record and its events. If its holder died, what was open is closed in the result, not in the store."""
        session, events = await self._read(id)
        if closing := closing_events(events):
            with suppress(SessionBusy):
                async with self.claim(id):
                    added = await self._records(id, events[-1].sequence, 1)
                if not added:  # or else it had a holder while we read
                    return LoadedSession(replace(session, last_sequence=closing[-1].sequence), events + closing)
        return LoadedSession(session, events)

    async def history(self, id: str) -> builtins.list[HistoryMessage]:
        """The session's messages, as `Session.history` gives them."""
        transcript = Transcript()
        transcript.observe((await self.load(id)).events)
        return transcript.messages()

    async def rename(self, id: str, title: str) -> None:
        if not await self._set_title(id, _name("a title", title)):
            raise _missing(id)

    async def fork(self, id: str, new_id: str | None = None, *, at: str | None = None) -> StoredSession:
        """Copy the session, or its part up to the end of the turn `at`. The copy has no `resume_token`."""
        session, events = await self._read(id)
        if at is not None:
            turn = [(index, event) for index, event in enumerate(events) if event.turn_id == at]
            if not turn:
                raise InvalidRequest(f"session {id!r} has no turn {at!r}")
            end = next((index for index, event in turn if isinstance(event, TurnEnded)), turn[-1][0])
            events = events[: end + 1]
        new_id = str(uuid.uuid4()) if new_id is None else new_id
        events = [replace(event, session_id=new_id) for event in events + closing_events(events)]
        time, last = now(), events[-1].sequence if events else 0
        fork = replace(session, id=new_id, resume_token=None, created_at=time, updated_at=time, last_sequence=last)
        async with self.claim(new_id):
            if await self.get(new_id):
                raise InvalidRequest(f"there is already a session {new_id!r}")
            await self.append(fork, events)
        return fork

    async def remove(self, id: str) -> bool:
        """Delete the session, and its checkpoints on this machine. False if there was none.

        Raises `SessionBusy` while it is open.
        """
        from teamster.store.locations import remove_checkpoints

        async with self.claim(id):
            if session := await self.get(id):  # first, since only the record says where they are
                await anyio.to_thread.run_sync(remove_checkpoints, self.scope, session)
            return await self._erase(id)

    async def search(self, text: str, *, limit: int = 50) -> builtins.list[StoredSession]:
        """Sessions with `text`, in any case, in their title, a prompt or an answer. The last updated come first."""
        wanted, limit = _name("the text to search for", text).casefold(), _limit(limit)
        found: builtins.list[StoredSession] = []
        page = await self._page(_PAGE, None)
        while page:
            for session in page:
                if wanted in session.title.casefold() or await self._mentions(session.id, wanted):
                    found.append(session)
                    if len(found) == limit:
                        return found
            page = await self._page(_PAGE, page[-1])
        return found

    async def _mentions(self, id: str, wanted: str) -> bool:
        messages: dict[tuple[str | None, str], builtins.list[str]] = {}
        async for event in self.events(id):
            match event:
                case TextDelta():
                    messages.setdefault((event.turn_id, event.message_id), []).append(event.text)
                case MessageEnded():
                    parts = messages.pop((event.turn_id, event.message_id), [])
                    if not event.discarded and wanted in "".join(parts).casefold():
                        return True
                case TurnStarted() | UserMessage() if event.prompt and wanted in event.prompt.text.casefold():
                    return True
        return any(wanted in "".join(parts).casefold() for parts in messages.values())

    async def _read(self, id: str) -> LoadedSession:
        if (session := await self.get(id)) is None:
            raise _missing(id)
        # A holder may append meanwhile, and the events must agree with the record.
        events = [event async for event in self.events(id) if event.sequence <= session.last_sequence]
        return LoadedSession(session, events)


class _Events:
    """Not a generator, so that a reader can stop early without having to close it."""

    def __init__(self, store: SessionStore, id: str, after: int) -> None:
        self._store, self._id, self._after = store, id, after
        self._unread = iter(list[Event]())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while (event := next(self._unread, None)) is None:
            after = self._after
            if not (page := await self._store._records(self._id, after, _PAGE)):
                raise StopAsyncIteration
            self._after = page[-1].sequence
            self._unread = (
                each for record in page for each in records.unpack(record, self._id) if each.sequence > after
            )
        return event


class Memory:
    """Texts by key, shared by all of a store's sessions."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store

    async def write(self, key: str, text: str) -> None:
        if not isinstance(text, str):
            raise InvalidRequest(f"a memory's text must be a string, not {type(text).__name__}")
        await self._store._set_entry(_name("a memory's key", key), MemoryEntry(key, text, now()))

    async def list(self) -> builtins.list[MemoryEntry]:
        """Every entry, in the order of the keys."""
        return sorted(await self._store._entries(), key=lambda entry: entry.key)

    async def read(self, key: str) -> str | None:
        return next((entry.text for entry in await self._store._entries() if entry.key == key), None)

    async def delete(self, key: str) -> bool:
        """False if there was no such entry."""
        return await self._store._set_entry(key, None)


def _age(session: StoredSession) -> tuple[datetime, str]:
    return session.updated_at, session.id


def _name(what: str, value: str) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidRequest(f"{what} must be a string that is not empty, not {value!r}")
    return value


def _limit(limit: int) -> int:
    if not isinstance(limit, int) or limit < 1:
        raise InvalidRequest(f"limit must be a whole number above 0, not {limit!r}")
    return limit


def _missing(id: str) -> InvalidRequest:
    return InvalidRequest(f"there is no stored session {id!r}")
