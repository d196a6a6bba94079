"""A store in one file, for the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import platformdirs

from teamster.model.errors import StoreFailed
from teamster.model.sqlite_uri import sqlite_uri
from teamster.store import file_locks, schema
from teamster.store.base import Topic
from teamster.store.dialect import SQLITE, Transaction
from teamster.store.sql import Database, SqlStore
from teamster.store.watching import Listener, change_key

_BUSY_SECONDS = 30
_UPGRADE_SECONDS = 3600  # how long to wait while another process upgrades a large store
_SMALLEST_DATABASE = 512
_LARGEST_CHECKED = 8 << 20  # the check reads the whole file, which would slow every start as the store grows
# SQLite cannot notify. Each change adds a row here, so one query finds all that is new, however many are watching.
_CHANGES = "CREATE TABLE IF NOT EXISTS teamster_changes (position INTEGER PRIMARY KEY, key TEXT NOT NULL)"
_CHANGES_AFTER = "SELECT position, key FROM teamster_changes WHERE position > ? ORDER BY position"
_KEPT_CHANGES = 1000
_VERSION_1_LOCKS = "[0-9a-f]" * 32  # one file for each session
_VERSION_1_SECONDS = 0.2  # its `load` holds a lock for an instant


class SqliteStore(SqlStore):
    """A store in the SQLite file `path`, by default `sessions.sqlite3` in the user's data folder.

    The file is created or checked on first use. A call raises `StoreFailed` if the file is unusable, damaged, not a
    store, or from a newer release.
    """

    _database: _File

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            path = platformdirs.user_data_path("teamster", appauthor=False) / "sessions.sqlite3"
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        """The file's absolute path. Links are resolved, so that every name for the file leads to the same locks."""
        self._database = _File(self.path)

    @contextmanager
    def _transaction(self, changing: str | None, *, writes: bool) -> Iterator[sqlite3.Cursor]:
        file = self._database
        with file.listener.waking_afterwards(), file.translating_errors(), file.connect() as connection:
            yield connection.execute("BEGIN IMMEDIATE") if writes else connection.cursor()

    async def _set_claimed(self, id: str, claimed: bool) -> bool:
        file = self._database
        with file.translating_errors():
            if not claimed:
                file_locks.release(file.claims, self._lock_name(id))
                return True
            await file.in_thread(file.connect)
            # Locking never waits, so it needs no thread, where a cancel could leave the lock taken.
            return file_locks.acquire(file.claims, self._lock_name(id))

    async def _is_claimed(self, id: str) -> bool:
        file = self._database
        with file.translating_errors():
            if not file.connected:
                await file.in_thread(file.connect)
            return file_locks.is_held(file.claims, self._lock_name(id))

    def _announce(self, cursor: sqlite3.Cursor, id: str, topic: Topic) -> None:
        key = change_key(self.scope, id, topic)
        position = cursor.execute("INSERT INTO teamster_changes (key) VALUES (?)", [key]).lastrowid
        if position and position % _KEPT_CHANGES == 0:
            cursor.execute("DELETE FROM teamster_changes WHERE position <= ?", [position - _KEPT_CHANGES])
        self._database.listener.announced.append(key)

    @asynccontextmanager
    async def _watching(self, id: str, topic: Topic) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        async with self._database.listener.watching(change_key(self.scope, id, topic)) as changed:
            yield changed

    async def _close(self) -> None:
        await self._database.listener.aclose()
        await self._database.in_thread(self._database.close)


class _File(Database):
    """The database and its lock files.

    Only SQLite may open the database once it exists: closing any other descriptor drops SQLite's own locks.
    """

    dialect = SQLITE

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._locks = Path(f"{path}-locks")
        self._connection: sqlite3.Connection | None = None
        self.claims = self._locks / "claims"
        self.listener = Listener(self._changes)

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreFailed(f"cannot use the store {self.name}: {error}") from error

    def connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._prepare()
            connection = sqlite3.connect(
                self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            # With WAL, a commit then survives the process. A power cut may lose the last ones, and damages nothing.
            connection.execute("PRAGMA synchronous = NORMAL")
            self._connection = connection
            self.listener.resume()
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _changes(self) -> Generator[list[str] | None, None, None]:
        """The listener's feed. It has its own connection, since the other may be waiting to write."""
        if not self.connected:
            with self._lock:
                self._prepare()
        with closing(sqlite3.connect(f"{sqlite_uri(self._path)}?mode=rw", timeout=_BUSY_SECONDS, uri=True)) as reader:
            [(last,)] = reader.execute("SELECT COALESCE(MAX(position), 0) FROM teamster_changes")
            yield None
            while True:
                rows = reader.execute(_CHANGES_AFTER, [last]).fetchall()
                some_were_deleted = rows and rows[0][0] > last + 1
                yield None if some_were_deleted else [key for _, key in rows]
                last = rows[-1][0] if rows else last

    def _prepare(self) -> None:
        """Creates, checks or upgrades the file."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)
        if self._version() < schema.VERSION:
            self._upgrade()
        self._locks.mkdir(mode=0o700, exist_ok=True)
        for path in self._locks.glob(_VERSION_1_LOCKS):
            with suppress(OSError):
                path.unlink()

    def _require_no_version_1_holder(self) -> None:
        """Such a holder could not go on writing after the upgrade, and its claim would not be seen."""
        for path in self._locks.glob(_VERSION_1_LOCKS):
            if (lock := self._lock_file(path.name, _VERSION_1_SECONDS)) is None:
                raise StoreFailed(
                    f"cannot upgrade {self.name} while an older teamster has one of its sessions open: "
                    "stop that process, then try again"
                )
            lock.close()

    def _lock_file(self, name: str, seconds: float) -> sqlite3.Connection | None:
        """Opens an exclusive transaction on an empty file, as a portable lock that ends with its process."""
        self._locks.mkdir(mode=0o700, exist_ok=True)
        lock = sqlite3.connect(self._locks / name, timeout=seconds, isolation_level=None, check_same_thread=False)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            lock.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return None
            raise
        return lock

    def _version(self) -> int:
        """A store's version, or 0 for an empty file. Raises `StoreFailed` for any other, without writing."""
        if 0 < self._path.stat().st_size < _SMALLEST_DATABASE:  # SQLite would take one byte for an empty database
            raise StoreFailed(f"{self.name} is not a teamster store")
        with closing(sqlite3.connect(f"{sqlite_uri(self._path)}?mode=ro", timeout=_BUSY_SECONDS, uri=True)) as reader:
            names = reader.execute("SELECT name FROM sqlite_master").fetchall()
            if not names:
                return 0
            if ("teamster_schema",) not in names:
                raise StoreFailed(f"{self.name} is not a teamster store")
            version = self.check_version(reader.execute("SELECT version FROM teamster_schema").fetchone())
            if version < schema.VERSION or self._path.stat().st_size <= _LARGEST_CHECKED:
                for (finding,) in reader.execute("PRAGMA quick_check(2)").fetchall():
                    # SQLite 3.44.2 writes in order to check a full-text index, and so cannot check it here.
                    if finding != "ok" and not finding.endswith("attempt to write a readonly database"):
                        raise StoreFailed(f"{self.name} is damaged: {finding}")
            return version

    def _upgrade(self) -> None:
        # Two switches to WAL at once would fail rather than wait.
        if (lock := self._lock_file("create", _UPGRADE_SECONDS)) is None:
            raise StoreFailed(f"another process began to create or upgrade {self.name} and has not finished")
        with closing(lock):
            if (version := self._version()) == schema.VERSION:
                return
            if not version:
                self._path.chmod(0o600)  # an empty file may have existed with another mode
            with closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)) as writer:
                writer.execute("PRAGMA journal_mode = WAL")
                transaction = Transaction(writer.execute("BEGIN IMMEDIATE"), self.dialect)
                self._require_no_version_1_holder()
                schema.upgrade(transaction, version)
                transaction.run(_CHANGES)
                writer.commit()
