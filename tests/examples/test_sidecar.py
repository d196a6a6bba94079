import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from teamster.testing import CallMcp, ScriptedModel, WriteFile
from tests.agents import install

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs" / "examples" / "sidecar.mjs"
RELEASED = ROOT / "tests" / "serve" / "released_sidecar.mjs"  # the example as first released: never edit it


@pytest.fixture
def node(monkeypatch, tmp_path, sealed_environment):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(*args, program=EXAMPLE):
        command = [install.BIN / "node", program, *args]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("program", [EXAMPLE, RELEASED], ids=["present", "released"])
def test_it_streams_and_answers(node, tmp_path, program):
    steps = [{"type": "write_file", "path": "a.txt", "content": "a"}, {"type": "run_command", "command": "make deploy"}]
    (tmp_path / "script.json").write_text(json.dumps([[*steps, "One\u2028two\x1b é."]]))
    code, out, err = node("claude", "Go.", "--mock", "script.json", program=program)
    assert (code, out) == (0, "One\u2028two é.\n[completed, 1 denied]\n"), err
    assert "[allow] " in err and "[deny] make deploy" in err


@pytest.mark.parametrize(
    ("args", "words"),
    [(["codex", "Go."], "NotInstalled: codex is not installed"), (["codex", "Go.", "--mock", "x"], "with status 2")],
)
def test_it_reports_a_failure(node, args, words):
    code, out, err = node(*args)
    assert (code, out) == (1, "") and words in err


MISTAKES = [
    ('"session.run"', '"session.rum"'),
    ("{ session_id, text }", "{ session_id, text: 1 }"),
    ("result.denied", "result.refused"),
    ("plain(event.text)", "plain(event.sequence)"),
    ("{ pre_tool_use:", "{ pre_tool:"),
    ("call.tool.paths", "call.request.paths"),
    ('type: "block", reason', 'type: "block", message'),
    ('{ type: "text", text:', '{ type: "image", text:'),
    ('{ type: "allow" }', '{ type: "accept" }'),
]


def test_the_page_s_types_compile_with_the_example_and_not_with_a_mistake(node, tmp_path):
    page, source = (path.read_text(encoding="utf-8") for path in (ROOT / "docs" / "serve.md", EXAMPLE))
    generate, check = (line.split() for line in re.findall(r"^npx (.+)$", page, re.MULTILINE))
    (tmp_path / "node_modules").symlink_to(install.NODE_TOOLS)
    (tmp_path / "teamster.json").write_bytes(subprocess.check_output([sys.executable, "-m", "teamster", "schema"]))
    (tmp_path / "sidecar.mjs").write_text(source, encoding="utf-8")
    wrong = {f"wrong{number}.mjs": source.replace(*mistake) for number, mistake in enumerate(MISTAKES)}
    for name, text in wrong.items():
        (tmp_path / name).write_text(text, encoding="utf-8")

    def npx(name, *args):
        return node(*args, program=install.NODE_TOOLS / ".bin" / name)

    assert npx(*generate) == (0, "", "")
    assert npx(*check) == (0, "", "")
    assert set(re.findall(r"^(\S+)\(\d+,\d+\): error", npx(*check, *wrong)[1], re.MULTILINE)) == set(wrong)


@pytest.mark.agents("claude")
def test_its_tool_and_its_guard_work_on_a_real_agent(agent, node, monkeypatch, tmp_path):
    steps = [WriteFile("a.txt", "a\n"), WriteFile("uv.lock", "b\n"), CallMcp("host", "add_todo", {"text": "Lock é"})]
    with ScriptedModel([[*steps, "Written."]]) as model:
        for name, value in model.options(agent, tmp_path)["env"].items():
            monkeypatch.setenv(name, value)
        code, out, err = node(agent, "Go.")
    assert (code, out) == (0, "Written.\n[completed, 1 denied]\n"), err
    assert (tmp_path / "a.txt").read_text() == "a\n"
    assert not (tmp_path / "uv.lock").exists()
    assert (tmp_path / "TODO.md").read_text(encoding="utf-8") == "- Lock é\n"
    last = [request for request in model.requests if not request.side][-1]
    _, blocked, noted = (text for role, text in last.messages if role == "tool")
    assert "Lock files are generated." in blocked and "It is in TODO.md." in noted
