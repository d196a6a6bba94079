"""Features that meet in one session."""

import anyio
import pytest

import teamster as t
from teamster.testing import CallMcp, Fail, Pause, RunCommand, SayJson, Script, Use
from tests.platforms import needs_launcher, slow_in_wine


async def test_rules_tools_limits_and_the_schema_follow_a_fallback(play):
    calls, used, budget = [], [], t.Budget(tokens=100)
    tools = [t.Tool(name, "", {"type": "object"}, lambda name=name: calls.append(name)) for name in ("note", "erase")]
    work = [Use(3, 2), CallMcp("host", "note"), CallMcp("host", "erase"), RunCommand("rm a")]
    session = await play(
        script := Script([[*work, Fail(429)], [*work, SayJson([1])]]),
        tools=tools,
        policy=t.Policy(deny=["mcp(host/erase)", "execute(rm *)"]),
        permissions="allow_all",
        fallback=["codex"],
        budget=budget,
        max_steps=6,
        hooks={"post_tool_use": [lambda context: used.append(context.tool.name)]},
    )
    result = await session.run("go", output=list[int])
    assert [tool.status for tool in result.tools] == ["completed", "denied", "denied"] * 2
    assert (session.info.agent.id, result.output, calls, budget.spent_tokens) == ("codex", [1], ["note"] * 2, 10)
    await session.aclose()
    assert ("host/note" in script.prompts[1], used) == (True, ["host/note"] * 2)


async def test_a_skill_given_in_mid_turn_waits_and_hooks_see_every_prompt(play, tmp_path, until):
    (tmp_path / ".agents/skills").mkdir(parents=True)
    (tmp_path / ".agents/skills/greet.md").write_text("Greet $ARGUMENTS.")
    heard, pause = [], Pause()

    async def screen(context):
        heard.append(context.text)
        return {"secret": t.Block("no"), "rude": t.Rewrite("polite")}.get(context.text)

    session = await play(script := Script([[pause], "hi"]), skills=True, hooks={"user_prompt_submit": [screen]})
    await session.prompt("go")
    await pause.wait()
    kinds = [(await session.prompt(text)).kind for text in ("/greet Ada", "secret", "rude")]
    await anyio.wait_all_tasks_blocked()
    pause.release()
    await until(session, t.TurnEnded)
    await until(session, t.TurnEnded)
    sent = [entry.value.splitlines()[0] for entry in script.received if entry.kind in ("prompt", "steer")]
    assert (kinds, sent) == (["queued", "steered", "steered"], ["go", "polite", "Greet Ada."])
    assert heard == ["go", "secret", "rude", "/greet Ada"]


@pytest.mark.parametrize("how", ["cancel", "caller", "fallback"])
@slow_in_wine
async def test_a_turn_that_is_cut_short_has_its_checkpoint(how, play, tmp_path):
    pause, file = Pause(), tmp_path / "a"
    file.write_text("before\n")
    script = [[pause, Fail(429)], "done"]
    session = await play(script, checkpoints=True, fallback=["codex"])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(session.run, "go")
        await pause.wait()
        file.write_text("after\n")
        if how == "cancel":
            await session.cancel()
        else:
            (pause.release if how == "fallback" else tasks.cancel_scope.cancel)()
    assert "+after" in await session.diff()
    await session.rollback(files=True)
    assert file.read_text() == "before\n"


@needs_launcher
async def test_a_stored_session_behind_a_launcher_is_handed_off_and_taken_up(anyio_backend):
    store, script = t.InMemoryStore(), Script("hi")
    there = {"cwd": "/srv/project", "session_id": "a", "launcher": t.Launcher(["env"], name="there")}
    async with t.Runtime.with_mock(script, store=store) as runtime:
        async with runtime.open("claude", **there) as session:
            await session.run("walrus")
            await session.handoff("codex")
        async with runtime.open("codex", **there) as session:
            await session.run("narwhal")
        async with runtime.open("codex", **there) as session:
            await session.run("ocelot")
    assert ["walrus" in prompt for prompt in script.prompts] == [True, True, False]
    assert {entry.value.launcher for entry in script.received if entry.kind == "open"} == {there["launcher"]}
    assert [(each.agent, each.host) for each in await store.list()] == [("codex", "launcher:there")]
