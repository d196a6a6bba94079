import sys
from pathlib import Path

import pytest

from teamster import Allow, Deny, McpStdio, UnsupportedFeature
from teamster.testing import CallMcp, RunCommand, Subagent, WriteFile
from teamster.testing.scenarios import mcp_server

pytestmark = pytest.mark.agents("gemini")


def server(secret=""):
    return {"local": McpStdio(sys.executable, ["-I", mcp_server.__file__], {"SECRET": secret})}


async def test_a_server_on_the_allow_list_is_still_asked_about_and_gets_its_env_as_given(agent, runtime, scripted):
    model, asked = scripted([[CallMcp("local", "echo", {"text": "hi"}), "Done."]]), []
    secret = r"a$HOME${B}\$c$$"

    def allow(request):
        asked.append(request.tool.name)
        return Allow()

    options = model.options(agent) | {"mcp_servers": server(secret), "inherit_mcp": False}
    async with runtime.open(agent, **options, on_request=allow) as session:
        result = await session.run("call it")
    assert asked == ["local/echo"]
    assert f"hi with {secret}" in result.tools[0].output


async def test_servers_are_refused_in_a_folder_that_it_does_not_trust(agent, runtime, scripted):
    options = scripted([]).options(agent)
    options["env"] |= {"GEMINI_CLI_TRUST_WORKSPACE": None}
    with pytest.raises(UnsupportedFeature, match="does not trust"):
        await runtime.open(agent, **options, mcp_servers=server())


async def test_the_users_own_rules_hold_beside_ours(agent, runtime, scripted, tmp_path):
    options = scripted([[RunCommand("touch ran"), "Done."]]).options(agent, cwd=tmp_path)
    rules = Path(options["env"]["HOME"], ".gemini", "policies")
    rules.mkdir()
    (rules / "mine.toml").write_text('[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 1\n')
    async with runtime.open(agent, **options, builtin_tools=["execute"], permissions="allow_all") as session:
        assert (await session.run("go")).text == "Done."
    assert not (tmp_path / "ran").exists()


async def test_it_refuses_its_writing_subagent_and_the_turn_goes_on(agent, runtime, scripted, tmp_path):
    model = scripted({"delegate": [Subagent("Do the chore.", [WriteFile("a", "x"), "No."]), "Back."], "": "No."})
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), on_request=lambda _: Deny()) as session:
        result = await session.run("delegate")
    assert (result.text, [(tool.kind, tool.status) for tool in result.tools]) == ("Back.", [("subagent", "failed")])
    assert not (tmp_path / "a").exists()


async def test_a_probe_tells_the_kind_of_login(agent, runtime, scripted):
    assert (await runtime.probe_auth(agent, **scripted([]).options(agent))).kind == "key"
