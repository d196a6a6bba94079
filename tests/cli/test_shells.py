"""Completion, quoting and the encoding of piped output."""

import os
import shutil
import subprocess
import sys

import pytest

from teamster import Permissions
from teamster.addons.presets import presets_file
from teamster.cli.quoting import command_line
from tests.platforms import WINDOWS, needs_sh


@pytest.fixture
def complete(cli, monkeypatch):
    def complete(line):
        monkeypatch.setenv("_TEAMSTER_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"teamster {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split(" "))))
        ran = cli()
        assert (ran.code, ran.err) == (0, "")
        return ran.out.split()

    monkeypatch.setattr("teamster.cli.common.Runtime", None)  # so that no agent can be started
    return complete


@pytest.mark.parametrize(
    "before", ["run -a", "generate --agent", "chat", "chat -a", "doctor", "batch --fallback", "sessions list -a"]
)
def test_agent_ids_are_completed(complete, before):
    assert complete(f"{before} co") == ["codex", "copilot"]


def test_modes_and_flags_are_completed(complete):
    assert complete("run -p ") == list(Permissions)
    assert complete("run go --bu") == ["--budget", "--budget-tokens"]


def test_presets_are_completed(complete, project):
    assert complete("run --preset ") == []
    presets_file(None).parent.mkdir(parents=True)
    presets_file(None).write_text('[review]\n[careful]\n["$(x)"]', encoding="utf-16")
    (project / "team.toml").write_text("[team]", encoding="utf-8")
    (project / "bad.toml").write_text("[team", encoding="utf-8")
    assert complete("run --preset ") == ["review", "careful"]
    assert complete("chat --presets team.toml --preset ") == ["team"]
    assert complete("chat --presets team.toml --preset t") == ["team"]
    assert complete("run --presets bad.toml --preset ") == []


@needs_sh
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_completion_in_bash(project):
    program = project / "teamster"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m teamster "$@"\n', encoding="utf-8")
    program.chmod(0o755)
    script = """
        eval "$(_TEAMSTER_COMPLETE=source_bash ./teamster)"
        COMP_WORDS=(teamster run go --agent gem) COMP_CWORD=4
        _teamster_completion ./teamster
        echo "${COMPREPLY[@]}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout == b"gemini\n"


@pytest.mark.parametrize(
    ("word", "posix", "windows"),
    [
        ("--resume", "--resume", "--resume"),
        (r"C:\my app", r"'C:\my app'", r'"C:\my app"'),
        ("C:\\", "'C:\\'", "C:\\"),
        ("execute(make)", "'execute(make)'", '"execute(make)"'),
        ("a,b", "a,b", '"a,b"'),
        ("it's $HOME", """'it'"'"'s $HOME'""", "'it''s $HOME'"),
    ],
)
def test_a_command_is_quoted_for_the_platform(word, posix, windows):
    assert (command_line([word], "linux"), command_line([word], "win32")) == (posix, windows)


@pytest.mark.skipif(not WINDOWS, reason="elsewhere the locale decides")
@pytest.mark.parametrize(("chosen", "sign"), [("", "✓".encode()), ("ascii", b"? done")])
def test_piped_output_is_utf8_unless_the_user_chose_otherwise(chosen, sign):
    env = {**os.environ, "PYTHONUTF8": "0", "PYTHONIOENCODING": chosen}
    ran = subprocess.run([sys.executable, "-m", "teamster", "demo"], input=b"", capture_output=True, env=env)
    assert ran.returncode == 0 and sign in ran.stderr
