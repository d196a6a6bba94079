import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

import teamster as t
import teamster.sync
from teamster.testing import Pause, RunCommand, Script, Subagent, Think
from teamster.testing.mock.adapter import MockAdapter
from teamster.testing.store_contract import numbered
from tests.history.support import only, replayed, stored, texts, until


class Unreliable(t.InMemoryStore):
    """`faults` maps a method's name to an exception, or to an event that it waits for."""

    def __init__(self):
        super().__init__()
        self.faults = {}

    def __getattribute__(self, name):
        found = super().__getattribute__(name)
        if (fault := super().__getattribute__("__dict__").get("faults", {}).get(name)) is None:
            return found

        async def faulty(*arguments):
            if isinstance(fault, Exception):
                raise fault
            await fault.wait()
            return await found(*arguments)

        return faulty


async def test_a_session_id_creates_and_then_continues(play, store):
    async with await play("Hi.", store=store, session_id="user-123") as first:
        await first.run("Fix  the\nparser")
    record = await store.get("user-123")
    assert (record.title, record.agent, record.resume_token) == ("Fix the parser", "claude", first.info.resume_token)
    second = await play(script := Script("Again."), store=store, session_id="user-123")
    await second.prompt("More")
    live = await until(second.events, t.TurnEnded)
    assert (second.id, second.info.resume_token, script.prompts) == ("user-123", record.resume_token, ["More"])
    assert live[0].sequence == record.last_sequence + 1
    events = await stored(store, "user-123")
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert events[record.last_sequence :][: len(live)] == live
    assert await texts(second) == ["Fix  the\nparser", "Hi.", "More", "Again."]
    assert await store.history("user-123") == await second.history()


async def test_an_agent_that_lost_the_conversation_is_told_it(play, store):
    async with await play("Hi.", store=store, session_id="s") as first:
        await first.run("One")
    second = await play(script := Script("Hi."), capabilities=[], store=store, session_id="s")
    events = second.events
    await second.run("Two")
    assert replayed(script.prompts[0]) == ["One", "Hi."]
    assert "replayed" in [each.code for each in only(t.Diagnostic, events.take_ready())]


async def test_new_instructions_reach_an_agent_whose_wire_has_no_place_for_them(play, store, monkeypatch):
    monkeypatch.setattr(MockAdapter, "honours", MockAdapter.honours - {"instructions"})
    async with await play("Hi.", store=store, session_id="s", instructions="Old") as first:
        await first.run("One")
    second = await play(script := Script("Hi."), store=store, session_id="s", instructions="New")
    await second.run("Two")
    await second.run("Three")
    assert script.prompts == ["<instructions>\nNew\n</instructions>\n\nTwo", "Three"]


async def test_a_reload_and_a_second_tab_see_what_the_first_saw(play, store):
    session = await play(script := Script([["One ", Pause(), "two"]]), store=store)
    tab = session.subscribe()
    await session.prompt("Go")
    before = await until(tab, t.TextDelta)
    reloaded, second = session.subscribe(after=before[-1].sequence), session.subscribe()
    with anyio.move_on_after(0):
        await anext(reloaded)  # a cancel loses nothing
    script.pause().release()
    rest = await until(tab, t.TurnEnded)
    assert (await until(reloaded, t.TurnEnded), await until(second, t.TurnEnded)) == (rest, before + rest)
    await session.aclose()
    assert before + rest + [event async for event in tab] == await stored(store, session.id)


async def test_a_subscriber_that_does_not_read_never_pauses_the_agent(play, store, monkeypatch):
    monkeypatch.setattr("teamster.engine.buffer.PAUSE_BYTES", 2000)
    session = await play([["word "] * 100], store=store)
    await session.prompt("Go")
    idle, busy = session.subscribe(), session.subscribe()
    seen = await until(busy, t.TurnEnded)
    assert (len(only(t.TextDelta, seen)), await until(idle, t.TurnEnded)) == (100, seen)


async def test_subscribe_names_what_it_needs(play, store):
    with pytest.raises(t.InvalidRequest, match="needs a store"):
        (await play("Hi.")).subscribe()
    with pytest.raises(t.InvalidRequest, match="not '3'"):
        (await play("Hi.", store=store)).subscribe(after="3")


def test_the_blocking_face_subscribes(store, project):
    with teamster.sync.Runtime.with_mock("Hi there.", store=store) as runtime:
        with runtime.open("claude", cwd=project) as session:
            session.run("Go")
            events = session.subscribe(after=1)
            assert [message.text for message in session.history()] == ["Go", "Hi there."]
        seen = list(events)
    assert (seen[0].sequence, [each.text for each in only(t.TextDelta, seen)]) == (2, ["Hi ", "there."])


@pytest.mark.parametrize(
    ("anyio_backend", "how", "stops", "history"),
    [
        ("asyncio", "ended", [("completed", False)], ["One", "Kept."]),
        ("trio", "cut", [("completed", False), ("cancelled", True)], ["One", "Kept.", "Two", "Half"]),
    ],
)
async def test_a_killed_host_loses_nothing_that_it_delivered(play, tmp_path, project, how, stops, history):
    path = tmp_path / "sessions.sqlite3"
    command = [sys.executable, Path(__file__).with_name("host.py"), path, project, how]
    async with t.SqliteStore(path) as store:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
            delivered = int(host.stdout.readline())
            with pytest.raises(t.SessionBusy, match="'s' is open elsewhere"):
                await play("Hi.", store=store, session_id="s")
            host.kill()
        loaded = (await store.load("s")).events
        assert [(each.stop, each.inferred) for each in only(t.TurnEnded, loaded)] == stops
        assert loaded[delivered - 1].sequence == delivered
        async with await play("Hi.", store=store, session_id="s") as session:
            await session.run("Three")
            assert await texts(session) == [*history, "Three", "Hi."]
        assert (await stored(store, "s"))[: len(loaded)] == loaded


@pytest.mark.parametrize(("answered", "history"), [([], []), ([t.TextDelta("Yes", "m")], ["password", "Yes"])])
async def test_a_prompt_cut_off_inside_a_hook_is_not_replayed(play, store, answered, history):
    await store.append(t.StoredSession("s"), numbered(t.TurnStarted(t.Prompt("t1", "password")), *answered))
    session = await play("Hi.", store=store, session_id="s", hooks={"user_prompt_submit": [lambda _: None]})
    assert await texts(session) == history


async def test_one_holder_at_a_time_and_a_failed_open_holds_nothing(play, store):
    with pytest.raises(t.InvalidConfiguration):
        await play("Hi.", store=store, session_id="s", effort="none")
    assert await store.list() == []
    async with await play("Hi.", store=store, session_id="s") as first:
        with pytest.raises(t.SessionBusy):
            await play("Hi.", store=store, session_id="s")
        await first.run("One")
    with pytest.raises(t.InvalidConfiguration, match="exists"):
        await play("Hi.", store=store, session_id="s", resume="token")
    assert await texts(await play("Hi.", store=store, session_id="s")) == ["One", "Hi."]


async def test_closing_in_mid_turn_stores_the_turns_end(play, store):
    session = await play([["Half", Pause()]], store=store)
    await session.prompt("Go")
    await until(session.events, t.TextDelta)
    await session.aclose()
    assert [each.stop for each in only(t.TurnEnded, await stored(store, session.id))] == ["cancelled"]


async def test_nothing_is_delivered_before_it_is_saved(play):
    session = await play(script := Script([["Hi.", Pause()]]), store=(store := Unreliable()))
    store.faults["_write"] = slow = anyio.Event()
    await session.prompt("Go")
    await script.pause().wait()
    assert session.events.take_ready() == []
    slow.set()
    assert await until(session.events, t.TextDelta) == await stored(store, session.id)


FAULTS = pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: OSError("disk full"), "OSError: disk full"), (anyio.Event, "did not answer within 0.05 s")],
    ids=["failing", "hanging"],
)


@FAULTS
async def test_a_turn_that_cannot_be_saved_fails_and_ends_the_session(play, fault, cause):
    session = await play("Hi.", store=(store := Unreliable()), handshake_timeout=0.05)
    events, tab = session.events, session.subscribe()
    store.faults["_write"] = fault()
    with pytest.raises(t.StoreFailed, match=cause):
        await session.run("Go")
    assert (await until(events, t.TurnEnded))[-1].error.kind == "host"
    for stream in (events, tab):
        with pytest.raises(t.StoreFailed, match=cause):
            await until(stream, t.TurnEnded)
    await session.aclose()
    assert await store.remove(session.id)


@FAULTS
@pytest.mark.parametrize("method", ["_set_claimed", "get", "_records", "_entries", "_write"])
async def test_a_bad_store_fails_open(play, fault, cause, method):
    store = Unreliable()
    await store.append(t.StoredSession("s"), [])
    store.faults[method] = fault()
    with pytest.raises(t.StoreFailed, match=cause):
        await play("Hi.", store=store, session_id="s", memory=True, handshake_timeout=0.05)
    store.faults.clear()
    assert await store.remove("s")


async def test_a_store_that_hangs_on_release_lets_the_session_close(play, monkeypatch):
    monkeypatch.setattr("teamster.store.base._RELEASE_SECONDS", 0.01)
    session = await play("Hi.", store=(store := Unreliable()))
    store.faults["_set_claimed"] = anyio.Event()
    await session.aclose()
    assert session.closed


async def test_env_values_and_headers_are_never_stored(play, tmp_path):
    secrets = {
        "env": {"KEY": "hunter2"},
        "mcp_servers": {
            "web": t.McpHttp("http://127.0.0.1:9/", {"Authorization": "hunter2"}),
            "local": t.McpStdio("server", env={"KEY": "hunter2"}),
        },
    }
    async with (
        t.SqliteStore(tmp_path / "db") as store,
        await play("Hi.", store=store, fallback=[("pi", secrets)], **secrets) as session,
    ):
        await session.run("visible")
        await session.handoff("codex", **secrets)
        await session.run("Two")
    data = b"".join(path.read_bytes() for path in tmp_path.glob("db*") if path.is_file())
    assert (b"visible" in data, b"hunter2" in data) == (True, False)


async def test_without_a_store_nothing_is_written_and_history_works(play, project):
    steps = [Think("Hm."), "Looking.", RunCommand("ls", "a.py"), Subagent("Dig", ["Inner."]), "Done."]
    async with await play([steps], permissions="allow_all") as session:
        result = await session.run("Go")
    history = await session.history()
    assert [(each.role, each.text) for each in history] == [
        ("user", "Go"),
        ("assistant", "Looking."),
        ("tool", "ls"),
        ("tool", "Dig"),
        ("assistant", "Done."),
    ]
    assert (history[2].tool.output, {each.turn_id for each in history}) == ("a.py", {result.turn_id})
    assert os.listdir(project) == os.listdir(Path.home()) == []


async def test_tenants_share_a_runtime_and_nothing_else(store, project):
    async with t.Runtime.with_mock("Hi.", store=store) as runtime:
        acme = await runtime.open("claude", cwd=project, store=store.scoped("acme"), session_id="s")
        globex = await runtime.open("claude", cwd=project, store=store.scoped("globex"), session_id="s")
        await acme.run("Secret")
        await (await runtime.open("claude", cwd=project, store=None)).run("Unsaved")
        await runtime.generate("Unsaved")
        assert await texts(globex) == await store.list() == await globex.store.search("Secret") == []
        assert [each.title for each in await acme.store.list()] == ["Secret"]
        await acme.handoff("codex")
        with pytest.raises(t.ResumeFailed):
            await runtime.open("codex", cwd=project, store=globex.store, fork_from=acme.info.resume_token)


@pytest.mark.parametrize("change", [{"agent": "codex"}, {"host": "elsewhere"}, {"cwd": "/elsewhere"}], ids=str)
async def test_a_session_from_another_agent_host_or_folder_is_replayed(play, store, change):
    async with await play("Hi.", store=store, session_id="s") as first:
        await first.run("One")
    await store.append(replace(await store.get("s"), **change), [])
    async with await play("Hi.", store=store, session_id="s"):
        pass  # the replay is still owed after this
    second = await play(script := Script("Hi."), store=store, session_id="s")
    await second.run("Two")
    assert replayed(script.prompts[0]) == ["One", "Hi."]
    assert (await store.get("s")).resume_token == second.info.resume_token != first.info.resume_token
    changes = only(t.HistoryChanged, await stored(store, "s"))
    assert [(each.change, each.agent) for each in changes] == [("handoff", "claude")]
