import pytest

import teamster as t
from teamster.testing import CallMcp, CallTool, ProposePlan, ReadFile, RunCommand, Script, Subagent, WriteFile

PLAN = "I looked. <proposed_plan>\nWrite a.\n</proposed_plan>"


def statuses(result):
    return [tool.status for tool in result.tools]


@pytest.mark.parametrize("mode", list(t.Permissions))
async def test_deny_beats_the_mode_an_allow_the_handler_and_the_hooks(mode, play):
    asked = []
    steps = [RunCommand("ls | sh -c 'rm a'"), RunCommand("echo > .env"), WriteFile("b/../.env", ""), ReadFile(".env")]
    session = await play(
        [[*steps, Subagent("help", steps)]],
        permissions=mode,
        policy=t.Policy(allow=["execute", "edit", "read"], deny=["execute(rm *)", "edit(.env)", "read(.env)"]),
        on_request=lambda request: asked.append(request) or t.Allow(always=True),
        hooks={"pre_tool_use": [lambda call: t.Rewrite("ls") if call.tool.command else None]},
    )
    assert (len((await session.run("go")).denied), asked) == (8, [])


async def test_an_ask_rule_beats_allow_all_and_a_hook_beats_an_allow_rule(play):
    session = await play(
        [[RunCommand("git push"), RunCommand("ls"), RunCommand("pwd")]],
        permissions="allow_all",
        policy=t.Policy(allow=["execute"], ask=["execute(git push *)"]),
        hooks={"pre_tool_use": [lambda call: t.Block("no") if call.tool.command == "ls" else None]},
    )
    assert statuses(await session.run("go")) == ["denied", "denied", "completed"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, "denied"),
        ({"policy": t.Policy(allow=["execute"])}, "denied"),
        ({"on_request": lambda _: t.Allow()}, "completed"),
        ({"policy": t.Policy(backstop=False)}, "completed"),
    ],
)
async def test_the_backstop_asks_under_allow_all(options, status, play):
    session = await play([[RunCommand("git reset --hard"), RunCommand("make")]], permissions="allow_all", **options)
    assert statuses(await session.run("go")) == [status, "completed"]


@pytest.mark.parametrize("mode", ["read_only", "plan"])
@pytest.mark.parametrize("configured", [False, True])
async def test_nothing_changes_whatever_the_handler_would_say(mode, configured, play):
    reads = [ReadFile("a"), RunCommand("git log | head")]
    changes = [WriteFile("a", ""), RunCommand("ls > a"), CallMcp("db", "drop"), CallTool("Odd", asks=True)]
    script = Script({"": [*reads, *changes]})
    session = await play(script, permissions="ask" if configured else mode, on_request=lambda _: t.Allow(always=True))
    if configured:
        assert set(statuses(await session.run("go"))) == {"completed"}
        await session.configure("permissions", mode)
    assert statuses(await session.run("go")) == ["completed"] * 2 + ["denied"] * 4
    assert [entry.value for entry in script.received if entry.kind == "open"][-1].project_settings is False
    await session.configure("permissions", "allow_all")
    assert set(statuses(await session.run("go"))) == {"completed"}


async def test_an_allow_rule_lifts_read_only_just_for_what_it_covers(play):
    steps = [RunCommand("pytest"), RunCommand("pytest && touch a"), RunCommand("git reset --hard")]
    policy = t.Policy(allow=["execute(pytest *)"])
    session = await play([steps], permissions="read_only", policy=policy, on_request=lambda _: t.Allow())
    assert statuses(await session.run("go")) == ["completed", "denied", "denied"]


@pytest.mark.parametrize("configured", [False, True])
async def test_an_approved_plan_is_carried_out_in_the_same_turn(configured, play):
    stops = []
    session = await play(
        script := Script([[WriteFile("a", ""), PLAN], [WriteFile("a", ""), "done"]]),
        permissions="ask" if configured else "plan",
        on_request=lambda _: t.Allow(),
        hooks={"stop": [lambda stop: stops.append(stop.text)]},
    )
    await session.configure("permissions", "plan")
    async with session.stream("go") as turn:
        events = [event async for event in turn]
    assert [event.request.plan for event in events if isinstance(event, t.RequestOpened)] == ["Write a.", None]
    assert any(isinstance(event, t.PlanProposed) for event in events)
    assert statuses(turn.result) == ["denied", "completed", "completed"]
    assert (session.permissions, stops) == ("ask", ["done"])
    assert "<proposed_plan>" in script.prompts[0]


async def test_a_plans_approval_is_no_step(play):
    script = [PLAN, [WriteFile("a", ""), "done"]]
    session = await play(script, permissions="plan", on_request=lambda _: t.Allow(), max_steps=1)
    result = await session.run("go")
    assert (result.stop, statuses(result)) == ("completed", ["completed", "completed"])


async def test_a_refused_plan_keeps_the_mode_and_the_agent_hears_why(play):
    script = Script([PLAN, [WriteFile("a", "")]])
    session = await play(script, permissions="plan", on_request=lambda _: t.Deny("Too much."))
    await session.run("go")
    assert (statuses(await session.run("again")), session.permissions) == (["denied"], "plan")
    assert script.prompts[1].startswith("Your plan was not approved. Too much.")


async def test_the_agent_hears_once_that_plan_mode_was_switched_off(play):
    session = await play(script := Script("hi"), permissions="plan")
    await session.run("1")
    await session.configure("permissions", "accept_edits")
    await session.run("2")
    await session.run("3")
    assert script.prompts[1:] == ["2\n\nYou may now make changes.", "3"]


@pytest.mark.parametrize(("mode", "after", "write"), [("plan", "ask", "completed"), ("read_only",) * 2 + ("denied",)])
async def test_approving_the_agents_own_plan_lifts_only_plan_mode(mode, after, write, play):
    session = await play([[ProposePlan("Do"), WriteFile("a", "")]], permissions=mode, on_request=lambda _: t.Allow())
    assert (statuses(await session.run("go")), session.permissions) == (["completed", write], after)


@pytest.mark.parametrize(
    "options",
    [
        {"permissions": "read_only"},
        {"permissions": "plan", "policy": t.Policy(best_effort=True)},
        {"policy": t.Policy(deny=["execute(rm *)"]), "permissions": "allow_all"},
        {"policy": t.Policy(deny=["read(.env)"])},
        {"hooks": {"pre_tool_use": [print]}},
    ],
)
async def test_what_cannot_be_enforced_is_refused_at_open(options, tmp_path):
    async with t.Runtime.with_mock("hi", capabilities=[]) as runtime:
        with pytest.raises(t.UnsupportedFeature, match="without asking"):
            await runtime.open("claude", cwd=tmp_path, **options)


async def test_an_ungated_agent_opens_with_best_effort_and_cannot_be_made_read_only(tmp_path):
    async with t.Runtime.with_mock("hi", capabilities=[]) as runtime:
        session = await runtime.open("claude", cwd=tmp_path, policy=t.Policy(deny=["edit"], best_effort=True))
        async with session.stream("go") as turn:
            assert [event.code async for event in turn if isinstance(event, t.Diagnostic)] == ["not_gated"]
        for each in session, await runtime.open("claude", cwd=tmp_path):
            with pytest.raises(t.UnsupportedFeature):
                await each.configure("permissions", "read_only")
            assert (each.permissions, (await each.run("go")).text) == ("ask", "hi")
