import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from teamster.testing import ScriptedModel, WriteFile
from tests.agents import install

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "sidecar.mjs"


@pytest.fixture
def node(monkeypatch, tmp_path, sealed_environment):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(*args):
        done = subprocess.run([install.BIN / "node", EXAMPLE, *args], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


def test_it_streams_and_answers(node, tmp_path):
    steps = [{"type": "write_file", "path": "a.txt", "content": "a"}, {"type": "run_command", "command": "make deploy"}]
    (tmp_path / "script.json").write_text(json.dumps([[*steps, "One\u2028two\x1b é."]]))
    code, out, err = node("claude", "Go.", "--mock", "script.json")
    assert (code, out) == (0, "One\u2028two é.\n[completed, 1 denied]\n"), err
    assert "[allow] " in err and "[deny] make deploy" in err


@pytest.mark.parametrize(
    ("args", "words"),
    [(["codex", "Go."], "NotInstalled: codex is not installed"), (["codex", "Go.", "--mock", "x"], "with status 2")],
)
def test_it_reports_a_failure(node, args, words):
    code, out, err = node(*args)
    assert (code, out) == (1, "") and words in err


@pytest.mark.agents("claude")
def test_it_drives_a_real_agent(agent, node, monkeypatch, tmp_path):
    with ScriptedModel([[WriteFile("a.txt", "a\n"), "Written."]]) as model:
        for name, value in model.options(agent, tmp_path)["env"].items():
            monkeypatch.setenv(name, value)
        code, out, err = node(agent, "Go.")
    assert (code, out) == (0, "Written.\n[completed, 0 denied]\n"), err
    assert (tmp_path / "a.txt").read_text() == "a\n"
