import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from teamster.testing import SayJson, ScriptedModel
from tests.platforms import needs_gits_shell

pytestmark = needs_gits_shell

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "commit_message.py"
HOOK = Path(".git/hooks/prepare-commit-msg")
MESSAGE = {"subject": "Greet\nthe café", "body": "It was \x1bsilent."}


@pytest.fixture
def git(repository, monkeypatch):
    Path("greet.py").write_bytes(b"print('caf\xe9')\r\n")
    repository("add", "greet.py")
    monkeypatch.setenv("GIT_EDITOR", "echo >>")  # saves the message as it is
    return repository


def install(command):
    HOOK.write_bytes(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'.encode())
    HOOK.chmod(0o755)


def last_message(git):
    return git("log", "-1", "--format=%B").stdout.strip()


def test_a_plain_commit_gets_a_draft_and_a_given_message_stays(git, mocked, tmp_path):
    install(mocked("commit_message.py", [{"type": "say_json", "value": MESSAGE}]))
    git("commit")
    assert last_message(git) == "Greet the café\n\nIt was silent."
    assert "+print('caf" in (tmp_path / "prompts.txt").read_text(encoding="utf-8")
    git("commit", "--amend", "-m", "My own words")
    assert last_message(git) == "My own words"


def test_with_no_agent_the_commit_goes_on(git, monkeypatch):
    install([sys.executable, EXAMPLE])
    monkeypatch.setenv("GIT_EDITOR", "echo Typed >")
    assert "No draft of the message: claude is not installed" in git("commit").stderr
    assert last_message(git) == "Typed"


@pytest.mark.agents("claude")
def test_installed_as_the_manual_says_on_a_real_agent(agent, git, use_model, monkeypatch):
    shutil.copy(EXAMPLE, HOOK)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with ScriptedModel({"greet.py": SayJson(MESSAGE)}) as model:
        use_model(model, agent)
        git("commit")
    assert last_message(git) == "Greet the café\n\nIt was silent."
