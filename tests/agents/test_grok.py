import sys
from pathlib import Path

import anyio
import pytest

from teamster import Allow, Budget, Deny, Diagnostic, McpStdio, Price, tool
from teamster.testing import CallMcp, CallTool, Pause, RunCommand, Subagent, Use, WriteFile
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.stage import until
from teamster_adapters.acp.grok import adapter as grok

pytestmark = pytest.mark.agents("grok")

ALLOWING = '\n[ui]\npermission_mode = "always-approve"\n\n[permission]\nallow = ["Bash", "Edit"]\n'


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}"


def refusing(asked):
    def refuse(request):
        tool = request.tool
        if tool.kind == "subagent":
            return Allow()
        asked.append(tool.command or (Path(tool.paths[0]).name if tool.paths else tool.name))
        return Deny("Not today.")

    return refuse


async def test_instructions_stay_in_the_system_prompt_across_models_and_resumes(agent, runtime, scripted):
    model = scripted({"weather": [CallMcp("host", "weather", {"city": "Oslo"}), "Done."], "": "Noted."})
    options = model.options(agent) | {"tools": [weather], "permissions": "allow_all"}

    async def given(session):
        assert (await session.run("weather")).tools[-1].output == "Sleet in Oslo"
        request = [each for each in model.requests if not each.side][-1]
        assert (request.model, len(request.system) > 5000) == ("m2", True)  # Grok's own prompt is still there
        assert all(request.text.count(word) == request.system.count(word) for word in ("walrus", "heron"))
        return request.system.count("walrus"), request.system.count("heron")

    async with runtime.open(agent, **options, instructions="Mind the walrus.") as session:
        await session.run("hello")
        await session.configure("model", "m2")
        assert await given(session) == (1, 0)
        await session.rollback()
        await session.sleep()
        assert await given(session) == (1, 0)
    async with runtime.open(
        agent, **options, instructions="Mind the heron.", resume=session.info.resume_token
    ) as again:
        assert await given(again) == (0, 1)


async def test_it_asks_whatever_the_users_settings_allow_also_after_a_resume_and_a_fork(
    agent, runtime, scripted, tmp_path
):
    model, asked = scripted({"act": [RunCommand("touch ran"), WriteFile("a", "x"), "Done."]}), []
    options = model.options(agent, cwd=tmp_path) | {"on_request": refusing(asked)}
    with Path(options["env"]["HOME"], ".grok", "config.toml").open("a") as settings:
        settings.write(ALLOWING)
    async with runtime.open(agent, **options, model="m2", instructions="Mind the walrus.") as session:
        assert (await session.run("act")).text == "Done."
    assert (model.requests[-1].model, model.requests[-1].text.count("Mind the walrus.")) == ("m2", 1)
    for reopening in ("resume", "fork_from"):
        reopened = {reopening: session.info.resume_token, "system_prompt": "A lighthouse.", "model": "m"}
        async with runtime.open(agent, **options, **reopened) as again:
            await again.run("act again")
        assert (model.requests[-1].system, ("assistant", "Done.") in model.requests[-1].messages) == (
            "A lighthouse.",
            True,
        )
    assert (asked, list(tmp_path.iterdir())) == (["touch ran", "a"] * 3, [])
    assert "Not today." in model.requests[-1].text


async def test_a_subagent_and_a_monitor_ask_before_a_command(agent, runtime, scripted, tmp_path):
    chore = Subagent("Do the chore.", [RunCommand("touch by-subagent"), "No."])
    monitor = CallTool("monitor", {"command": "touch by-monitor", "description": "A watch"})
    model, asked = scripted({"delegate": [chore, monitor, "Back."]}), []
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), on_request=refusing(asked)) as session:
        await session.run("delegate")
    assert (asked, list(tmp_path.iterdir())) == (["touch by-subagent", "touch by-monitor"], [])


async def test_no_edit_slips_through_in_plan_mode(agent, runtime, scripted, tmp_path):
    chore = Subagent("Do the chore.", [WriteFile("by-subagent", "x"), "No."])
    model = scripted({"act": [WriteFile("a", "x"), WriteFile("plan.md", "x"), chore, "Done."]})
    options = model.options(agent, cwd=tmp_path) | {"config": {"mode": "plan"}, "on_request": refusing([])}
    with Path(options["env"]["HOME"], ".grok", "config.toml").open("a") as settings:
        settings.write(ALLOWING)
    async with runtime.open(agent, **options) as session:
        assert (await session.run("act")).text == "Done."
    assert list(tmp_path.iterdir()) == []


async def test_a_call_to_a_server_that_starts_slowly_asks_once_under_its_own_name(agent, runtime, scripted):
    options, asked = scripted([[CallMcp("local", "echo", {"text": "hi"}), "Done."]]).options(agent), []
    options["mcp_servers"] = {
        "local": McpStdio("sh", ["-c", 'sleep 2; exec "$@"', "sh", sys.executable, "-I", mcp_server.__file__])
    }
    async with runtime.open(agent, **options, on_request=lambda each: asked.append(each.tool) or Allow()) as session:
        result = await session.run("call it")
    assert [(tool.name, tool.input) for tool in (*asked, *result.tools)] == [("local/echo", {"text": "hi"})] * 2
    assert result.tools[0].status == "completed"


async def test_a_request_that_nobody_answers_is_refused(agent, runtime, scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(grok, "ANSWER_SECONDS", 0.2)
    options = scripted([[RunCommand("touch ran"), "Done."]]).options(agent, cwd=tmp_path)
    async with runtime.open(agent, **options, on_request="manual") as session, session.stream("act") as turn:
        codes = [event.code async for event in turn if isinstance(event, Diagnostic)]
    assert (codes, turn.result.text, list(tmp_path.iterdir())) == (["request_expired"], "Done.", [])


@pytest.mark.parametrize("delay", [0.001, 0.003, 0.006])
async def test_a_steer_that_crosses_the_turns_end_is_answered_within_a_turn(agent, runtime, scripted, tmp_path, delay):
    model = scripted({"talk": ["Nearly ", Pause(), "done."], "": "Noted."})
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path)) as session:
        await session.prompt("talk")
        await model.script.pause().wait()
        model.script.pause().release()
        await anyio.sleep(delay)
        await session.prompt("use green")
        await until(lambda: session.status == "idle", "the session to be idle")
        said = [event for event in session.events.take_ready() if event.type == "text_delta" and event.turn_id]
    assert "".join(event.text for event in said) == "Nearly done.Noted."


async def test_a_budget_in_dollars_stops_a_subagents_calls(agent, runtime, scripted):
    work = [step for _ in range(12) for step in (Use(42_000, 0), RunCommand("echo hi"))]
    model, budget = scripted([[Use(0, 0), Subagent("a chore", [*work, "Did it."]), "Done."]]), Budget(usd=1)
    options = model.options(agent) | {"permissions": "allow_all", "budget": budget, "prices": {"m": Price(10, 10)}}
    async with runtime.open(agent, **options) as session:
        result = await session.run("delegate")
    assert (result.stop, result.limit) == ("limit", "budget")
    assert round(budget.spent_usd, 2) in (1.26, 1.68)  # the call that spends it, and at most one under way
