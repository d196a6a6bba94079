import anyio
import psutil
import pytest

import teamster as t
from teamster.testing import Script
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
            if f"{synthetic.path}.py" in child.cmdline():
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
