import sys

import psycopg
import pytest

from teamster.model.errors import InvalidConfiguration, MissingExtra, StoreFailed
from teamster.store.postgres import PostgresStore
from teamster.testing.store_contract import record
from tests.store.durable import DurableContract


class TestPostgres(DurableContract):
    kind = PostgresStore

    @pytest.fixture
    def address(self, new_conninfo):
        return new_conninfo()


async def test_a_newer_schema_is_refused(new_conninfo):
    conninfo = new_conninfo()
    async with PostgresStore(conninfo) as store:
        await store.list()
    with psycopg.connect(conninfo) as connection:
        connection.execute("UPDATE teamster_schema SET version = 2")
    with pytest.raises(StoreFailed, match="'postgres' was written by a newer teamster"):
        await PostgresStore(conninfo).list()


async def test_stores_in_two_schemas_have_their_own_claims(new_conninfo):
    async with PostgresStore(new_conninfo()) as one, PostgresStore(new_conninfo()) as two, one.claim("s"):
        await one.append(record(), [])
        assert not await two.remove("s")


async def test_a_dropped_connection_is_replaced_and_its_claims_are_lost(new_conninfo):
    conninfo = new_conninfo()
    async with PostgresStore(conninfo) as store:
        async with store.claim("s"):
            with psycopg.connect(conninfo) as connection:
                connection.execute(
                    """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
                    WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()"""
                )
            with pytest.raises(StoreFailed, match="claim on session 's' was lost"):
                await store.append(record(), [])
            assert await store.list() == []
        async with store.claim("s"):
            await store.append(record(), [])
        assert await store.list() == [record()]


async def test_a_missing_server_is_named_without_the_password(tmp_path):
    with pytest.raises(StoreFailed, match="cannot use the PostgreSQL store") as failure:
        await PostgresStore(f"host={tmp_path} password=hunter2").list()
    assert "hunter2" not in str(failure.value)


def test_bad_conninfo_is_refused_without_quoting_it():
    with pytest.raises(InvalidConfiguration, match=r"^conninfo is not a PostgreSQL URL or connection string$"):
        PostgresStore("postgres//me:hunter2@db")


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtra, match=r"pip install .*postgres"):
        PostgresStore("")
