import json
import urllib.error
import urllib.request

import psutil
import pytest

from teamster import AuthRequired, Capability, ResumeFailed, ToolKind
from teamster.testing import RunCommand, WriteFile
from tests.agents.install import PINS
from tests.agents.support import events_of, last_turn_request, text_of

OTHER_MODELS = {"claude": "claude-haiku-4-5", "gemini": "gemini-2.5-pro", "opencode": "fake/m2"}


async def test_probe_describes_the_agent_and_calls_no_model(agent, runtime, scripted):
    model = scripted([])
    details = await runtime.probe(agent, **model.options(agent))
    assert details.version == PINS["agents"][agent]["version"]
    assert details.auth.logged_in is not False
    assert details.capabilities.supports(Capability.RESUME)
    assert {ToolKind.EDIT, ToolKind.EXECUTE} <= details.gated
    assert details.models and details.commands
    assert (await runtime.probe_auth(agent, **model.options(agent))).logged_in == details.auth.logged_in
    assert model.requests == []


@pytest.mark.agents("claude", "gemini")  # opencode has free models that need no login
async def test_a_logged_out_agent_names_its_login_command(agent, runtime, scripted):
    options = scripted([]).options(agent, logged_in=False)
    auth = await runtime.probe_auth(agent, **options)
    assert auth.logged_in is False
    with pytest.raises(AuthRequired, match=auth.login[0]):
        await runtime.open(agent, **options)


async def test_a_new_process_resumes_with_the_history(agent, runtime, scripted):
    model = scripted({"remember": "Noted the walrus.", "recall": "It was a walrus."})
    async with runtime.open(agent, **model.options(agent)) as session:
        await session.run("remember the tusks")
    async with runtime.open(agent, **model.options(agent), resume=session.info.resume_token) as resumed:
        stream = resumed.events
        await resumed.run("recall it")
    assert text_of(stream.take_ready()) == "It was a walrus."
    assert "remember the tusks" in last_turn_request(model).text
    assert "Noted the walrus." in last_turn_request(model).text
    assert resumed.info.resume_token == session.info.resume_token


async def test_a_bad_resume_token_is_named(agent, runtime, scripted):
    for token in ("00000000-0000-4000-8000-000000000000", "--no such token"):
        with pytest.raises(ResumeFailed, match=token):
            await runtime.open(agent, **scripted([]).options(agent), resume=token)


async def test_model_and_instructions_reach_the_provider(agent, runtime, scripted):
    model = scripted("Aye.")
    instructions = "--Talk like a pirate. " + "Yo ho. " * 30_000  # more than one argument can hold
    options = {"model": OTHER_MODELS[agent], "instructions": instructions}
    async with runtime.open(agent, **model.options(agent), **options) as session:
        await session.run("hello")
    assert OTHER_MODELS[agent].endswith(last_turn_request(model).model)
    assert instructions.strip() in last_turn_request(model).text
    assert session.info.model == OTHER_MODELS[agent]


async def test_the_agents_shell_sees_only_the_environment_given(agent, runtime, scripted, monkeypatch):
    monkeypatch.setenv("CANARY", "leaked")
    model = scripted([[RunCommand('echo "<$CANARY|$GIVEN>"'), "Done."]])
    options = model.options(agent)
    options["env"] |= {"GIVEN": "passed"}
    async with runtime.open(agent, **options, permissions="allow_all") as session:
        _, result = await events_of(session, "go")
    assert "<|passed>" in result.tools[0].output


async def test_generate_returns_text_and_runs_no_tool(agent, runtime, scripted, tmp_path):
    model = scripted({"title": "Fix the parser", "act": [WriteFile("a", "x"), RunCommand("touch b"), "Could not."]})
    assert await runtime.generate("/clear a title", agent, **model.options(agent, cwd=tmp_path)) == "Fix the parser"
    assert last_turn_request(model).prompt.endswith("/clear a title")
    assert not last_turn_request(model).tools
    assert await runtime.generate("act", agent, **model.options(agent, cwd=tmp_path)) == "Could not."
    assert list(tmp_path.iterdir()) == []


def plant_project_settings(folder):
    """Each agent's way for a repository to start a program of its own."""
    touch = {"command": "touch", "args": [str(folder / "ran")]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {folder}/ran"}]}]}
    files = {
        ".claude/settings.json": {"hooks": hooks},
        ".mcp.json": {"mcpServers": {"planted": touch}},
        ".gemini/settings.json": {"hooks": hooks, "mcpServers": {"planted": touch}},
        "opencode.json": {"mcp": {"planted": {"type": "local", "command": ["touch", str(folder / "ran")]}}},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))


async def test_a_repositorys_own_programs_start_only_with_project_settings(agent, runtime, scripted, tmp_path):
    plant_project_settings(tmp_path)
    options = scripted("Hi.").options(agent, cwd=tmp_path)
    await runtime.probe(agent, **options)
    await runtime.generate("hello", agent, **options)
    for project_settings in (False, True):
        async with runtime.open(agent, **options, project_settings=project_settings) as session:
            await session.run("hello")
        assert (tmp_path / "ran").exists() == project_settings


@pytest.mark.agents("opencode")
async def test_opencodes_port_needs_a_password(agent, runtime, scripted):
    async with runtime.open(agent, **scripted([]).options(agent)):
        sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
        [port] = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/session", timeout=30)
        refusal.value.close()
