import asyncio
import contextlib
import gc

import anyio
import anyio.lowlevel
import psutil
import pytest

import teamster as t
from teamster import sync
from teamster.testing import CallMcp, Fail, SayJson, Script, Use
from teamster.testing.mock.adapter import MockAdapter
from tests.test_sync import SYNTHETIC_AGENT


@pytest.fixture(autouse=True)
def no_head_start(monkeypatch):
    monkeypatch.setattr("teamster.pool.HEAD_START_SECONDS", 0)


@pytest.fixture
def synthetic(executable):
    return t.Agent.at("claude", executable(SYNTHETIC_AGENT))


def agents(synthetic):
    children = psutil.Process().children()
    found = []
    for child in children:
        try:
            if str(synthetic.path.with_suffix(".py")) in child.cmdline():
                found.append(child)
        except psutil.Error:
            continue
    return found


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.01)


def opened(script):
    return [entry.value for entry in script.received if entry.kind == "open"]


async def test_each_call_gets_a_conversation_of_its_own_and_the_pool_refills(anyio_backend):
    scripts = []

    def script():
        scripts.append(Script(f"Answer {len(scripts)}."))
        return scripts[-1]

    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", 2, model="small")
        assert len(scripts) == 2
        answers = [await runtime.generate(prompt, "claude", model="small") for prompt in ("one", "two")]
        await until(lambda: len(scripts) == 4)
    assert sorted(answers) == ["Answer 0.", "Answer 1."]
    assert sorted(each.prompts for each in scripts) == [[], [], ["one"], ["two"]]


async def test_a_process_serves_only_the_same_options(anyio_backend, tmp_path, monkeypatch):
    script = Script("Hi.")
    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", model="small")
        await runtime.generate("a", "claude", model="large")
        await runtime.generate("a", "codex", model="small")
        await runtime.generate("a", "claude", model="small", cwd=tmp_path)
        await runtime.open("claude", model="small", cwd=tmp_path)
        monkeypatch.setenv("API_KEY", "another")
        await runtime.generate("a", "claude", model="small")
        await anyio.wait_all_tasks_blocked()
        assert len(opened(script)) == 6  # the warm one, and five cold starts with no refill


@pytest.mark.parametrize(
    ("options", "purposes"),
    [
        ({}, ["generate", "session"]),
        ({"only": "open"}, ["session"]),
        ({"only": "generate"}, ["generate"]),
        ({"permissions": "allow_all"}, ["session"]),
    ],
)
async def test_it_warms_for_the_calls_that_the_options_fit(anyio_backend, tmp_path, options, purposes):
    script = Script("Hi.")
    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", cwd=tmp_path, **options)
    assert [each.purpose for each in opened(script)] == purposes


async def test_a_session_begins_only_when_it_is_opened(anyio_backend, tmp_path):
    store, heard, script = t.InMemoryStore(), [], Script("Hi.")
    hooks = {"session_start": [lambda context: heard.append(context.hook)]}
    async with t.Runtime.with_mock(script, store=store) as runtime:
        await runtime.warm("claude", cwd=tmp_path, hooks=hooks, skills=True)
        assert (heard, await store.list()) == ([], [])
        (tmp_path / ".agents/skills").mkdir(parents=True)
        (tmp_path / ".agents/skills/late.md").write_text("Written after the warming.")
        session = await runtime.open("claude", cwd=tmp_path, hooks=hooks, skills=True)
        assert (await session.run("Hello.")).text == "Hi."
        assert [command.name for command in session.info.details.commands] == ["late"]
        await until(lambda: len(opened(script)) == 2)
    assert (heard, [each.id for each in await store.list()]) == (["session_start"], [session.id])


async def test_a_dead_process_is_replaced_unseen_and_none_is_left(anyio_backend, synthetic, monkeypatch):
    monkeypatch.setattr("teamster.pool.REPLACE_AFTER_SECONDS", 0)
    async with t.Runtime() as runtime:
        await runtime.warm(synthetic)
        [first] = agents(synthetic)
        first.kill()
        await until(lambda: [each for each in agents(synthetic) if each != first])
        await runtime.warm(synthetic)
        agents(synthetic)[0].kill()  # this time, just as it is taken
        assert await runtime.generate("hello", synthetic)
    assert agents(synthetic) == []


async def test_idle_processes_expire_and_size_0_ends_them(anyio_backend, synthetic):
    async with t.Runtime() as runtime:
        await runtime.warm(synthetic, idle_timeout=0.05)
        await until(lambda: not agents(synthetic))
        await runtime.warm(synthetic, 2)
        assert len(agents(synthetic)) == 2
        await runtime.warm(synthetic, 0)
        assert agents(synthetic) == []


async def test_a_launch_that_fails_is_raised_and_not_tried_again(anyio_backend, executable):
    broken = t.Agent.at("claude", executable("raise SystemExit('no licence')"))
    async with t.Runtime() as runtime:
        with pytest.raises(t.ProcessExited, match="no licence"):
            await runtime.warm(broken, 2)
        assert agents(broken) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": -1}, "size"),
        ({"size": 1000}, "0 to 64"),
        ({"idle_timeout": 0}, "idle_timeout"),
        ({"only": "probe"}, "only"),
        ({"resume": "a", "cwd": "."}, "cannot be warmed"),
        ({"permissions": "allow_all"}, "cwd: it is required"),
        ({"modle": "a"}, "did you mean 'model'"),
    ],
)
async def test_bad_arguments_are_named(anyio_backend, options, cause):
    async with t.Runtime.with_mock("Hi.") as runtime:
        with pytest.raises(t.InvalidConfiguration, match=cause):
            await runtime.warm("claude", **options)


async def ticks(count):
    for _ in range(count):
        await anyio.lowlevel.checkpoint()


@pytest.mark.parametrize("cancelled", [False, True])
async def test_the_runtime_closes_at_any_point_of_a_warming(anyio_backend, cancelled, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    async def work():
        with contextlib.suppress(t.SessionClosed):
            await runtime.warm("claude", 2)
            await runtime.generate("go", "claude")

    for count in range(30):
        runtime = t.Runtime.with_mock("Hi.")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work)
            await ticks(count)
            if cancelled:
                tasks.cancel_scope.cancel()
            await runtime.aclose()
            assert list(tmp_path.iterdir()) == []


async def test_a_cancelled_warming_goes_on(anyio_backend):
    async with t.Runtime.with_mock(script := Script("Hi.")) as runtime:
        with anyio.move_on_after(0):
            await runtime.warm("claude", 2)
        await until(lambda: len(opened(script)) == 2)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # asyncio cancels tasks that have not begun
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_loop_ends_at_any_point_of_a_refill_and_the_next_can_warm(backend, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    runtime = t.Runtime.with_mock("Hi.")

    async def leave(count):
        with anyio.fail_after(20):
            await runtime.warm("claude", cwd=tmp_path, only="open")
            await runtime.warm("claude")
            assert await runtime.generate("go", "claude") == "Hi."
        with anyio.move_on_after(0):
            await runtime.warm("claude", 3)
        await ticks(count)

    for count in range(12):
        anyio.run(leave, count, backend=backend)
        assert list(tmp_path.iterdir()) == []
    anyio.run(runtime.aclose, backend=backend)
    gc.collect()  # while the warning is ignored


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("call", [("warm", "claude", 2), ("generate", "go", "claude")])
def test_asyncio_ends_at_any_point_of_a_first_launch(call, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    runtime = t.Runtime.with_mock("Hi.")

    async def leave(count):
        task = asyncio.create_task(getattr(runtime, call[0])(*call[1:]))
        await ticks(count)
        return task

    for count in range(20):
        asyncio.run(leave(count))
        assert list(tmp_path.iterdir()) == []
    asyncio.run(runtime.aclose())
    gc.collect()  # while the warning is ignored


async def test_a_burst_starts_the_rest_cold_and_shares_a_budget(anyio_backend):
    script, budget, answers = Script({"": [Use(3, 2), "Hi."]}), t.Budget(tokens=26), []

    async def ask():
        answers.append(await runtime.generate("go", "claude", budget=budget))

    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", 2, budget=budget)
        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(ask)
        await runtime.warm("claude", 2, budget=budget)
        assert (answers, budget.spent_tokens, len(opened(script))) == (["Hi."] * 5, 25, 7)
        for _ in range(2):
            with pytest.raises(t.TurnFailed, match="limit"):
                await ask()
    assert len(script.prompts) == 6


async def test_a_call_after_expiry_brings_them_back(anyio_backend, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with t.Runtime.with_mock(script := Script("Hi.")) as runtime:
        await runtime.warm("claude", idle_timeout=0.2)
        await until(lambda: not list(tmp_path.iterdir()))
        assert await runtime.generate("go", "claude") == "Hi."
        await until(lambda: len(opened(script)) == 3)


async def test_a_refill_that_fails_spares_those_that_are_ready(anyio_backend, executable, tmp_path, caplog):
    caplog.set_level("INFO", "teamster")
    flag = tmp_path / "broken"
    check = f"import os, runpy\nassert not os.path.exists({str(flag)!r})\n"
    agent = t.Agent.at("claude", executable(f"{check}runpy.run_path({str(SYNTHETIC_AGENT)!r}, run_name='__main__')"))
    async with t.Runtime() as runtime:
        await runtime.warm(agent, 2)
        flag.touch()
        await runtime.generate("hello", agent)
        await until(lambda: "could not keep" in caplog.text)
        await anyio.sleep(0.05)
        assert await runtime.generate("hello", agent)


async def test_a_warm_session_has_its_tools_tenant_and_hooks(anyio_backend, tmp_path):
    store, ended = t.InMemoryStore(), []
    tenant = store.scoped("a")
    script = Script({"": [CallMcp("host", "count"), SayJson([1])]})
    tools = [t.Tool("count", "", {"type": "object"}, lambda: "one")]
    hooks = {"session_end": [lambda context: ended.append(context.session_id)]}
    options = {"cwd": tmp_path, "tools": tools, "hooks": hooks, "permissions": "allow_all"}
    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", store=tenant, **options)
        other = await runtime.open("claude", store=store.scoped("b"), **options)
        session = await runtime.open("claude", store=tenant, **options)
        result = await session.run("go", output=list[int])
        await runtime.warm("claude", store=tenant, **options)
        assert (result.output, result.tools[0].output, len(opened(script))) == ([1], "one", 3)
    assert [each.id for each in await tenant.list()] == [session.id]
    assert sorted(ended) == sorted([session.id, other.id])


def test_the_blocking_face():
    with sync.Runtime.with_mock(script := Script({"": SayJson([1])})) as runtime:
        runtime.warm("claude")
        assert runtime.generate("go", "claude", output=list[int]) == [1]
        runtime.warm("claude")
        assert len(opened(script)) == 2


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_two_warm_calls_do_not_see_each_other(anyio_backend, agent, runtime, scripted_model, monkeypatch):
    monkeypatch.setattr("teamster.pool.HEAD_START_SECONDS", 600)
    model = scripted_model({"walrus": "narwhal", "ocelot": SayJson({"legs": 4})})
    options = model.options(agent)
    await runtime.warm(agent, 2, only="generate", **options)
    monkeypatch.setattr(runtime._fleet, "engine", lambda *_: pytest.fail("it started cold"))
    assert await runtime.generate("walrus", agent, **options) == "narwhal"
    assert await runtime.generate("ocelot", agent, output=dict[str, int], **options) == {"legs": 4}
    last = [request for request in model.requests if not request.side][-1]
    assert [word for word in ("walrus", "narwhal", "ocelot") if word in last.text] == ["ocelot"]


@pytest.mark.parametrize("logged_in", [True, False])
async def test_a_warm_session_falls_back_as_a_cold_one_does(anyio_backend, tmp_path, monkeypatch, logged_in):
    async def open(self, resume, as_usual=MockAdapter.open):
        if self.agent.id == "claude" and not logged_in:
            raise t.AuthRequired("claude", ())
        return await as_usual(self, resume)

    monkeypatch.setattr(MockAdapter, "open", open)
    script = Script([*[Fail(429)] * (1 + logged_in), "Hi.", Fail(429)])
    options = {"cwd": tmp_path, "fallback": ["codex", ("pi", {"model": "small"})], "store": t.InMemoryStore()}
    async with t.Runtime.with_mock(script) as runtime:
        await runtime.warm("claude", **options)
        monkeypatch.setattr(runtime._fleet, "engine", lambda *_: pytest.fail("it started cold"))
        session = await runtime.open("claude", **options)
        assert session.info.agent.id == ("claude" if logged_in else "codex")
        assert ((await session.run("Go")).text, session.info.agent.id) == ("Hi.", "pi")
        with pytest.raises(t.RateLimited):  # each entry is tried once
            await session.run("Again")
        assert (len(script.prompts), (await options["store"].get(session.id)).agent) == (3 + logged_in, "pi")
