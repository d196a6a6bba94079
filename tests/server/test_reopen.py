import runpy
from dataclasses import replace

import pytest

import teamster as t
from teamster.model.options import SPECS
from teamster.testing import Fail, RunCommand, Script, UpdatePlan, Use
from teamster.wire.signals import Used
from tests.compat.data import RELEASED
from tests.platforms import WINDOWS
from tests.server.support import launches, read_until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def runtime(anyio_backend):
    script = Script({"": [Use(10, 1, 0.25), "ok"], "make": RunCommand("make"), "plan": UpdatePlan({"a": "pending"})})
    async with t.Runtime.with_mock(script, store=t.InMemoryStore()) as runtime:
        runtime.script, runtime.store = script, runtime._fleet.store
        yield runtime


async def test_the_plain_options_come_back(worker, store, project, tmp_path):
    options = {
        "model": "mock",
        "effort": "high",
        "instructions": "Be brief",
        "system_prompt": "You are terse",
        "policy": t.Policy(deny=["read(.env)"], backstop=False),
        "permissions": "accept_edits",
        "sandbox": t.Sandbox(hide=["keys"], network=["example.org"]),
        "on_request": "manual",
        "max_steps": 3,
        "builtin_tools": ["read", "edit"],
        "require": ["resume"],
        "prices": {"mock": t.Price(1, 2)},
        "fallback": ["pi", ("claude", {"effort": "low"})],
        "stall_after": None,
        "turn_timeout": 9.5,
        "config_home": tmp_path,
        "checkpoints": tmp_path / "points",
        "memory": True,
        "inherit_mcp": False,
        "sleep_after": 60,
        "auto_compact": 0.5,
        "context_limit": 1000,
        "skills": True,
    }
    script = Script("ok")
    async with (await worker(script)).open("codex", cwd=project, session_id="s", metadata={"a": [1]}, **options):
        pass
    session = await (await worker(script)).reopen("s")
    first, second = (replace(each, store=None, metadata=None, tools=()) for each in launches(script))
    assert (second, session.info.agent.id, (await store.get("s")).metadata) == (first, "codex", {"a": [1]})


async def test_changes_to_the_settings_are_stored_and_given_options_win(runtime, project):
    async with runtime.open("claude", cwd=project, session_id="s", permissions="allow_all", max_steps=2) as session:
        await session.configure("effort", "high")
        await session.configure("permissions", "read_only")
        assert (await runtime.store.get("s")).options == {"effort": "high", "permissions": "read_only", "max_steps": 2}
    async with runtime.reopen("s", max_steps=None, metadata={"a": 1}):
        assert (await runtime.store.get("s")).options == {"effort": "high", "permissions": "read_only"}
    async with runtime.reopen("s", agent="codex"):
        record = await runtime.store.get("s")
        assert (record.agent, record.options, record.metadata) == ("codex", {"permissions": "read_only"}, {"a": 1})


async def test_no_secret_is_stored_and_the_loss_of_an_option_is_told(runtime, project):
    provider = t.Provider("http://localhost:1", key="secret-1")
    options = {
        "env": {"KEY": "secret-2"},
        "provider": provider,
        "args": ["--key=secret-3"],
        "mcp_servers": {"x": {"command": "x", "env": {"KEY": "secret-4"}}},
        "fallback": [("codex", {"env": {"KEY": "secret-5"}})],
    }
    async with runtime.open("claude", cwd=project, session_id="s", **options) as session:
        await session.run("hi")
    assert "secret-" not in repr(record := await runtime.store.get("s")) + record.state
    async with runtime.reopen("s", provider=provider, args=None) as session:
        [*_, told] = await read_until(session.events, t.Diagnostic)
    assert (told.code, told.message.split(": ")[1]) == ("options_missing", "env, fallback, mcp_servers")


class OwnPolicy(t.Policy):
    pass


GUARDS = {
    "hooks": {"pre_tool_use": [lambda call: None]},
    "on_request": lambda request: t.Deny(),
    "policy": OwnPolicy(),
    "provider": t.Provider("http://localhost:1"),
    "launcher": t.Launcher.ssh("box"),
    "args": ["--no-tools"],
}
if WINDOWS:  # which has no launchers
    del GUARDS["launcher"]


@pytest.mark.parametrize("name", GUARDS)
async def test_a_guard_that_cannot_be_stored_must_be_given_again(runtime, project, name):
    await (await runtime.open("claude", cwd=project, session_id="s", **{name: GUARDS[name]})).aclose()
    await runtime.store.fork("s", "copy")
    for id in ("s", "copy", "s"):
        with pytest.raises(t.InvalidConfiguration, match=name) as raised:
            await runtime.reopen(id)
        assert raised.value.option == name
        await (await runtime.reopen(id, **{name: GUARDS[name]})).aclose()
    await (await runtime.reopen("s", **{name: None})).aclose()
    await runtime.reopen("s")


def test_each_option_is_either_stored_or_known_not_to_be():
    from teamster.engine import stored_options as kept

    converted = {"policy", "sandbox", "budget", "prices", "fallback", "permissions", "cwd"}
    left_out = {"env", "args", "launcher", "provider", "mcp_servers", "tools", "commands", "hooks"}
    assert SPECS.keys() - {*kept._PLAIN, *kept.SETTINGS, *kept._OF_ONE_OPEN} == converted | left_out


async def test_usage_and_spending_add_up_and_are_never_counted_twice(runtime, project):
    budget = t.Budget(usd=1)
    for _ in range(2):
        async with runtime.open("claude", cwd=project, session_id="s", budget=budget) as session:
            await session.run("hi")
    assert (budget.spent_usd, budget.spent_tokens) == (0.5, 22)
    async with runtime.reopen("s", budget=(fresh := t.Budget(usd=1))) as session:
        await session.run("hi")
    assert fresh.spent_usd == 0.75
    async with runtime.reopen("s") as session:
        await session.run("hi")
        assert (await session.run("hi")).limit == "budget"
    assert session.usage == (await runtime.store.get("s")).usage == {"mock": t.Usage(40, 4, cost_usd=1)}
    assert (await runtime.store.fork("s")).usage == {}


async def test_a_shared_budget_must_be_given_again(runtime, project):
    budget = t.Budget(usd=1)
    sessions = [await runtime.open("claude", cwd=project, session_id=id, budget=budget) for id in "ab"]
    for session in sessions:
        await session.aclose()
    for id in "ab":
        with pytest.raises(t.InvalidConfiguration, match="budget"):
            await runtime.reopen(id)


@pytest.mark.parametrize(("own", "reopened"), [({"env": {"KEY": "its own"}}, "claude"), ({"effort": "low"}, "codex")])
async def test_after_a_fallback_no_agent_gets_the_options_of_another(project, own, reopened):
    scripts = iter([[Fail(429)]])
    async with t.Runtime.with_mock(lambda: next(scripts, "ok"), store=t.InMemoryStore()) as runtime:
        options = {"fallback": [("codex", own)], "env": {"KEY": "the first's"}}
        async with runtime.open("claude", cwd=project, session_id="s", effort="high", **options) as session:
            await session.run("hi")
            assert session.info.agent.id == "codex"
        info = (await runtime.reopen("s", **options)).info
    settings = {each.id: each.value for each in info.details.config_options}
    assert (info.agent.id, settings["effort"]) == (reopened, own.get("effort", "high"))


async def test_grants_hold_after_reopen(runtime, project):
    async with runtime.open("claude", cwd=project, session_id="s", on_request=lambda _: t.Allow(True)) as session:
        await session.run("make")
    async with runtime.reopen("s", on_request=None) as session:
        assert (await session.run("make")).denied == ()
    async with runtime.open("claude", cwd=project, session_id="s") as session:
        assert len((await session.run("make")).denied) == 1


async def test_reopening_reads_the_events_only_once_the_history_is_needed(runtime, project, monkeypatch):
    async with runtime.open("claude", cwd=project, session_id="s") as session:
        for text in ("one", "plan"):
            await session.run(text)
    read, plain = [], runtime.store._records

    async def counting(*arguments):
        read.extend(records := await plain(*arguments))
        return records

    monkeypatch.setattr(runtime.store, "_records", counting)
    async with runtime.reopen("s") as session:
        await session.run("three")
        assert (read, session.plan, session.context.used_tokens) == ([], (t.PlanStep("a"),), 11)
        await session.rollback(2)
        assert [each.text for each in await session.history()] == ["one", "ok"]
    async with runtime.reopen("s", agent="codex") as session:
        await session.run("four")
    assert ("one" in runtime.script.prompts[-1], "three" in runtime.script.prompts[-1]) == (True, False)


async def test_the_title_comes_with_the_first_prompt(runtime, project):
    session = await runtime.open("claude", cwd=project, session_id="s")
    await session.prompt("make  it\nwork")
    await read_until(session.events, t.RequestOpened)
    assert (await runtime.store.get("s")).title == "make it work"
    with pytest.raises(t.SessionBusy):
        await runtime.reopen("s")


async def test_a_store_class_of_the_last_release_refuses_by_name(project):
    store = runpy.run_path(str(RELEASED / "dict_store.py"))["DictStore"]({})
    async with t.Runtime.with_mock({"": [Use(10, 1), "ok"]}, store=store) as runtime:
        for _ in range(2):
            async with runtime.open("claude", cwd=project, session_id="s") as session:
                await session.run("hi")
                await session.sleep()
        assert sum(each.input_tokens for each in session.usage.values()) == 20
        for name, call in (
            ("attach", lambda: runtime.attach("s")),
            ("reopen", lambda: runtime.reopen("s")),
            ("metadata", lambda: runtime.open("claude", cwd=project, metadata={})),
        ):
            with pytest.raises(t.UnsupportedFeature, match=f"DictStore does not support {name}"):
                await call()


async def test_early_reports_of_usage_count_if_the_final_ones_never_come(runtime, project):
    session = await runtime.open("claude", cwd=project, session_id="s")
    await session.prompt("make")
    await read_until(session.events, t.RequestOpened)
    session._dispatcher.emit(Used(t.Usage(7, 1, cost_usd=0.5), provisional=True))
    assert session.usage == {}
    await session.aclose()
    loaded = await runtime.store.load("s")
    [ended] = [each for each in loaded.events if isinstance(each, t.TurnEnded)]
    assert session.usage == loaded.session.usage == {"mock": ended.usage} == {"mock": t.Usage(7, 1, cost_usd=0.5)}
