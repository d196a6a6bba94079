import os

import pytest

from teamster import Runtime
from teamster.process.login_shell import login_path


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
