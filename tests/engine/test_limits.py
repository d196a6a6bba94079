import json
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

import teamster as t
from teamster.testing import CallMcp, Pause, Retry, RunCommand, Script, Subagent, Truncate, Use
from teamster.testing.mock import mock_profiles
from teamster.testing.mock.adapter import MockAdapter
from teamster.wire.signals import Asked, Used


@pytest.mark.parametrize("limit", [{"tokens": 25}, {"usd": 0.6}])
async def test_a_budget_is_shared_and_then_no_prompt_is_sent(limit, play):
    budget, script = t.Budget(**limit), Script({"": [Use(8, 2, 0.25), RunCommand("ls")]})
    first, second = [await play(script, budget=budget, permissions="allow_all") for _ in range(2)]
    results = [await session.run("go") for session in (first, second, first, second)]
    assert [(each.stop, len(each.tools)) for each in results] == [("completed", 1)] * 2 + [("limit", 0)] * 2
    assert (budget.spent_tokens, budget.spent_usd, budget.exhausted, len(script.prompts)) == (30, 0.75, True, 3)
    assert results[2].usage.total_tokens == 10


async def test_a_running_turn_stops_when_another_session_has_spent_the_budget(play):
    budget, pause = t.Budget(tokens=5), Pause()
    waiting = await play([[pause, RunCommand("ls")]], budget=budget, permissions="allow_all")
    async with waiting.stream("go") as turn:
        await pause.wait()
        await (await play([[Use(5, 5)]], budget=budget)).run("go")
        pause.release()
        async for _ in turn:
            pass
    assert (turn.result.stop, [tool.status for tool in turn.result.tools]) == ("limit", ["cancelled"])


async def test_generate_counts_and_a_spent_budget_raises():
    budget = t.Budget(tokens=15)
    async with t.Runtime.with_mock({"": [Use(5, 5), "hi"]}) as runtime:
        assert await runtime.generate("go", "claude", budget=budget) == "hi"
        with pytest.raises(t.TurnFailed, match="limit"):
            await runtime.generate("go", "claude", budget=budget)


async def test_use_with_no_price_closes_a_budget_in_dollars(play):
    session = await play({"": [Use(5, 5), "hi"]}, budget=t.Budget(usd=1))
    async with session.stream("go") as turn:
        codes = [event.code async for event in turn if isinstance(event, t.Diagnostic)]
    assert (codes, turn.result.stop, (await session.run("go")).stop) == (["budget_unmeasured"], "limit", "limit")


@pytest.mark.parametrize(
    ("reports", "limit", "prices", "refusal"),
    [
        ((), {"tokens": 1}, {}, "does not report"),
        ((), {"usd": 1}, {}, "does not report"),
        (("cost",), {"tokens": 1}, {}, "does not report"),
        (("tokens",), {"usd": 1}, {}, "mock has no known price"),
        (("tokens",), {"usd": 1}, {"mock": t.Price(1, 1)}, None),
    ],
)
async def test_a_budget_that_cannot_be_measured_is_refused(reports, limit, prices, refusal, tmp_path):
    profile = mock_profiles([[Use(2_000_000, 0)]], None)(t.Profile("plain", "Plain", ""))
    async with t.Runtime(profiles=[replace(profile, reports=frozenset(reports))]) as runtime:
        opening = runtime.open(t.Agent("plain", Path("mock")), cwd=tmp_path, budget=t.Budget(**limit), prices=prices)
        if refusal:
            with pytest.raises(t.UnsupportedFeature, match=refusal):
                await opening
        else:
            result = await (await opening).run("go")
            assert (result.stop, result.usage.cost_usd) == ("limit", 2)


@pytest.mark.parametrize("limit", [{}, {"usd": 0}, {"usd": float("nan")}, {"tokens": 1.5}, {"tokens": True}])
def test_a_bad_budget_is_refused(limit):
    with pytest.raises(t.InvalidConfiguration):
        t.Budget(**limit)


@pytest.mark.parametrize("third", [RunCommand("c"), CallMcp("host", "fails"), Subagent("help", [RunCommand("c")])])
async def test_max_steps_bounds_each_turn_and_the_step_too_many_does_not_run(third, play):
    two = [RunCommand("a"), RunCommand("b")]
    tools = [t.Tool("fails", "", {"type": "object"}, lambda: 1 / 0)]
    session = await play([[*two, third, "never"], two], max_steps=2, permissions="allow_all", tools=tools)
    result = await session.run("go")
    assert (result.stop, result.text) == ("limit", "")
    assert [tool.status for tool in result.tools] == ["completed", "completed", "cancelled"]
    assert (await session.run("go")).stop == "completed"


async def test_steps_add_up_over_a_turns_messages(play):
    hooks = {"stop": [lambda _: t.Block("more")]}
    session = await play(script := Script({"": RunCommand("a")}), max_steps=2, permissions="allow_all", hooks=hooks)
    assert ((await session.run("go")).stop, len(script.prompts)) == ("limit", 3)


@pytest.mark.parametrize(
    ("steps", "options", "limit"),
    [
        ([Use(5, 5), Pause()], lambda: {"budget": t.Budget(tokens=1)}, "budget"),
        ([RunCommand("a"), RunCommand("b")], lambda: {"max_steps": 1}, "steps"),
        (["more"], lambda: {"hooks": {"stop": [lambda _: t.Block("go on")]}}, "steps"),
        ([Pause()], lambda: {"turn_timeout": 0.01}, "time"),
        (["Cut", Truncate(), "never"], dict, "output"),
        (["Whole"], dict, None),
    ],
)
async def test_a_turn_says_which_limit_ended_it(steps, options, limit, play):
    session = await play({"": steps}, permissions="allow_all", **options())
    async with session.stream("go") as turn:
        [ended] = [event async for event in turn if isinstance(event, t.TurnEnded)]
    assert (ended.stop, ended.limit) == ("limit" if limit else "completed", limit)
    assert json.loads(turn.result.to_json())["limit"] == t.Event.from_json(ended.to_json()).limit == limit


async def test_an_agent_that_reports_only_at_a_turns_end_is_warned_of(play, monkeypatch, until):
    monkeypatch.setattr(MockAdapter, "reports_each_call", False)
    session = await play("Hi.", budget=t.Budget(tokens=5))
    assert (await until(session, t.Diagnostic))[-1].code == "budget_per_turn"


async def test_provisional_usage_stops_a_turn_and_gives_way_to_the_agents_own_figures(play):
    budget, pause = t.Budget(usd=1), Pause()
    session = await play([pause], budget=budget, prices={"mock": t.Price(1e5, 0)})
    async with session.stream("go") as turn:
        await pause.wait()
        emit = session._dispatcher.emit
        emit(Used(t.Usage(6, 0), provisional=True), Used(t.Usage(6, 0), provisional=True))
        assert (budget.spent_tokens, budget.spent_usd) == (12, pytest.approx(1.2))
        emit(Used(t.Usage(12, 1, cost_usd=1.5)))
        async for _ in turn:
            pass
    assert (budget.spent_tokens, budget.spent_usd) == (13, pytest.approx(1.5))
    assert (turn.result.limit, turn.result.usage, session.usage["mock"]) == (
        "budget",
        *[t.Usage(12, 1, cost_usd=1.5)] * 2,
    )


async def test_retries_of_an_empty_account_are_stopped(play):
    session = await play([[Retry(429, "insufficient_quota"), Pause()]])
    with pytest.raises(t.RateLimited, match="insufficient_quota"):
        await session.run("go")


def launches(script):
    return sum(each.kind == "open" for each in script.received)


async def test_a_turn_that_spends_the_budget_takes_its_background_subagent_with_it(play):
    budget = t.Budget(tokens=5)
    script = Script({"go": [Subagent("help", [Pause()], background=True), Use(5, 5), Pause()], "again": "Hi."})
    session = await play(script, budget=budget)
    async with session.stream("go") as turn:
        codes = [event.code async for event in turn if isinstance(event, t.Diagnostic)]
    assert (codes, turn.result.limit, turn.result.tools[0].status) == (["budget_restart"], "budget", "cancelled")
    await session.clear()  # raises unless the session is idle
    assert ((await session.run("again")).limit, launches(script)) == ("budget", 3)
    budget.tokens = 100
    assert (await session.run("again")).text == "Hi."


@pytest.mark.parametrize("spender", ["subagent", "another session"])
async def test_a_background_subagent_is_ended_between_turns(spender, play, until):
    budget, pause = t.Budget(tokens=5), Pause()
    steps = [pause, *([Use(5, 5)] if spender == "subagent" else []), "Working.", RunCommand("ls"), Pause()]
    script = Script({"go": [Subagent("help", steps, background=True)], "again": "Hi."})
    session = await play(script, budget=budget, permissions="allow_all")
    token, _ = session.info.resume_token, session.events
    assert (await session.run("go")).stop == "completed"
    if spender == "another session":
        await (await play([[Use(5, 5)]], budget=budget)).run("go")
    pause.release()
    assert (await until(session, t.Diagnostic))[-1].code == "budget_restart"
    budget.tokens = 100
    assert (await session.run("again")).text == "Hi."
    tools = [event.tool for event in await until(session, t.TurnEnded) if isinstance(event, t.ToolUpdated)]
    assert [tool.status for tool in tools if tool.kind == "subagent"] == ["cancelled"]
    assert (launches(script), session.info.resume_token) == (2, token)


async def test_unseen_work_is_known_by_its_usage_and_waits_until_one_restart_has_ended_it(play, monkeypatch):
    session = await play(script := Script({"": "Hi."}), budget=t.Budget(tokens=5), permissions="allow_all")
    answers, emit, used = [], session._dispatcher.emit, Used(t.Usage(5, 5))
    monkeypatch.setattr(MockAdapter, "answer", lambda _, id, answer: answers.append(answer.kind))
    for id in "ab":
        emit(used, Asked(t.PermissionRequest(id, t.ToolCall(id, t.ToolKind.EXECUTE, command="ls"))))
    for _ in range(2):
        await anyio.wait_all_tasks_blocked()
        assert ((await session.run("go")).limit, launches(script)) == ("budget", 2)
        emit(used, used)
    assert answers == ["allow"]


async def test_a_waiting_call_is_withdrawn_if_no_restart_comes(play, monkeypatch):
    budget = t.Budget(tokens=5)
    session = await play(script := Script({"": "Hi."}), budget=budget, permissions="allow_all")
    answers, used = [], Used(t.Usage(5, 5))
    monkeypatch.setattr(MockAdapter, "answer", lambda _, id, answer: answers.append((id, answer.kind)))
    asked = [Asked(t.PermissionRequest(id, t.ToolCall(id, t.ToolKind.EXECUTE, command="ls"))) for id in "ab"]
    session._dispatcher.emit(used, used, asked[0], asked[0])
    assert answers == []
    budget.tokens = 100
    await anyio.wait_all_tasks_blocked()
    session._dispatcher.emit(asked[1])
    assert (answers, launches(script)) == ([("a", "withdraw"), ("b", "allow")], 1)


@pytest.mark.parametrize("prompts", [["go spend"], ["go", "spend"]], ids=["its own turn", "a later turn"])
async def test_a_background_subagent_gets_no_answer_while_a_turn_stops(prompts, play, monkeypatch):
    subagent, spend = Subagent("help", [Pause()], background=True), [Use(5, 5), Pause()]
    script = Script({"go spend": [subagent, *spend], "go": [subagent], "spend": spend})
    session = await play(script, budget=t.Budget(tokens=5), permissions="allow_all")
    answers, interrupt, work = [], MockAdapter.interrupt, session._dispatcher.rules.work

    def ask_and_stop(adapter):
        (parent,) = (id for id, call in work._calls.items() if call.tool.kind == "subagent")
        for id, inside in (("inner", parent), ("outer", None)):
            call = t.ToolCall(id, t.ToolKind.EXECUTE, command="ls")
            session._dispatcher.emit(Asked(t.PermissionRequest(id, call), inside))
        interrupt(adapter)

    monkeypatch.setattr(MockAdapter, "answer", lambda _, id, answer: answers.append((id, answer.kind)))
    monkeypatch.setattr(MockAdapter, "interrupt", ask_and_stop)
    results = [await session.run(prompt) for prompt in prompts]
    assert (results[-1].limit, answers, launches(script)) == ("budget", [("outer", "withdraw")], 2)


async def test_a_spent_budget_leaves_a_background_command_running(play):
    script = Script([[RunCommand("serve", background=True), Use(5, 5), Pause()]])
    result = await (await play(script, budget=t.Budget(tokens=5), permissions="allow_all")).run("go")
    await anyio.wait_all_tasks_blocked()
    assert (result.limit, result.tools[0].status, launches(script)) == ("budget", "background", 1)


async def test_provisional_usage_stays_charged_once_its_agent_is_gone(play):
    budget = t.Budget(tokens=100)
    session = await play({"": [Use(1, 1)]}, budget=budget)
    session._dispatcher.emit(Used(t.Usage(6, 0), provisional=True))
    await session.clear()
    await session.run("go")
    assert budget.spent_tokens == 8
