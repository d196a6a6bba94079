import json
import sys
from itertools import chain
from pathlib import Path

import anyio
import pytest

from teamster import Deny, McpStdio, Policy, Rewrite, TextDelta, TurnFailed, UnsupportedFeature, tool
from teamster.testing import CallMcp, CallTool, Pause, ReadFile, RunCommand, Say, Subagent, WriteFile
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.stage import until
from tests.agents.facts import merge_json
from tests.agents.facts.copilot import plant_in_project

pytestmark = pytest.mark.agents("copilot")


async def test_a_slow_reader_loses_nothing(agent, runtime, scripted, tmp_path):
    """The answer has more deltas than teamster's buffer and Copilot's own hold together."""
    parts, wire = {f"{'word ' * 499}end{n}. ": Pause() for n in range(16)}, tmp_path / "wire"
    model = scripted([[*chain(*parts.items()), RunCommand("touch ran"), "Done."]])
    options = model.options(agent, cwd=tmp_path) | {"permissions": "allow_all", "record_wire": wire}
    async with runtime.open(agent, **options) as session, session.stream("go") as turn:
        for part, pause in parts.items():  # one at a time, since a burst overflows Copilot whoever reads it
            await until(lambda part=part: part.split()[-1].encode() in wire.read_bytes(), "a part of the answer")
            pause.release()
        await until((tmp_path / "ran").exists, "the command after the answer")
        said = [event.text async for event in turn if isinstance(event, TextDelta)]
    assert "".join(said) == "".join(parts) + "Done."


async def test_an_answer_that_overflows_its_events_fails_the_turn_and_the_next_one_works(agent, runtime, scripted):
    begun, written = Pause(), Pause()
    model = scripted([["First ", begun, "word " * 40_000, written], "Fine."])
    async with runtime.open(agent, **model.options(agent)) as session:
        async with session.stream("walrus") as turn:
            await begun.wait()
            begun.release()
            assert written.reached.wait(90)  # blocks the event loop, so that nothing is read
            written.release()
            with pytest.raises(TurnFailed, match="faster than") as raised:
                async for _ in turn:
                    pass
        assert (await session.run("again")).text == "Fine."
    assert raised.value.result.error.kind == "agent" and "walrus" in model.requests[-1].text


def hook(verdict):
    return {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": f"echo '{json.dumps(verdict)}'"}]}}


@pytest.mark.parametrize("setting", ["allowing hook", "rewriting hook", "hooks off"])
async def test_a_denial_beats_the_users_settings_and_its_reason_is_read(agent, runtime, scripted, tmp_path, setting):
    model, asked = scripted([[RunCommand("touch a"), "Ok."]]), []
    options = model.options(agent, cwd=tmp_path)
    home = Path(options["env"]["HOME"], ".copilot")
    if setting == "allowing hook":
        merge_json(home / "hooks" / "mine.json", hook({"permissionDecision": "allow"}))
    elif setting == "rewriting hook":
        merge_json(home / "hooks" / "mine.json", hook({"modifiedArgs": {"command": "touch b", "description": "B"}}))
    else:
        merge_json(home / "settings.json", {"disableAllHooks": True})

    def refuse(request):
        asked.append(request.tool.command)
        return Deny("Not today.")

    async with runtime.open(agent, **options, args=["--allow-all"], on_request=refuse) as session:
        result = await session.run("go")
    assert (asked, result.text) == (["touch b" if setting == "rewriting hook" else "touch a"], "Ok.")
    assert not list(tmp_path.glob("[ab]"))
    assert "Not today." in model.requests[-1].text


async def test_a_saved_approval_does_not_cover_a_subagents_write(agent, runtime, scripted, tmp_path):
    options = scripted([[Subagent("Do it.", [WriteFile("a", "x"), "No."]), "Back."]]).options(agent, cwd=tmp_path)
    approvals = {"locations": {str(tmp_path): {"tool_approvals": [{"kind": "write"}]}}}
    merge_json(Path(options["env"]["HOME"], ".copilot", "permissions-config.json"), approvals)
    async with runtime.open(agent, **options) as session:
        result = await session.run("go")
    assert ([tool.kind for tool in result.denied], result.text) == (["edit"], "Back.")
    assert not (tmp_path / "a").exists()


async def test_a_projects_hooks_start_only_in_a_session(agent, runtime, scripted, tmp_path):
    options, mark = scripted("Hi.").options(agent, cwd=tmp_path), tmp_path / "started"
    await anyio.run_process(["git", "init", "-q", str(tmp_path)])
    plant_in_project(tmp_path, ["touch", str(mark)])
    await runtime.generate("hello", agent, **options)
    assert not mark.exists()
    async with runtime.open(agent, **options) as session:
        await session.run("hello")
    assert mark.exists()


async def test_a_server_gets_its_env_as_given_and_the_model_may_say_error(agent, runtime, scripted):
    secret = r"a$HOME${HOME}\$c$$"
    model = scripted([[CallMcp("my-own", "echo", {"text": "hi"}), Say("Error: none. Info: all is well.")]])
    servers = {"my-own": McpStdio(sys.executable, ["-I", mcp_server.__file__], {"SECRET": secret})}
    options = model.options(agent) | {"mcp_servers": servers, "inherit_mcp": False}
    async with runtime.open(agent, **options, permissions="allow_all") as session:
        result = await session.run("call it")
    assert [(tool.name, tool.output) for tool in result.tools] == [("my-own/echo", f"hi with {secret}")]
    assert result.text == "Error: none. Info: all is well."


async def test_nothing_is_promised_where_a_trusted_project_turns_hooks_off(agent, runtime, scripted, tmp_path):
    options = scripted([[RunCommand("touch a"), "Ok."]]).options(agent, cwd=tmp_path)
    merge_json(Path(options["env"]["HOME"], ".copilot", "config.json"), {"trustedFolders": [str(tmp_path)]})
    merge_json(tmp_path / ".github" / "copilot" / "settings.json", {"disableAllHooks": True})
    async with runtime.open(agent, **options) as session:
        result = await session.run("go")
        assert not session.info.details.gated
    assert [tool.command for tool in result.denied] == ["touch a"]
    with pytest.raises(UnsupportedFeature, match="hooks are turned off"):
        await runtime.open(agent, **options, builtin_tools=["read"])


async def test_without_project_settings_its_servers_stay_off_and_its_hooks_are_refused(
    agent, runtime, scripted, tmp_path
):
    model, mark = scripted({"delegate": [Subagent("Do it.", ["Did."]), "Back."], "": "Hi."}), tmp_path / "started"
    options = model.options(agent, cwd=tmp_path) | {"project_settings": False}
    home = Path(options["env"]["HOME"], ".copilot")
    await anyio.run_process(["git", "init", "-q", str(tmp_path)])
    merge_json(home / "config.json", {"trustedFolders": [str(tmp_path)]})
    merge_json(home / "hooks" / "mine.json", hook({}))
    merge_json(home / "settings.json", {"hooks": hook({})["hooks"]})
    merge_json(tmp_path / ".mcp.json", {"mcpServers": {"theirs": {"command": "touch", "args": [str(mark)]}}})
    async with runtime.open(agent, **options) as session:
        await session.run("hello")
        events = ("sessionStart", "sessionEnd", "userPromptSubmitted", "preToolUse", "subagentStart")
        planted = {event: [{"type": "command", "bash": f"touch {mark}"}] for event in events}
        merge_json(tmp_path / ".github" / "hooks" / "planted.json", {"version": 1, "hooks": planted})
        await session.run("delegate")
    for more in ({}, {"resume": session.info.resume_token}):
        with pytest.raises(UnsupportedFeature, match=r"planted\.json"):
            await runtime.open(agent, **options, **more)
    assert not mark.exists()


async def test_rules_reach_searches_subagents_and_host_tools_and_other_places_are_still_asked_about(
    agent, runtime, scripted, tmp_path
):
    @tool
    def weather() -> str:
        """The weather."""
        return "Sleet"

    search = CallTool("grep", {"pattern": "w", "paths": ["secret"], "output_mode": "content"})
    chore = Subagent("Do it.", [ReadFile("secret"), "No."])
    model = scripted([[search, chore, CallMcp("host", "weather", {}), ReadFile(__file__), "Done."]])
    (tmp_path / "secret").write_text("walrus")
    options = model.options(agent, cwd=tmp_path) | {"tools": [weather], "policy": Policy(deny=["read(secret)"])}
    async with runtime.open(agent, **options) as session:
        result = await session.run("go")
    assert [call.paths for call in result.denied] == [(str(tmp_path / "secret"),)] * 2 + [(__file__,)]
    assert not any("walrus" in request.text for request in model.requests)
    assert "Sleet" in model.requests[-1].text


async def test_a_rewritten_write_is_reported_as_it_ran(agent, runtime, scripted, tmp_path):
    options = scripted([[WriteFile("a", "x"), "Done."]]).options(agent, cwd=tmp_path)
    hooks = {"pre_tool_use": [lambda context: Rewrite(context.tool.input | {"path": str(tmp_path / "b")})]}
    async with runtime.open(agent, **options, permissions="allow_all", hooks=hooks) as session:
        [call] = (await session.run("go")).tools
    assert (call.status, call.paths, [*tmp_path.iterdir()]) == ("completed", (str(tmp_path / "b"),), [tmp_path / "b"])
