import subprocess
import sys
from pathlib import Path

from tests.platforms import slow_in_wine

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "fan_out.py"
SCRIPT = {"": [{"type": "write_file", "path": "greet.py", "content": "print('hi')\n"}, "Done\x1b."]}


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def branches(git):
    return git("branch", "--list", "teamster/*", "--format=%(refname:short)").stdout.split()


@slow_in_wine
def test_each_agent_gets_a_branch_and_the_checkout_is_untouched(repository, mocked):
    done = run(*mocked("fan_out.py", SCRIPT), "Greet", "claude", "codex")
    assert done.returncode == 0, done.stderr
    assert [branch.split("/")[2] for branch in branches(repository)] == ["fan-out-claude", "fan-out-codex"]
    for branch in branches(repository):
        assert f"passed, on {branch}\nDone.\ndiff --git a/greet.py" in done.stdout
        assert repository("show", f"{branch}:greet.py").stdout == "print('hi')\n"
    assert repository("status", "--short").stdout == ""
    assert len(repository("worktree", "list").stdout.splitlines()) == 1


@slow_in_wine
def test_an_agent_that_fails_is_reported_and_leaves_nothing(repository):
    done = run(sys.executable, EXAMPLE, "Greet", "claude")
    assert done.returncode == 1 and "error, on no branch\nclaude is not installed" in done.stdout
    assert branches(repository) == [] and len(repository("worktree", "list").stdout.splitlines()) == 1
