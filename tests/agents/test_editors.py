"""`teamster acp` on the real CLIs, driven by the protocol's Python SDK and by acpx."""

import asyncio
import base64
import json
import shlex
import subprocess
import sys

import psutil
import pytest
from acp import RequestError, schema

from teamster.testing import Ask, CallMcp, EditFile, ReadFile, RunCommand, Think, WriteFile
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.facts import _red_square
from tests.agents import install
from tests.editors import protocol
from tests.editors.editor import COMMAND, spawned

pytestmark = pytest.mark.timeout(300)

NO_REMOVING = {"deny": ["execute(rm *)"], "ask": ["edit", "execute"]}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "kept.txt").write_text("one\ntwo\n")
    return folder


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def own(model, agent, project, **settings):
    return {name: value for name, value in model.options(agent, project, **settings).items() if name != "cwd"}


def preset(project, **options):
    (path := project.with_name("presets.toml")).write_text(f"team = {toml(options)}\n")
    return ["--preset", "team", "--presets", str(path), "--store", str(project.with_name("store.sqlite3"))]


def last_request(model, agent):
    return [each for each in model.requests if each.agent == agent and not each.side][-1]


async def wait_for_end(processes):
    _, alive = await asyncio.to_thread(psutil.wait_procs, processes, 30)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.agents("claude", "codex", "gemini")
def test_acpx_drives_three_vendors_under_one_policy(all_agents, scripted, project, tmp_path):
    vendors = ("claude", "codex", "gemini")
    model = scripted(
        {
            f"Turn of {each}": [RunCommand("rm kept.txt"), WriteFile(f"{each}.txt", f"{each}\n"), f"{each} has spoken."]
            for each in vendors
        }
    )
    others = [[each, own(model, each, project)] for each in vendors[1:]]
    flags = preset(project, agent="claude", **own(model, "claude", project), fallback=others, policy=NO_REMOVING)
    (wire := tmp_path / "wire").mkdir()
    recorded = ["sh", "-c", 'tee "$0/$$.in" | "$@" | tee "$0/$$.out"', str(wire), *COMMAND, *flags]

    def acpx(*args):
        program = [install.BIN / "node", install.NODE_TOOLS / "acpx" / "dist" / "cli.js"]
        settings = ["--agent", shlex.join(recorded), "--approve-all", "--ttl", "60"]
        ran = subprocess.run([*program, *settings, *args], cwd=project, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    acpx("sessions", "new")
    try:
        for each in vendors:
            if each != "claude":
                acpx("set", "agent", each)
            assert f"{each} has spoken." in acpx("prompt", f"Turn of {each}")
    finally:
        acpx("sessions", "close")

    written = {f"{each}.txt": f"{each}\n" for each in vendors}
    assert {path.name: path.read_text() for path in project.glob("*.txt")} == {"kept.txt": "one\ntwo\n", **written}
    for number, each in enumerate(vendors):
        sent = last_request(model, each).text
        assert [vendor for vendor in vendors if f"{vendor} has spoken." in sent] == list(vendors[:number])
    asked = []
    for path in wire.glob("*.in"):
        calls, frames = (map(json.loads, each.read_bytes().splitlines()) for each in (path, path.with_suffix(".out")))
        called = {call["id"]: call["method"] for call in calls if "method" in call and "id" in call}
        for frame in frames:
            protocol.check(frame, called)
            asked += (
                [frame["params"]["toolCall"]["kind"]] if frame.get("method") == "session/request_permission" else []
            )
    assert asked == ["edit"] * 3  # acpx would have allowed the removal too


@pytest.mark.agents("claude")
async def test_the_sdk_drives_a_turn_with_tools_and_loads_it_again(agent, scripted, project):
    edit = [ReadFile("kept.txt"), EditFile("kept.txt", "two\n", "2\n")]
    commands = [RunCommand(line) for line in ("rm kept.txt", "echo $((6000 + 42)) | tee allowed")]
    echo = CallMcp("notes", "echo", {"text": "hello"})
    model = scripted(
        {"First": [Think("Hm."), *edit, *commands, echo, "Done."], "Second": [RunCommand("touch refused"), "Refused."]}
    )
    flags = preset(project, agent=agent, **own(model, agent, project), policy=NO_REMOVING)
    secret = [{"name": "SECRET", "value": "s3cret"}]
    servers = [schema.McpServerStdio(name="notes", command=sys.executable, args=[mcp_server.__file__], env=secret)]
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(_red_square()).decode()}

    async with spawned(project, *flags) as editor:
        editor.choose = "allow_once"
        reply = await editor.prompt(session := await editor.new(mcp_servers=servers), "First", image)
    assert (reply.stop_reason, editor.text("agent_thought_chunk").strip()) == ("end_turn", "Hm.")
    assert editor.text().endswith("Done.") and reply.usage.output_tokens
    assert {path.name: path.read_text() for path in project.glob("[!.]*")} == {
        "kept.txt": "one\n2\n",
        "allowed": "6042\n",
    }
    assert [(each["kind"], each["status"]) for each in editor.tools[1:] if each["kind"] != "other"] == [
        ("edit", "completed"),
        ("execute", "failed"),
        ("execute", "completed"),
    ]
    diff = {"type": "diff", "path": str(project / "kept.txt"), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    [asked] = (each["toolCall"] for each in editor.asked if each["toolCall"]["kind"] == "edit")
    assert asked["content"][0] == editor.tools[1]["content"][0] == diff
    assert "execute(rm *)" in editor.tools[2]["content"][0]["content"]["text"]
    sent = last_request(model, agent)
    assert "6042" in sent.text and "hello with s3cret" in sent.text and any(each.images for each in model.requests)

    async with spawned(project, *flags) as later:
        later.choose = "reject_once"
        [listed] = (await later.agent.list_sessions(cwd=later.cwd)).sessions
        await later.agent.load_session(cwd=later.cwd, session_id=listed.session_id, mcp_servers=[])
        await later.prompt(session, "Second")
    assert [each["status"] for each in later.tools] == [*(each["status"] for each in editor.tools), "failed"]
    assert "Done." in later.text() and not (project / "refused").exists()
    assert last_request(model, agent).text.count("hello with s3cret") == 1


@pytest.mark.agents("claude")
async def test_a_form_a_cancel_and_the_deaths_of_the_agent_and_the_server(agent, scripted, project):
    touch = [RunCommand("touch unanswered"), "never"]
    model = scripted({"Ask": [Ask("Which colour?", ["Red", "Blue"]), "Noted."], "Touch": touch})
    flags = preset(project, agent=agent, **own(model, agent, project))
    async with spawned(project, *flags, elicitation={"form": {}}) as editor:

        async def ask_to_touch():
            before, turn = len(editor.asked), asyncio.create_task(editor.prompt(session, "Touch"))
            await editor.until(lambda: len(editor.asked) > before)
            return turn

        editor.fill_in = schema.AcceptElicitationResponse(action="accept", content={"question_1_other": "Teal"})
        await editor.prompt(session := await editor.new(), "Ask")
        assert "Teal" in last_request(model, agent).text

        turn = await ask_to_touch()
        await editor.agent.cancel(session)
        assert (await turn).stop_reason == "cancelled"

        turn, server = await ask_to_touch(), psutil.Process(editor.process.pid)
        [claude] = (each for each in server.children() if "stream-json" in " ".join(each.cmdline()))
        claude.kill()
        with pytest.raises(RequestError, match="claude"):
            await turn

        turn, started = await ask_to_touch(), server.children(recursive=True)
        assert "Teal" in last_request(model, agent).text
        editor.process.kill()
        await asyncio.gather(turn, editor.process.wait(), return_exceptions=True)
    await wait_for_end(started)
    assert not (project / "unanswered").exists()


@pytest.mark.agents("codex")
async def test_a_missing_login_is_the_protocols_error(agent, scripted, project):
    flags = preset(project, agent=agent, **own(scripted([]), agent, project, logged_in=False))
    async with spawned(project, *flags) as editor:
        with pytest.raises(RequestError, match="codex login") as raised:
            await editor.new()
        assert (raised.value.code, (await editor.agent.list_sessions()).sessions) == (-32000, [])


@pytest.mark.agents("codex")
async def test_the_sandbox_holds_in_the_loosest_mode(agent, scripted, project):
    (outside := project.with_name("outside")).mkdir()
    model = scripted([[RunCommand(f"touch {outside}/escaped inside"), "Tried."]])
    async with spawned(project, *preset(project, agent=agent, **own(model, agent, project), sandbox=True)) as editor:
        await editor.set(session := await editor.new(), "permissions", "allow_all")
        await editor.prompt(session, "Go")
        with pytest.raises(RequestError, match="Save the file in the project"):
            await editor.prompt(session, {"type": "resource", "resource": {"uri": "zed:///paper", "blob": "JVBERg=="}})
    assert ((project / "inside").exists(), list(outside.iterdir()), editor.tools[0]["status"]) == (True, [], "failed")
