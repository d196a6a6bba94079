import anyio
import pytest

import teamster as t
from teamster.testing import Pause, Script, Use, WriteFile
from teamster.testing.mock.adapter import MockAdapter


def sent(script, kind):
    return [entry.value for entry in script.received if entry.kind == kind]


async def test_settings_are_applied_at_open_changed_live_and_kept_by_clear(play):
    session = await play(script := Script("Hi."), model="large", config={"mode": "plan"})
    await session.configure("effort", "high")
    first = await session.run("a")
    token, stream = session.info.resume_token, session.events
    await session.clear()
    assert sent(script, "configure") == [("model", "large"), ("mode", "plan"), ("effort", "high")] * 2
    assert (session.info.model, session.info.resume_token != token) == ("large", True)
    [changed] = [event for event in stream.take_ready() if isinstance(event, t.HistoryChanged)]
    assert (changed.change, changed.removed_turn_ids) == ("clear", (first.turn_id,))


@pytest.mark.parametrize(
    ("id", "value", "cause"),
    [
        ("effort", "hihg", "did you mean 'high'"),
        ("efort", "low", "did you mean 'effort'"),
        ("permissions", "x", "one of"),
    ],
)
async def test_a_bad_setting_is_refused_and_never_sent(play, id, value, cause):
    session = await play(script := Script("Hi."))
    with pytest.raises(t.InvalidConfiguration, match=cause):
        await session.configure(id, value)
    assert (sent(script, "configure"), (await session.run("a")).text) == ([], "Hi.")


async def test_changing_permissions_answers_open_requests(play, until):
    session = await play([[WriteFile("a", "x"), "Done."]])
    await session.prompt("go")
    await until(session, t.RequestOpened)
    await session.configure("permissions", "accept_edits")
    assert (await until(session, t.RequestClosed))[-1].answer == t.Allow()


async def test_rollback_by_count_and_by_turn(play):
    session = await play(script := Script("Hi."))
    ids = [(await session.run(text)).turn_id for text in "abcd"]
    stream = session.events
    await session.rollback(files=True)
    await session.rollback(to=ids[0])
    assert sent(script, "rollback") == [{"turns": 1, "files": True}, {"turns": 2, "files": False}]
    assert [event.removed_turn_ids for event in stream.take_ready()] == [(ids[3],), tuple(ids[1:3])]
    for wrong, cause in [({"turns": 2}, "knows of 1"), ({"turns": 0}, "0 turns"), ({"to": ids[2]}, "not the id")]:
        with pytest.raises(t.InvalidRequest, match=cause):
            await session.rollback(**wrong)


async def test_compact_reports_and_needs_an_idle_session(play):
    session = await play([[Use(90, 10), "Hi."], [Pause()]])
    await session.run("a")
    stream = session.events
    await session.compact()
    started, compacted = stream.take_ready()
    assert (started.type, compacted.tokens_before) == ("compaction_started", 100)
    await session.prompt("b")
    for call in (session.compact, session.rollback, session.clear):
        with pytest.raises(t.SessionBusy):
            await call()


async def test_a_cancel_stops_a_compaction_that_hangs_and_a_prompt_waits_for_it(play, monkeypatch):
    began = anyio.Event()

    async def hang(self):
        began.set()
        await anyio.sleep_forever()

    async def interrupt():
        await began.wait()
        assert (await session.prompt("a")).kind == "queued"
        await session.cancel()

    monkeypatch.setattr(MockAdapter, "compact", hang)
    session = await play(script := Script("Hi."))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(interrupt)
        with pytest.raises(t.TurnFailed, match="cancelled"):
            await session.compact()
    await session.run("b")
    assert script.prompts == ["a", "b"]


async def test_a_setting_that_is_never_confirmed_raises(play, monkeypatch):
    session = await play("Hi.", handshake_timeout=0.2)
    monkeypatch.setattr(MockAdapter, "configure", lambda *_: anyio.sleep_forever())
    with pytest.raises(t.ProtocolFailed, match="still setting effort"):
        await session.configure("effort", "low")
    assert (await session.run("a")).text == "Hi."


async def test_what_the_agent_lacks_is_refused(tmp_path):
    async with t.Runtime.with_mock("Hi.", capabilities=["rollback"]) as runtime:
        session = await runtime.open("claude", cwd=tmp_path)
        await session.run("a")
        calls = {
            "rollback_files": lambda: session.rollback(files=True),
            "plan_usage": lambda: runtime.plan_usage("claude"),
            "steer": lambda: runtime.open("claude", cwd=tmp_path, require=["steer"]),
            "mcp": lambda: runtime.open("claude", cwd=tmp_path, mcp_servers={"a": {"command": "x"}}),
        }
        for feature, call in calls.items():
            with pytest.raises(t.UnsupportedFeature) as refusal:
                await call()
            assert refusal.value.feature == feature


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"resume": "a", "fork_from": "b"}, "not both"),
        ({"fork_at": "a"}, "needs fork_from"),
        ({"model": "a", "config": {"model": "b"}}, "given both"),
    ],
)
async def test_options_that_clash_are_refused(play, options, cause):
    with pytest.raises(t.InvalidConfiguration, match=cause):
        await play("Hi.", **options)
