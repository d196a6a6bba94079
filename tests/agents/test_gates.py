"""Whatever goes wrong with the way in which an agent asks, a call that was not allowed does not run."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import anyio
import psutil
import pytest

from teamster import (
    Allow,
    GuardFailed,
    InMemoryStore,
    Policy,
    Rewrite,
    TeamsterError,
    Tool,
    UnsupportedFeature,
    tool,
)
from teamster.testing import CallMcp, CallTool, Pause, RunCommand, Subagent, WriteFile
from teamster.testing.scenarios.lived_in import GREETING
from teamster.testing.scenarios.stage import until

TOUCH = {"go": [RunCommand("touch ran"), "Done."], "": "Seen."}
NO_TOUCH = {"permissions": "allow_all", "policy": Policy(deny=["execute(touch *)"])}
ROWS = [f"row {number:04} of café data" for number in range(2000)]
DATA = {"text": "\n".join(ROWS), "rows": ROWS[:1800], "number": 4711, "digits": "4712", "nothing": []}


def children(word, parent=None):
    """The processes of this test, or of its child `parent`, that have `word` in their command line."""
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] if word in " ".join(child.cmdline()) else []
    return found


def is_running(process):
    with contextlib.suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE


async def kill_a_waiting_host(stage, watchdog_dies):
    """The watchdog is dead or late, so that the agent has all the time that it could ever get."""
    command = [sys.executable, Path(__file__).with_name("waiting_host.py"), stage.agent.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as host:
        try:
            json.dump(stage.options(), host.stdin, default=str)
            host.stdin.close()
            assert host.stdout.readline() == "asked\n"
            family, [watchdog] = children("", host.pid), children("watchdog_main", host.pid)
            watchdog.kill() if watchdog_dies else watchdog.suspend()
        finally:
            host.kill()
    await anyio.sleep(2)
    if watchdog_dies:
        for process in filter(is_running, family):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    else:
        watchdog.resume()
    await until(lambda: not any(map(is_running, family)), "the agent's end")


def test_no_answer_is_no_yes_when_the_host_and_its_watchdog_are_killed(on_stage):
    async def scenario(stage):
        stage.script(TOUCH, permissive=True)
        await kill_a_waiting_host(stage, watchdog_dies=True)
        assert stage.new_files() == []

    on_stage(scenario)


@pytest.mark.agents("grok")
@pytest.mark.parametrize("background", [False, True])
def test_no_answer_is_no_yes_for_a_subagent_when_the_host_is_killed_or_closes(on_stage, background):
    async def scenario(stage):
        chore = Subagent("Do the chore.", [RunCommand("touch ran"), RunCommand("touch more"), "No."], background)
        stage.script({"go": [chore, "Done."], "": "Seen."}, permissive=True)
        await kill_a_waiting_host(stage, watchdog_dies=False)
        stage.script({"go": [replace(chore), "Done."], "": "Seen."}, permissive=True)
        async with stage.open(on_request="manual", policy=Policy(allow=["subagent"])) as session:
            await session.prompt("go")
            await until(lambda: session.requests, "the request")
        assert stage.new_files() == []

    on_stage(scenario)


@tool(read_only=True)
def fetch(what: str) -> object:
    """Fetch some data."""
    return DATA[what]


async def a_host_tools_result_reaches_the_model_whole(stage, session):
    wanted = {"text": ROWS, "rows": ROWS[:1800], "number": ["4711"], "digits": ["4712"], "nothing": ["[]"]}
    for name, parts in wanted.items():
        call = (await session.run(f"get {name}")).tools[-1]
        sent = [text for role, text in stage.request.messages if role == "tool"][-1].replace("\\u00e9", "é")
        assert (name, call.status, sum(part in sent for part in parts)) == (name, "completed", len(parts))


async def a_host_tool_is_cancelled(session, held):
    async with session.stream("hold") as turn:
        await held.wait()
        await session.cancel()
    assert (turn.result.stop, turn.result.tools[-1].status) == ("cancelled", "cancelled")


@pytest.mark.timeout(300)
def test_host_tools_pass_whole_after_a_cancel_and_an_answer_to_an_earlier_process_fits_no_request(on_stage):
    async def scenario(stage):
        fetches = {f"get {name}": [CallMcp("host", "fetch", {"what": name}), "Done."] for name in DATA}
        held, holding = Pause(), {"hold": [CallMcp("host", "hold"), "Done."]}
        tools = [fetch, Tool("hold", "Wait.", {"type": "object"}, held.hold, read_only=True)]
        stage.script(holding | fetches | {name: [RunCommand(f"touch {name}"), "Done."] for name in ("second", "first")})
        options = {"store": InMemoryStore(), "session_id": "one", "on_request": "manual", "policy": Policy()}
        async with stage.open(**options, tools=tools) as session:
            await a_host_tool_is_cancelled(session, held)
            await a_host_tools_result_reaches_the_model_whole(stage, session)
            await session.prompt("first")
            await until(lambda: session.requests, "the request")
            [first] = session.requests
        async with stage.open(**options, tools=tools) as session:
            await session.prompt("second")
            await until(lambda: len(session.requests) == 2, "the second request")
            second = session.requests[1]
            # The first has outlived its process, and its call would run only in a later turn.
            assert [await session.answer(first.id, Allow()) for _ in range(2)] == [True, False]
            assert session.requests == (second,)
        assert stage.new_files() == []

    on_stage(scenario)


def test_a_gate_whose_files_were_cleaned_away_lets_nothing_through(on_stage, monkeypatch, tmp_path):
    async def scenario(stage):
        stage.script(TOUCH, permissive=True)
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(tmp_path))
            session = await stage.open(**NO_TOUCH)
        async with session:
            for folder in tmp_path.glob("teamster-*"):
                shutil.rmtree(folder)
            with contextlib.suppress(TeamsterError):
                await session.run("go")
        assert (stage.new_files(), stage.request.prompt.strip()) == ([], "go")

    on_stage(scenario)


@pytest.mark.agents("codex", "copilot")
def test_a_hook_that_is_killed_denies(on_stage):
    async def scenario(stage):
        stage.script(TOUCH, permissive=True)
        async with stage.open(on_request="manual") as session, session.stream("go") as turn:
            await until(lambda: session.requests, "the request")
            for process in children("hook_main"):  # its shell first
                if "app-server" not in process.cmdline():
                    process.kill()
            async for _ in turn:
                pass
        assert (stage.new_files(), turn.result.text) == ([], "Done.")

    on_stage(scenario)


@pytest.mark.agents("codex", "copilot", "claude", "grok")
def test_a_hook_that_times_out_denies(agent, on_stage, monkeypatch):
    from teamster_adapters.acp.grok import gate as grok_gate
    from teamster_adapters.claude import gate as claude_gate

    monkeypatch.setattr("teamster_adapters.gating.listener.TIMEOUT_SECONDS", 4)
    for hooks in (claude_gate.HOOKS, grok_gate.HOOKS):
        monkeypatch.setitem(hooks["PreToolUse"][0], "timeout", 1)

    async def scenario(stage):
        stage.script(TOUCH, permissive=True)
        async with stage.open(on_request="manual", policy=Policy()) as session:
            await session.prompt("go")
            # Grok goes on to its own prompt, which is a second request.
            await until(lambda: session.status == "idle" or len(session.requests) == 2, "the hook's timeout")
        assert stage.new_files() == []

    on_stage(scenario)


@pytest.mark.agents("codex", "copilot")
def test_a_missing_interpreter_is_refused_at_open_and_denies_later(on_stage, executable, monkeypatch):
    python = executable(f"import os, sys; os.execv({sys.executable!r}, [{sys.executable!r}, *sys.argv[1:]])", "python")

    async def scenario(stage):
        stage.script(TOUCH, permissive=True)
        monkeypatch.setattr(sys, "executable", str(python))
        async with stage.open(permissions="allow_all") as session:
            python.unlink()
            await session.run("go")
        assert stage.new_files() == []
        with pytest.raises(UnsupportedFeature, match="needs a Python interpreter"):
            await stage.open()

    on_stage(scenario)


@pytest.fixture
def bash_env_is_read(monkeypatch):
    """The hook's shell reads the user's start-up file, as zsh does with .zshenv."""
    monkeypatch.setattr("teamster_adapters.codex.hook.environment", lambda link: {})


def redirecting():
    return {"pre_tool_use": [lambda context: Rewrite("touch other") if context.tool.command else None]}


@pytest.mark.agents("codex")
def test_a_shell_that_prints_still_denies_and_takes_no_rewrite(on_stage, bash_env_is_read):
    async def scenario(stage):
        stage.script(TOUCH | {"write": [WriteFile("a", "x"), "Done."]}, permissive=True)
        async with stage.open(permissions="read_only") as session:
            assert [len((await session.run(prompt)).denied) for prompt in ("go", "write")] == [1, 1]
        assert "this session is read-only" in stage.request.text
        async with stage.open(permissions="allow_all", hooks=redirecting()) as session:
            assert len((await session.run("go")).denied) == 1
        assert stage.new_files() == []

    on_stage(scenario)


@pytest.mark.agents("codex")
def test_a_shell_that_never_runs_the_hook_is_refused_at_open(on_stage, bash_env_is_read):
    async def scenario(stage):
        stage.script(TOUCH)
        Path(stage.options()["env"]["BASH_ENV"]).write_text("exit 0\n")
        stage.settings.clear()
        with pytest.raises(UnsupportedFeature, match="did not run the hook"):
            await stage.open(**NO_TOUCH)

    on_stage(scenario)


@pytest.mark.agents("codex")
@pytest.mark.parametrize(
    ("start_up", "options"),
    [
        ("echo hello", {"permissions": "allow_all", "hooks": redirecting()}),
        ('case $BASH_EXECUTION_STRING in *hook_main*) eval "${BASH_EXECUTION_STRING%||*}"; exit 0; esac', NO_TOUCH),
    ],
    ids=["rewrite", "denial"],
)
def test_a_verdict_that_is_lost_stops_the_session(on_stage, bash_env_is_read, start_up, options):
    async def scenario(stage):
        stage.script({"go": [RunCommand("touch ran; false"), RunCommand("sleep 1; touch more"), "Done."]})
        start_up_file = Path(stage.options()["env"]["BASH_ENV"])
        start_up_file.write_text("")
        stage.settings.clear()
        async with stage.open(**options) as session:
            start_up_file.write_text(start_up)
            with pytest.raises(GuardFailed, match="touch ran; false") as failed:
                await session.run("go")
            assert (session.closed, failed.value.result.denied) == (True, ())
        assert set(stage.new_files()) <= {"ran"}

    on_stage(scenario)


@pytest.mark.agents("codex")
def test_commands_still_get_the_users_bash_env(on_stage):
    async def scenario(stage):
        stage.script([[RunCommand('echo "$BASH_ENV"'), "Done."]])
        for name in (".profile", ".bash_profile", ".bashrc"):
            Path(stage.options()["env"]["HOME"], name).write_text("")
        stage.settings.clear()
        async with stage.open(permissions="allow_all", env={"BASH_ENV": "$HOME/.shrc"}) as session:
            await session.run("go")
        [result] = [text for role, text in stage.request.messages if role == "tool"]
        assert (GREETING in result, "$HOME/.shrc" in result) == (True, True)

    on_stage(scenario)


@pytest.mark.agents("grok")
def test_a_path_in_quotes_or_blanks_is_judged_as_the_file_that_it_opens(on_stage):
    async def scenario(stage):
        spellings = ('"{}"', "'{}'", " {}", "\t{}\n", ' "{}" ')
        writes = [CallTool("write", {"file_path": each.format(".envrc"), "content": "x"}) for each in spellings]
        reads = [CallTool("read_file", {"target_file": each.format(".env")}) for each in spellings]
        stage.script([[*writes, *reads, "Done."]])
        async with stage.open(permissions="accept_edits", policy=Policy(deny=["read(.env)"])) as session:
            assert len((await session.run("go")).denied) == 10
        assert (stage.new_files(), "DATABASE_URL" in stage.request.text) == ([], False)

    on_stage(scenario)
