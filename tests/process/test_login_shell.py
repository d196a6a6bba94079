import os

import anyio
import pytest

from teamster import NotInstalled, Runtime
from teamster.process.login_shell import login_path
from tests.faults.support import living_in, until
from tests.platforms import windows_lacks

pytestmark = windows_lacks("login shells")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    path = tmp_path / "shell"
    monkeypatch.setenv("SHELL", str(path))

    def write(body):
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    return write


def test_discovery_uses_the_login_shells_path_only_when_asked(shell, executable, tmp_path, monkeypatch):
    monkeypatch.delenv("TEAMSTER_CLAUDE_BIN")
    claude = executable("", "claude")
    shell(f'printf "PATH=/banner\\nno newline"; PATH="{tmp_path}"; eval "$4"')
    assert Runtime().discover().agents == ()
    assert Runtime(login_shell=True).discover().require("claude").path == claude
    assert login_path("/current") == f"{tmp_path}{os.pathsep}/current"


@pytest.mark.parametrize("body", [None, "exit 1", "exec sleep 30"])
def test_a_missing_broken_or_stuck_shell_leaves_path_as_it_was(body, shell, monkeypatch):
    monkeypatch.setattr("teamster.process.login_shell._TIMEOUT_SECONDS", 0.05)
    if body:
        shell(body)
    assert login_path("/current") == "/current"


@pytest.mark.parametrize("call", ["open", "probe", "probe_auth", "plan_usage", "generate", "warm", "all", "discover"])
async def test_the_event_loop_runs_while_the_shell_starts(anyio_backend, shell, tmp_path, monkeypatch, call):
    """The shell goes on only once a task has seen it start, and the PATH that it gives is in the error."""
    monkeypatch.delenv("TEAMSTER_CLAUDE_BIN")
    monkeypatch.chdir(tmp_path)
    shell("echo >> started; until [ -e seen ]; do sleep 0.01; done; echo PATH=/from-the-shell")
    runtime = Runtime(login_shell=True)

    async def use():
        if call == "discover":
            async with runtime:
                runtime.discover()
        elif call == "all":
            await runtime.plan_usage_all()
        else:
            with pytest.raises(NotInstalled):
                await getattr(runtime, call)(*["Hi"] * (call == "generate"), "claude", cwd=tmp_path)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(use)
        tasks.start_soon(use)
        await until((tmp_path / "started").exists)
        (tmp_path / "seen").touch()
    with pytest.raises(NotInstalled) as missing:
        runtime.discover().require("claude")
    assert ("/from-the-shell" in missing.value.searched, (tmp_path / "started").read_text()) == (True, "\n")


async def test_a_stuck_shell_is_ended_with_the_command_that_it_waits_for(anyio_backend, shell, tmp_path, monkeypatch):
    monkeypatch.setattr("teamster.process.login_shell._TIMEOUT_SECONDS", 0.3)
    shell(f'cd "{tmp_path}"; sleep 30; true')
    async with Runtime(login_shell=True) as runtime:
        runtime.discover()
    await until(lambda: not living_in(tmp_path))
