"""The tables and queries that SQLite and PostgreSQL share."""

import json
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, TypeVar

import anyio.to_thread

from teamster.model.errors import StoreFailed
from teamster.store.base import EventRecord, MemoryEntry, SessionStore, StoredSession

SCHEMA_VERSION = 1
SCHEMA = (
    "CREATE TABLE teamster_schema (version INTEGER NOT NULL)",
    f"INSERT INTO teamster_schema VALUES ({SCHEMA_VERSION})",
    """CREATE TABLE teamster_sessions (
        scope TEXT NOT NULL, id TEXT NOT NULL, title TEXT NOT NULL, agent TEXT NOT NULL, resume_token TEXT,
        cwd TEXT NOT NULL, host TEXT NOT NULL, created_at TEXT NOT NULL, updated_at TEXT NOT NULL,
        last_sequence BIGINT NOT NULL, PRIMARY KEY (scope, id))""",
    "CREATE INDEX teamster_sessions_by_age ON teamster_sessions (scope, updated_at, id)",
    "CREATE INDEX teamster_sessions_by_token ON teamster_sessions (scope, resume_token, updated_at, id)",
    """CREATE TABLE teamster_events (
        scope TEXT NOT NULL, id TEXT NOT NULL, sequence BIGINT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (scope, id, sequence))""",
    """CREATE TABLE teamster_memory (
        scope TEXT NOT NULL, key TEXT NOT NULL, text TEXT NOT NULL, updated_at TEXT NOT NULL,
        PRIMARY KEY (scope, key))""",
)

_SESSIONS = """SELECT id, title, agent, resume_token, cwd, host, created_at, updated_at, last_sequence
    FROM teamster_sessions WHERE scope = ?"""
_NEWEST = "ORDER BY updated_at DESC, id DESC LIMIT ?"
_SAVE_SESSION = """INSERT INTO teamster_sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (scope, id) DO UPDATE SET title = COALESCE(NULLIF(teamster_sessions.title, ''), excluded.title),
    agent = excluded.agent, resume_token = excluded.resume_token, cwd = excluded.cwd, host = excluded.host,
    updated_at = excluded.updated_at, last_sequence = CASE WHEN excluded.last_sequence > teamster_sessions.last_sequence
    THEN excluded.last_sequence ELSE teamster_sessions.last_sequence END"""
_SAVE_ENTRY = """INSERT INTO teamster_memory VALUES (?, ?, ?, ?)
    ON CONFLICT (scope, key) DO UPDATE SET text = excluded.text, updated_at = excluded.updated_at"""
_LARGEST_INTEGER = 2**63 - 1

_Result = TypeVar("_Result")


class Database:
    """One blocking connection, which a store and its `scoped` views use one at a time."""

    placeholder = "?"

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.Lock()

    async def in_thread(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        def run() -> _Result:
            with self._lock:
                return work(*arguments)

        return await anyio.to_thread.run_sync(run)

    def check_version(self, row: Sequence[Any] | None) -> None:
        version = row[0] if row else None
        if isinstance(version, int) and version > SCHEMA_VERSION:
            raise StoreFailed(
                f"{self.name} was written by a newer teamster: its schema is version {version}, "
                f"and this release reads up to {SCHEMA_VERSION}"
            )
        if version != SCHEMA_VERSION:
            raise StoreFailed(f"{self.name} is damaged: its schema version is {version!r}")


class SqlStore(SessionStore):
    _database: Database

    @abstractmethod
    def _transaction(self, changing: str | None, *, writes: bool) -> AbstractContextManager[Any]:
        """A DB-API cursor, whose errors become `StoreFailed`. `changing` is a session whose events change."""

    def _lock_name(self, id: str) -> bytes:
        return sha256(f"{self.scope}:{_escape(id)}".encode()).digest()

    async def _select(self, build: Callable[..., _Result], query: str, *values: object) -> list[_Result]:
        """Calls `build` with the columns of each row."""

        def run() -> list[_Result]:
            with self._transaction(None, writes=False) as cursor:
                cursor.execute(query.replace("?", self._database.placeholder), (self.scope, *values))
                rows = cursor.fetchall()
            try:
                return [build(*row) for row in rows]
            except (ValueError, TypeError) as error:
                raise StoreFailed(f"{self._database.name} is damaged: {error}") from error

        return await self._database.in_thread(run)

    async def _change(self, *steps: tuple[str, Sequence[Sequence[object]]], changing: str | None = None) -> bool:
        """Runs each statement for each of its rows, in one transaction. True if the last one changed anything."""

        def run() -> bool:
            with self._transaction(changing, writes=True) as cursor:
                for statement, rows in steps:
                    cursor.executemany(statement.replace("?", self._database.placeholder), rows)
                return bool(cursor.rowcount > 0)

        return await self._database.in_thread(run)

    async def _sessions_where(self, condition: str, *values: object) -> list[StoredSession]:
        return await self._select(_session, f"{_SESSIONS} {condition}", *values)

    async def get(self, id: str) -> StoredSession | None:
        return next(iter(await self._sessions_where("AND id = ?", _escape(id))), None)

    async def find(self, resume_token: str) -> StoredSession | None:
        return next(iter(await self._sessions_where(f"AND resume_token = ? {_NEWEST}", _escape(resume_token), 1)), None)

    async def _sessions(self) -> Sequence[StoredSession]:
        return await self._sessions_where("")

    async def _page(self, limit: int, before: StoredSession | None) -> Sequence[StoredSession]:
        limit = _bigint(limit)
        if before is None:
            return await self._sessions_where(_NEWEST, limit)
        older = f"AND (updated_at, id) < (?, ?) {_NEWEST}"
        return await self._sessions_where(older, _time(before.updated_at), _escape(before.id), limit)

    async def _write(self, session: StoredSession, records: Sequence[EventRecord]) -> None:
        key = (self.scope, _escape(session.id))
        texts = (session.title, session.agent, session.resume_token, session.cwd, session.host)
        times = _time(session.created_at), _time(session.updated_at)
        row = (*key, *(text and _escape(text) for text in texts), *times, session.last_sequence)
        await self._change(
            (_SAVE_SESSION, [row]),
            ("INSERT INTO teamster_events VALUES (?, ?, ?, ?)", [(*key, *record) for record in records]),
            changing=session.id,
        )

    async def _records(self, id: str, after: int, limit: int) -> Sequence[EventRecord]:
        query = """SELECT sequence, body FROM teamster_events
            WHERE scope = ? AND id = ? AND sequence > ? ORDER BY sequence LIMIT ?"""
        return await self._select(EventRecord, query, _escape(id), _bigint(after), limit)

    async def _set_title(self, id: str, title: str) -> bool:
        row = (_escape(title), self.scope, _escape(id))
        return await self._change(("UPDATE teamster_sessions SET title = ? WHERE scope = ? AND id = ?", [row]))

    async def _erase(self, id: str) -> bool:
        rows = [(self.scope, _escape(id))]
        return await self._change(
            ("DELETE FROM teamster_events WHERE scope = ? AND id = ?", rows),
            ("DELETE FROM teamster_sessions WHERE scope = ? AND id = ?", rows),
            changing=id,
        )

    async def _entries(self) -> Sequence[MemoryEntry]:
        return await self._select(_entry, "SELECT key, text, updated_at FROM teamster_memory WHERE scope = ?")

    async def _set_entry(self, key: str, entry: MemoryEntry | None) -> bool:
        row = (self.scope, _escape(key))
        if entry is None:
            return await self._change(("DELETE FROM teamster_memory WHERE scope = ? AND key = ?", [row]))
        return await self._change((_SAVE_ENTRY, [(*row, _escape(entry.text), _time(entry.updated_at))]))


def _escape(text: str) -> str:
    """Escapes text as inside a JSON string, since a text column cannot hold NUL, or a file name that is not UTF-8."""
    return json.dumps(text)[1:-1]


def _unescape(text: str) -> str:
    return str(json.loads(f'"{text}"')) if "\\" in text else text


def _time(time: datetime) -> str:
    """The time in UTC at a fixed width, so that it sorts as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def _bigint(number: int) -> int:
    return max(-_LARGEST_INTEGER, min(number, _LARGEST_INTEGER))


def _entry(key: str, text: str, updated: str) -> MemoryEntry:
    return MemoryEntry(_unescape(key), _unescape(text), datetime.fromisoformat(updated))


def _session(
    id: str, title: str, agent: str, token: str | None, cwd: str, host: str, created: str, updated: str, last: int
) -> StoredSession:
    id, title, agent, cwd, host = map(_unescape, (id, title, agent, cwd, host))
    created_at, updated_at = map(datetime.fromisoformat, (created, updated))
    return StoredSession(id, title, agent, token and _unescape(token), cwd, host, created_at, updated_at, last)
