"""A store for workers on several machines."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import anyio

from teamster.model.errors import InvalidConfiguration, StoreFailed, needs_extra
from teamster.store.sql import SCHEMA, Database, SqlStore

if TYPE_CHECKING:
    from psycopg import Connection

_CREATION_LOCK = int.from_bytes(b"teamster")
_OUR_SCHEMA = "SELECT schemaname FROM pg_tables WHERE tablename = 'teamster_schema' AND schemaname = current_schema"
# So that the server frees the locks of a machine that vanished in about a minute, and not in hours.
_KEEPALIVE = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"


class PostgresStore(SqlStore):
    """Keeps sessions in the database that `conninfo`, a libpq URL or string, names. It connects on first use."""

    _database: _Server

    def __init__(self, conninfo: str) -> None:
        with needs_extra("postgres", "PostgresStore"):
            import psycopg
        try:
            psycopg.conninfo.conninfo_to_dict(conninfo)
        except psycopg.Error:
            # Its message may quote the password.
            raise InvalidConfiguration("conninfo is not a PostgreSQL URL or connection string") from None
        self._database = _Server(conninfo)

    @contextmanager
    def _transaction(self, changing: str | None, *, writes: bool) -> Iterator[Any]:
        with self._database.transaction() as connection, connection.cursor() as cursor:
            if changing is not None and self._lock_name(changing) in self._database.lost:
                raise StoreFailed(f"the claim on session {changing!r} was lost with the connection to PostgreSQL")
            yield cursor

    async def _set_claimed(self, id: str, claimed: bool) -> bool:
        server, name = self._database, self._lock_name(id)
        if not claimed:
            await server.in_thread(server.unlock, name, server.claims[name])
            return True
        abandoned = threading.Event()
        try:
            return await server.in_thread(server.lock, name, abandoned)
        except anyio.get_cancelled_exc_class():
            # asyncio's own cancel does not wait for the thread, which may still take the lock.
            abandoned.set()
            with anyio.CancelScope(shield=True):
                await server.in_thread(server.unlock, name, abandoned)
            raise

    async def _close(self) -> None:
        await self._database.in_thread(self._database.close)


class _Server(Database):
    """Locks and writes share one connection, so a worker that has lost its locks cannot go on writing."""

    placeholder = "%s"

    def __init__(self, conninfo: str) -> None:
        super().__init__("the PostgreSQL store")
        # The server would grant this connection the same lock twice.
        self.claims: dict[bytes, threading.Event] = {}
        self.lost: set[bytes] = set()
        self._conninfo = conninfo
        self._connection: Connection[Any] | None = None
        self._schema = ""

    @contextmanager
    def transaction(self) -> Iterator[Connection[Any]]:
        import psycopg

        try:
            connection = self._connection or self._connect()
            try:
                connection.execute("BEGIN")
            except psycopg.OperationalError:  # dropped while idle; nothing has been done yet
                self.close()
                connection = self._connect()
                connection.execute("BEGIN")
            try:
                yield connection
                connection.commit()
            except BaseException:
                with suppress(psycopg.OperationalError):
                    connection.rollback()
                raise
        except psycopg.Error as error:
            raise StoreFailed(f"cannot use {self.name}: {error}") from error

    def lock(self, name: bytes, abandoned: threading.Event) -> bool:
        if name in self.claims or abandoned.is_set():
            return False
        with self.transaction() as connection:
            [(taken,)] = connection.execute("SELECT pg_try_advisory_lock(%s)", [self._key(name)])
        if taken:
            self.claims[name] = abandoned
        return bool(taken)

    def unlock(self, name: bytes, claim: threading.Event) -> None:
        import psycopg

        if self.claims.get(name) is not claim:
            return
        del self.claims[name]
        if name in self.lost:
            self.lost.remove(name)
        elif self._connection:
            try:
                self._connection.execute("SELECT pg_advisory_unlock(%s)", [self._key(name)])
            except psycopg.Error:
                self.close()  # which frees it too

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
            # Another worker may take these sessions and add to them, so the locks are not taken again.
            self.lost.update(self.claims)

    def _key(self, name: bytes) -> int:
        """Advisory locks belong to the database, which may have a store in each of its schemas."""
        return int.from_bytes(sha256(self._schema.encode() + name).digest()[:8], signed=True)

    def _connect(self) -> Connection[Any]:
        import psycopg

        connection = psycopg.connect(self._conninfo, autocommit=True, client_encoding="utf8")
        try:
            self.name = f"the PostgreSQL store in {connection.info.dbname!r}"
            connection.execute(_KEEPALIVE)
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
                if not connection.execute(_OUR_SCHEMA).fetchone():
                    connection.execute(";".join(SCHEMA))
                [(self._schema,)] = connection.execute(_OUR_SCHEMA)
                self.check_version(connection.execute("SELECT version FROM teamster_schema").fetchone())
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection
