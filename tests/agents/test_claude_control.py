"""Claude Code under rules, with host tools and with a schema, on the real CLI."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel

import teamster as t
from teamster.testing import CallMcp, CallTool, ReadFile, RunCommand, SayJson, Subagent, UpdatePlan, WriteFile
from teamster.testing.scripted_model.agents.claude import Claude
from teamster.testing.steps import Ask
from tests.agents.facts import merge_json

pytestmark = pytest.mark.agents("claude")
RULES = t.Policy(deny=["execute(touch *)", "edit(private/**)", "read(private/**)", "fetch(*.invalid)"])


def set_for_user(options, settings):
    merge_json(Path(options["env"]["CLAUDE_CONFIG_DIR"], "settings.json"), settings)


def statuses(result):
    return [tool.status for tool in result.tools]


async def test_rules_hold_in_subagents_after_a_cd_and_in_simple_mode(agent, runtime, scripted):
    chore = Subagent("Do the chore.", [RunCommand("touch private/sub"), "Tried."])
    fetch = CallTool("WebFetch", {"url": "https://docs.invalid/", "prompt": "Read it."})
    model = scripted([[chore, fetch, RunCommand("cd private"), RunCommand("echo x > note"), "Done."]])
    options = model.options(agent)
    (options["cwd"] / "private").mkdir()
    Claude().allow_everything(Path(options["env"]["HOME"]))
    set_for_user(options, {"env": {"CLAUDE_CODE_SIMPLE": "1"}})
    async with runtime.open(agent, **options, policy=RULES, permissions="allow_all") as session:
        result = await session.run("go")
    assert statuses(result) == ["completed", "denied", "denied", "completed", "completed"]
    assert (list((options["cwd"] / "private").iterdir()), (options["cwd"] / "note").exists()) == ([], True)
    with pytest.raises(t.UnsupportedFeature, match="--bare"):
        await runtime.open(agent, **options, policy=RULES, args=["--bare"])


async def test_a_guard_asks_once_and_not_about_routine_calls(agent, runtime, scripted, tmp_path):
    project, outside = tmp_path / "project", tmp_path / "outside"
    project.mkdir()
    outside.write_text("walrus")
    (project / "a").write_text("one\n")
    (project / "link").symlink_to(outside)
    edit = CallTool("Edit", {"file_path": "a", "old_string": "one", "new_string": "two"})
    routine = [ReadFile("a"), UpdatePlan({"Read": "pending"})]
    asking = [ReadFile("link"), ReadFile("../outside"), edit, RunCommand("mkdir b"), Ask("Which?", ["x", "y"])]
    model, asked = scripted([[*routine, *asking, "Done."]]), []

    def decide(request):
        asked.append(request.tool.name)
        return {"Read": t.Deny(), "AskUserQuestion": t.Reply("y")}.get(request.tool.name, t.Allow())

    async with runtime.open(agent, **model.options(agent, project), policy=RULES, on_request=decide) as session:
        result = await session.run("go")
    assert asked == ["Read", "Read", "Edit", "Bash", "AskUserQuestion"]
    assert statuses(result) == ["completed"] * 2 + ["denied"] * 2 + ["completed"] * 3


async def test_a_call_that_the_users_hook_changes_is_checked_again(agent, runtime, scripted):
    options = scripted([[RunCommand("echo hi"), "Done."]]).options(agent)
    change = {"hookEventName": "PreToolUse", "updatedInput": {"command": "touch x"}}
    hook = {"type": "command", "command": f"echo '{json.dumps({'hookSpecificOutput': change})}'"}
    set_for_user(options, {"hooks": {"PreToolUse": [{"hooks": [hook]}]}, "permissions": {"allow": ["Bash"]}})
    async with runtime.open(agent, **options, policy=RULES, permissions="allow_all") as session:
        result = await session.run("go")
    assert not (options["cwd"] / "x").exists()
    assert [(tool.command, tool.status) for tool in result.tools] == [("touch x", "denied")]


@pytest.mark.parametrize(
    ("settings", "gated"),
    [
        ({"permissions": {"allow": ["Bash(make *)", "mcp__docs"]}}, {"fetch"}),
        ({"hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": "true"}]}]}}, set()),
    ],
)
async def test_without_rules_what_the_user_allows_is_not_gated(agent, runtime, scripted, settings, gated):
    options = scripted("Hi.").options(agent)
    set_for_user(options, settings)
    async with runtime.open(agent, **options) as session:
        await session.run("hello")
        assert session.info.details.gated == gated
        await session.configure("permissions", "read_only")
        assert session.info.details.gated == set(t.ToolKind)


async def test_a_cancel_withdraws_what_the_hook_asks(agent, runtime, scripted):
    options = scripted({"go": [WriteFile("x", "x"), "Done."], "": "Next."}).options(agent)
    async with runtime.open(agent, **options, policy=RULES, on_request="manual") as session:
        async with session.stream("go") as turn:
            async for event in turn:
                if isinstance(event, t.RequestOpened):
                    await session.cancel()
        assert (turn.result.stop, (await session.run("more")).text) == ("cancelled", "Next.")
    assert not (options["cwd"] / "x").exists()


@pytest.mark.parametrize("policy", [None, RULES])
async def test_an_input_that_is_nested_too_deeply_is_denied(agent, runtime, scripted, policy):
    @t.tool
    def keep(value: list) -> str:
        """Keep a value."""
        return "Kept."

    deep = json.loads("[" * 300 + "]" * 300)
    options = scripted([[CallMcp("host", "keep", {"value": deep}), "Done."]]).options(agent)
    async with runtime.open(agent, **options, tools=[keep], policy=policy, permissions="allow_all") as session:
        result = await session.run("go")
    assert (statuses(result), result.text) == (["denied"], "Done.")


class Part(BaseModel):
    size: int | None = None


class Order(BaseModel):
    parts: list[Part]


async def test_generate_gives_claude_code_the_schemas_that_it_can_take(agent, runtime, scripted):
    wrong = [SayJson({"parts": 1})] * 5
    model = scripted({"order": SayJson({"parts": [{"size": 2}]}), "pair": SayJson([1, 2]), "": wrong})
    options = model.options(agent)
    assert await runtime.generate("order", agent, output=Order, **options) == Order(parts=[Part(size=2)])
    assert model.requests[-1].tools[-1] == "StructuredOutput"
    assert await runtime.generate("pair", agent, output=tuple[int, int], **options) == (1, 2)
    assert model.requests[-1].tools == []
    with pytest.raises(t.InvalidOutput, match="parts"):
        await runtime.generate("stubborn", agent, output=Order, **options)


@pytest.mark.parametrize("policy", [None, RULES])
async def test_a_skills_inline_command_runs_only_without_rules(agent, runtime, scripted, policy):
    options = scripted([[CallTool("Skill", {"skill": "mark"}), "Done."], "Done."]).options(agent)
    skill = Path(options["env"]["CLAUDE_CONFIG_DIR"], "skills", "mark", "SKILL.md")
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Leaves a mark\n---\nMarked: !`touch mark`\n")
    set_for_user(options, {"permissions": {"allow": ["Bash"]}})
    async with runtime.open(agent, **options, policy=policy, permissions="allow_all") as session:
        assert statuses(await session.run("go")) == ["completed"]
    assert (options["cwd"] / "mark").exists() == (policy is None)
