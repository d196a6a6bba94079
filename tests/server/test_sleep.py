import anyio
import pytest

import teamster as t
from teamster.engine.features import sleep
from teamster.engine.link.local import ProcessLink
from teamster.process.table import Process
from teamster.testing import CallMcp, Pause, RunCommand, Say, Script, Use
from teamster.testing.mock.adapter import MockAdapter
from tests.server.support import launches, read_until, until

pytestmark = pytest.mark.anyio


async def test_a_woken_session_has_its_settings_grants_usage_and_readers(worker, project):
    script, asked = Script({"": [RunCommand("make"), Use(10, 1, 0.5), "Built"]}), []
    runtime = await worker(script)
    session = await runtime.open("claude", cwd=project, on_request=lambda each: asked.append(each) or t.Allow(True))
    following = session.subscribe()
    await session.configure("effort", "high")
    await session.run("one")
    token, history = session.info.resume_token, await session.history()

    await session.sleep()
    await session.sleep()
    assert (session.asleep, session.closed, session.status) == (True, False, "idle")
    assert await session.history() == history
    await session.run("two")

    assert (session.asleep, session.info.resume_token, len(asked)) == (False, token, 1)
    assert script.prompts == ["one", "two"]
    assert [each.value for each in script.received if each.kind == "configure"] == [("effort", "high")] * 2
    assert session.usage["mock"].cost_usd == 1
    assert [each.text for each in await session.history()] == ["one", "make", "Built", "two", "make", "Built"]
    seen = await read_until(following, t.TurnEnded) + await read_until(following, t.TurnEnded)
    assert [each.sequence for each in seen] == list(range(1, len(seen) + 1))


async def test_an_agent_that_cannot_resume_gets_a_replay(worker, project):
    script = Script("Noted")
    session = await (await worker(script, capabilities=[])).open("claude", cwd=project)
    await session.run("The word is quince")
    await session.sleep()
    await session.run("Which word?")
    assert "The word is quince" in script.prompts[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda session: session.compact(),
        lambda session: session.rollback(),
        lambda session: session.clear(),
        lambda session: session.handoff("codex"),
        lambda session: session.configure("effort", "high"),
        lambda session: session.configure("permissions", "read_only"),
    ],
)
async def test_a_call_that_needs_the_agent_wakes_it(project, call):
    async with t.Runtime.with_mock("ok", store=t.InMemoryStore()) as runtime:
        session = await runtime.open("claude", cwd=project)
        await session.run("one")
        await session.sleep()
        await call(session)
        assert not session.asleep
        assert (await session.run("two")).text == "ok"


async def test_a_turn_or_background_work_keeps_a_session_awake(project):
    pause, late = Pause(), Pause("late")
    script = Script([[pause, t.testing.Subagent("look", [late], background=True)], "done"])
    async with t.Runtime.with_mock(script) as runtime:
        session = await runtime.open("claude", cwd=project, sleep_after=0.001)
        await session.prompt("go")
        await pause.wait()
        with pytest.raises(t.SessionBusy, match="a turn is running"):
            await session.sleep()
        pause.release()
        await until(lambda: session.status == "idle")
        await anyio.sleep(0.05)
        with pytest.raises(t.SessionBusy, match="work running"):
            await session.sleep()
        late.release()
        await until(lambda: session.asleep)


async def test_a_process_that_a_command_left_keeps_its_session_awake_and_another_sleeps(project, monkeypatch):
    monkeypatch.setattr(sleep, "LOOK_AGAIN_SECONDS", 0.05)
    servers = [Process(20, 1, 0, True, 20, "vite")]

    async def left_running(self, commands):
        return servers if commands else []

    monkeypatch.setattr(ProcessLink, "left_running", left_running)
    async with t.Runtime.with_mock({"serve": RunCommand("vite &"), "": "ok"}, max_awake=2) as runtime:
        serving = await runtime.open("claude", cwd=project, permissions="allow_all")
        await serving.run("serve")
        with pytest.raises(t.SessionBusy, match="work running: vite"):
            await serving.sleep()
        newer = await runtime.open("claude", cwd=project)
        timed = await runtime.open("claude", cwd=project, permissions="allow_all", sleep_after=0.01)
        assert (serving.asleep, newer.asleep) == (False, True)
        await timed.run("serve")
        await newer.prompt("waits for a place")
        await anyio.sleep(0.15)
        assert (serving.asleep, timed.asleep, newer.asleep) == (False, False, True)
        servers.clear()
        await until(lambda: timed.asleep and not newer.asleep)


async def test_a_failed_wake_fails_the_turn_and_can_be_tried_again(project, monkeypatch):
    async def logged_out(self, resume):
        raise t.AuthRequired("claude", ())

    script = Script("ok")
    async with t.Runtime.with_mock(script, max_awake=1) as runtime:
        session = await runtime.open("claude", cwd=project)
        await session.run("one")
        await session.sleep()
        info = session.info
        with monkeypatch.context() as patch, pytest.raises(t.AuthRequired):
            patch.setattr(MockAdapter, "open", logged_out)
            await session.run("two")
        assert (session.asleep, session.info) == (True, info)
        await runtime.open("claude", cwd=project)  # the place was given back
        await session.run("three")
        assert (script.prompts, session.info.resume_token) == (["one", "three"], info.resume_token)


async def test_past_max_awake_the_longest_idle_sleeps(project):
    async with t.Runtime.with_mock("ok", max_awake=2) as runtime:
        first, second = [await runtime.open("claude", cwd=project) for _ in range(2)]
        await first.run("hi")
        third = await runtime.open("claude", cwd=project)
        assert [each.asleep for each in (first, second, third)] == [False, True, False]
        await second.run("hi")
        assert [each.asleep for each in (first, second, third)] == [True, False, False]


async def test_past_max_awake_a_prompt_waits_and_can_be_cancelled(project):
    script = Script({"long": [pause := Pause()], "": "ok"})
    async with t.Runtime.with_mock(script, max_awake=1) as runtime:
        patient = await runtime.open("claude", cwd=project, turn_timeout=0.1)
        hasty, busy = [await runtime.open("claude", cwd=project) for _ in range(2)]
        await busy.prompt("long")
        await hasty.prompt("never sent")
        await patient.prompt("waits")
        await anyio.sleep(0.15)
        await hasty.cancel()
        assert script.prompts == ["long"]
        pause.release()
        [*_, ended] = await read_until(patient.events, t.TurnEnded)
        assert (ended.stop, script.prompts) == ("completed", ["long", "waits"])


async def test_a_prompt_that_waits_for_a_place_survives_a_close(project):
    script, store = Script({"long": [Pause()], "": "ok"}), t.InMemoryStore()
    async with t.Runtime.with_mock(script, max_awake=1, store=store) as runtime:
        waiting, busy = [await runtime.open("claude", cwd=project) for _ in range(2)]
        await busy.prompt("long")
        assert (await waiting.prompt("kept")).kind == "queued"
    async with t.Runtime.with_mock(script, store=store) as runtime:
        await read_until((await runtime.reopen(waiting.id)).events, t.TurnEnded)
    assert script.prompts == ["long", "kept"]


async def test_a_session_that_is_never_left_idle_lets_others_have_their_turn(project, monkeypatch):
    monkeypatch.setattr(sleep, "SHARE_SECONDS", 0.05)
    script = Script({"": [RunCommand("make"), "ok"]})
    async with t.Runtime.with_mock(script, max_awake=1) as runtime, anyio.create_task_group() as tasks:
        other, eager = [await runtime.open("claude", cwd=project) for _ in range(2)]
        tasks.start_soon(other.run, "mine")
        with anyio.fail_after(20):
            while "mine" not in script.prompts:
                await eager.run("again")


async def test_a_reopen_that_waits_for_a_place_leaves_the_session_free(project):
    store = t.InMemoryStore()
    async with t.Runtime.with_mock({"": [Pause()]}, max_awake=1, store=store) as runtime:
        await (await runtime.open("claude", cwd=project, session_id="s")).aclose()
        await (await runtime.open("claude", cwd=project)).prompt("long")

        async def reopen():
            await runtime.reopen("s")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(reopen)
            await until(lambda: runtime._fleet.awake.waiting)
            async with store.claim("s"):
                tasks.cancel_scope.cancel()
        assert not runtime._fleet.awake.waiting


async def test_many_sessions_never_have_more_agents_than_the_limit(project, monkeypatch):
    alive, most, plain_open = set(), 0, MockAdapter.open

    async def counting(self, resume):
        nonlocal most
        alive.add(self)
        most = max(most, sum(not each.link._released for each in alive))
        return await plain_open(self, resume)

    async def chat(runtime):
        session = await runtime.open("claude", cwd=project)
        for _ in range(3):
            assert (await session.run("hi")).text == "ok"
            await anyio.sleep(0.03)

    monkeypatch.setattr(MockAdapter, "open", counting)
    async with t.Runtime.with_mock("ok", max_awake=3) as runtime, anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(chat, runtime)
    assert most == 3


async def test_a_session_that_waits_for_an_answer_gives_up_its_place_unless_its_turn_is_awaited(project, monkeypatch):
    monkeypatch.setattr(sleep, "ANSWER_SECONDS", 0.01)
    async with (
        t.Runtime.with_mock({"": RunCommand("make")}, max_awake=2) as runtime,
        anyio.create_task_group() as tasks,
    ):
        awaited, prompted = [await runtime.open("claude", cwd=project, on_request="manual") for _ in range(2)]
        tasks.start_soon(awaited.run, "go")
        await until(lambda: awaited.requests)
        await prompted.prompt("go")
        await runtime.open("claude", cwd=project)
        assert (awaited.asleep, prompted.asleep, len(prompted.requests)) == (False, True, 1)
        await awaited.cancel()


async def test_a_tool_that_opens_a_session_does_not_wait_for_its_own_caller(project):
    script = Script({"outer": [CallMcp("host", "ask"), Say("done")], "inner": "ok"})
    async with t.Runtime.with_mock(script, max_awake=1) as runtime:

        @t.tool
        async def ask() -> str:
            """Ask another agent."""
            async with runtime.open("codex", cwd=project) as inner:
                return (await inner.run("inner")).text

        session = await runtime.open("claude", cwd=project, tools=[ask])
        assert [each.output for each in (await session.run("outer")).tools] == ["ok"]
        await session.sleep()
        assert [each.output for each in (await session.run("outer")).tools] == ["ok"]


async def test_a_sleeping_session_closes_without_waking(project):
    script = Script("ok")
    async with t.Runtime.with_mock(script) as runtime:
        session = await runtime.open("claude", cwd=project)
        await session.sleep()
        await session.aclose()
        assert (session.closed, session.asleep, len(launches(script))) == (True, False, 1)
        with pytest.raises(t.SessionClosed):
            await session.sleep()


@pytest.mark.parametrize("bad", [0, -1, 1.5, True, "8"])
def test_a_bad_max_awake(bad):
    with pytest.raises(t.InvalidConfiguration, match="max_awake"):
        t.Runtime(max_awake=bad)
