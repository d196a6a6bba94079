"""What the last release wrote opens whole."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest

import teamster as t
from teamster.testing import RunCommand, Script
from tests.compat import data
from tests.compat.data import RELEASED, released, without_additions


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def sqlite(tmp_path):
    async with t.SqliteStore(shutil.copy(RELEASED / "sessions.sqlite3", tmp_path)) as store:
        yield store


def assert_holds(value, expected):
    assert without_additions(value, expected) == expected


async def assert_opens_and_continues(store, cwd):
    assert_holds(await data.store_contents(store), released("expected/store.json"))
    history = await store.history("worked")
    async with t.Runtime.with_mock("Again.", store=store) as runtime:
        session = await runtime.open("claude", cwd=cwd, session_id="worked")
        await session.run("More")
        await session.aclose()
        continued = await store.history("worked")
    *kept, prompt, answer = continued
    assert (kept, prompt.text, answer.text) == (history, "More", "Again.")


async def test_a_sqlite_store(sqlite, tmp_path):
    await assert_opens_and_continues(sqlite, tmp_path)


async def test_a_postgres_store(new_conninfo, tmp_path):
    import psycopg

    conninfo = new_conninfo()
    with psycopg.connect(conninfo) as connection:
        connection.execute((RELEASED / "postgres.sql").read_bytes())
    async with t.PostgresStore(conninfo) as store:
        await assert_opens_and_continues(store, tmp_path)


async def test_a_stored_event_that_no_longer_loads_is_found(sqlite, tmp_path):
    with closing(sqlite3.connect(sqlite.path)) as connection, connection:
        connection.execute("UPDATE teamster_events SET body = replace(body, 'plan_updated', 'renamed')")
    with pytest.raises(AssertionError):
        await assert_opens_and_continues(sqlite, tmp_path)


@pytest.mark.parametrize("option", ["resume", "fork_from"])
async def test_a_token_that_stands_for_a_replay(sqlite, tmp_path, option):
    script, token = Script("Yes."), released("expected/tokens.json")["replayed"]
    async with t.Runtime.with_mock(script, store=sqlite) as runtime:
        session = await runtime.open("codex", cwd=tmp_path, **{option: token})
        await session.run("Remember?")
    assert "The code word is otter" in script.prompts[0]


async def test_an_agents_own_token(sqlite, tmp_path):
    token = released("expected/tokens.json")["native"]
    assert (await sqlite.find(token)).id == "worked"
    async with t.Runtime.with_mock("Yes.") as runtime:
        session = await runtime.open("claude", cwd=tmp_path, resume=token)
        assert session.info.resume_token == token


def test_event_json():
    for line in (RELEASED / "events.jsonl").read_bytes().splitlines():
        assert_holds(json.loads(t.Event.from_json(line).to_json()), json.loads(line))


def test_presets():
    assert_holds(data.presets(), released("expected/presets.json"))


async def test_a_presets_policy(tmp_path):
    async with t.Runtime.with_mock([[RunCommand("git status"), RunCommand("git push")]]) as runtime:
        session = await runtime.open("claude", cwd=tmp_path, **t.load_preset("careful", RELEASED / "presets.toml"))
        assert [tool.command for tool in (await session.run("Go")).denied] == ["git push"]


def test_a_script():
    assert_holds(data.script_steps(), released("expected/script.json"))


@pytest.mark.compat
async def test_checkpoints_roll_back(tmp_path):
    with tarfile.open(RELEASED / "checkpoints.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)  # which early 3.11 lacks
        archive.extractall(tmp_path)
    project, expected = tmp_path / "project", released("expected/checkpoints.json")
    async with (
        t.SqliteStore(tmp_path / "store.sqlite3") as store,
        t.Runtime.with_mock("Hi.", store=store) as runtime,
        runtime.open("claude", cwd=project, session_id="s", checkpoints=tmp_path / "checkpoints") as session,
    ):
        assert await session.diff() == expected["diff"]
        for before in reversed(expected["before"]):
            assert data.files(project) != before
            await session.rollback(files=True)
            assert data.files(project) == before
