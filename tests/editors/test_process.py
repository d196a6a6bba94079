"""The command itself, in a process of its own, and what it does with bad input."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from acp import RequestError
from jsonschema import ValidationError

from teamster import Agent, Allow, Policy, Runtime, SqliteStore
from teamster.cli.acp import connection
from tests.editors import protocol
from tests.editors.editor import COMMAND, spawned
from tests.platforms import needs_signals

MANUAL = (Path(__file__).parents[2] / "docs" / "editors.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def script(folder, *steps):
    (path := folder / "script.json").write_text(json.dumps({"": steps}), encoding="utf-8")
    return path


def run(command):
    return {"type": "run_command", "command": command, "output": "ran"}


async def test_the_manuals_settings_serve_its_preset(project, tmp_path):
    (presets := tmp_path / "presets.toml").write_text(block("toml"), encoding="utf-8")
    [server] = json.loads(block("json"))["agent_servers"].values()
    assert [server["command"], server["args"][0]] == ["teamster", "acp"]
    mock = script(tmp_path, run("git push"), run("pytest -q"), run("pytest --pdb"), "Größe ✓")
    files = "--presets", presets, "--mock", mock, "--store", tmp_path / "store.sqlite3"
    async with spawned(project, *server["args"][1:], *files, "--deny", "execute(* --pdb)") as editor:
        await editor.prompt(session := await editor.new(), "Ship it")
    assert ([each["status"] for each in editor.tools], editor.text()) == (["failed", "completed", "failed"], "Größe ✓")
    async with SqliteStore(tmp_path / "store.sqlite3") as store:
        assert (await store.get(session)).title == "Ship it"


@needs_signals
async def test_sigterm_closes_the_sessions(project, tmp_path):
    async with spawned(project, "--mock", script(tmp_path, "Ok"), "--store", tmp_path / "store.sqlite3") as editor:
        await editor.new()
        await editor.until(lambda: editor.updates("available_commands_update"))
        editor.process.terminate()
        assert await editor.process.wait() == -signal.SIGTERM
    async with SqliteStore(tmp_path / "store.sqlite3") as store:
        assert not await store.list()  # only a close removes an unused session


async def test_teamster_drives_itself(project, tmp_path):
    mock = script(
        tmp_path, run("rm -r build"), run("make"), {"type": "use", "input_tokens": 5, "output_tokens": 2}, "Ok"
    )
    inner = Agent.acp("inner", COMMAND[0], [*COMMAND[1:], "--mock", str(mock)])
    guards = {"policy": Policy(deny=["execute(rm *)"], best_effort=True), "on_request": lambda _: Allow()}
    async with Runtime() as runtime, runtime.open(inner, cwd=project, project_settings=True, **guards) as session:
        first = await session.run("Clean up")
        await session.configure("agent", "codex")
        second = await session.run("Again")
    for result in (first, second):
        assert [(each.command, each.status) for each in result.tools] == [
            ("rm -r build", "denied"),
            ("make", "completed"),
        ]
        assert (result.text, result.tools[1].output, result.usage.total_tokens) == ("Ok", "ran", 7)


def test_a_bad_preset_is_an_error_on_stderr_alone(tmp_path):
    (presets := tmp_path / "presets.toml").write_text('[team]\nmodle = "big"\n', encoding="utf-8")
    ran = subprocess.run([*COMMAND, "--preset", "team", "--presets", presets], input=b"", capture_output=True)
    assert (ran.returncode, ran.stdout) == (2, b"") and b"'modle'" in ran.stderr


@pytest.mark.parametrize(
    ("id", "cause"), [("claude", "claude is not installed"), ("clause", "unknown agent"), (None, "Also tried")]
)
async def test_a_missing_agent_is_named_to_the_editor(connect, id, cause):
    editor = await connect(None, agent=id)
    with pytest.raises(RequestError, match=cause):
        await editor.new()


async def test_bad_input_gets_an_error_and_the_connection_goes_on(connect, monkeypatch):
    monkeypatch.setattr(connection, "MAX_LINE_BYTES", 1000)
    editor = await connect("Fine.")
    session = await editor.new()

    def prompt(*blocks):
        return "session/prompt", {"sessionId": session, "prompt": blocks}

    secret = {"name": "a", "command": "a", "env": [{"name": "KEY", "value": ["hunter2"]}]}
    calls = [
        (("session/fork", {}), -32601, "session/fork"),
        (("session/new", {"cwd": "project"}), -32602, "absolute"),
        (("session/new", {"cwd": editor.cwd + "-gone"}), -32602, "cwd"),
        (("session/new", {"cwd": editor.cwd, "mcpServers": [secret]}), -32602, "env.0.value"),
        (("session/prompt", ["Hi"]), -32602, "params"),
        (prompt(), -32602, "empty"),
        (prompt({"type": "audio", "data": "", "mimeType": "audio/wav"}), -32602, "audio"),
        (prompt({"type": "image", "data": "a", "mimeType": "image/png"}), -32602, "Base64"),
        (prompt({"type": "text", "text": "x" * 1000}), -32700, "longer than 1000"),
    ]
    editor.writer.write(
        b'\nnot JSON\n[]\n{"method": "_unknown"}\n{"id": 99, "result": {}}\n{"id": [], "method": "a"}\n'
    )
    for number, ((method, params), _, _) in enumerate(calls):
        editor.raw_ids.append(id := f"raw {number}")
        editor.writer.write(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode() + b"\n"
        )

    def errors():
        return [(frame["id"], frame["error"]) for _, frame in editor.frames if "error" in frame]

    await editor.until(lambda: len(errors()) == len(calls) + 3)
    assert [error["code"] for id, error in errors() if id is None] == [-32700, -32700, -32600]
    for id, (_, code, cause) in zip(editor.raw_ids, calls, strict=True):
        error = dict(errors())[id]
        assert error["code"] == code and cause in error["message"] and "hunter2" not in error["message"]
    assert (await editor.prompt(session, "Hi")).stop_reason == "end_turn"


def test_the_check_of_frames_can_fail():
    update = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "ls", "status": "denied"}
    with pytest.raises(ValidationError):
        protocol.check(
            {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}}, {}
        )
