import subprocess
import sys
from pathlib import Path

import pytest

from teamster.testing import CallTool, ScriptedModel

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "fan_out.py"
SCRIPT = {
    "": [
        {"type": "write_file", "path": "greet.py", "content": "print('hi')\n"},
        {"type": "run_command", "command": "make deploy"},
        "Done\x1b.",
    ]
}


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def branches(git):
    return git("branch", "--list", "fan-out/*", "--format=%(refname:short)").stdout.split()


def test_each_agent_gets_a_branch_and_the_checkout_is_untouched(repository, mocked):
    done = run(*mocked("fan_out.py", SCRIPT), "Greet; $(touch x)", "claude", "codex", "claude")
    assert done.returncode == 0, done.stderr
    assert [branch.split("/")[2] for branch in branches(repository)] == ["1-claude", "2-codex", "3-claude"]
    for branch in branches(repository):
        assert f"Done.\nDenied: make deploy\nBranch {branch}\n greet.py | 1 +" in done.stdout
        assert repository("show", f"{branch}:greet.py").stdout == "print('hi')\n"
        assert repository("log", "--format=%s", branch).stdout == "Greet; $(touch x)\nBegin\n"
    assert repository("status", "--short").stdout == ""
    assert len(repository("worktree", "list").stdout.splitlines()) == 1


def test_agents_that_fail_are_reported_and_leave_nothing(repository):
    done = run(sys.executable, EXAMPLE, "Greet", "claude", "../codx")
    assert done.returncode == 1
    assert "Failed: claude is not installed" in done.stdout and "Failed: unknown agent '../codx'" in done.stdout
    assert branches(repository) == [] and len(repository("worktree", "list").stdout.splitlines()) == 1


@pytest.mark.agents("claude")
def test_a_real_agent_beside_a_missing_one(agent, repository, use_model):
    # A relative path, since only the example knows where its worktrees are.
    with ScriptedModel({"": [CallTool("Write", {"file_path": "greet.py", "content": "hi\n"}), "Done."]}) as model:
        use_model(model, agent)
        done = run(sys.executable, EXAMPLE, "Greet", agent, "codex", agent)
    assert done.returncode == 0 and "codex is not installed" in done.stdout, done.stderr
    assert [repository("show", f"{branch}:greet.py").stdout for branch in branches(repository)] == ["hi\n"] * 2
