"""`--worktree`, and the preset's key."""

import shlex

import pytest

from teamster import Runtime
from teamster.testing import Fail, WriteFile
from tests.batch.support import branches, carry_out, changed_on, git, make_repository
from tests.platforms import slow_in_wine


@pytest.fixture(autouse=True)
def writes_happen(monkeypatch):
    real = Runtime.open
    hooks = {"pre_tool_use": [carry_out]}
    monkeypatch.setattr(Runtime, "open", lambda *args, **options: real(*args, hooks=hooks, **options))


@pytest.mark.parametrize("flags", [["--worktree"], ["--presets", "../presets.toml", "--preset", "apart"]])
@slow_in_wine
def test_run_names_the_branch_also_after_a_failure(cli, mock, project, flags):
    make_repository(project)
    (project.parent / "presets.toml").write_text("[apart]\nworktree = true")
    mock([[WriteFile("new", ""), Fail(500)]])
    ran = cli("run", "go", "-p", "allow_all", *flags)
    _, branch = branches(project)
    assert ran.code and f"The work is on the branch {branch}\n" in ran.err
    assert changed_on(project, branch) == ["new"] and not (project / "new").exists()


def test_run_says_how_to_get_the_work_on_a_plain_folder(cli, mock, project):
    mock({name: [WriteFile(name, "text\n"), "Done."] for name in ("new", "later")})
    ran, later = (cli("run", name, "-p", "allow_all", "--worktree") for name in ("new", "later"))
    assert ran.err.partition("To see the work: ")[2] != later.err.partition("To see the work: ")[2]
    assert "--resume" not in ran.err and not (project / "new").exists()
    _, *shown = shlex.split(ran.err.partition("To see the work: ")[2])
    git(project, "apply", feed=f"{git(project, *shown)}\n".encode())
    assert (project / "new").read_text() == "text\n"
