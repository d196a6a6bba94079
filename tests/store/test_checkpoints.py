import os
import shutil
import stat
import subprocess
import sys

import pytest

from teamster.model.errors import InvalidRequest, RollbackConflict, TeamsterError, UnsupportedFeature
from teamster.store import snapshots
from teamster.store.checkpoints import DIFF_LIMIT, Checkpoints
from tests.platforms import needs_sh

pytestmark = needs_sh

COMMIT = "git init -q && git add -A && git commit -qm first"


class Project:
    def __init__(self, root, shadow):
        self.root, self.shadow = root, shadow
        self.env = dict(os.environ)
        root.mkdir()

    @property
    def checkpoints(self):
        """A new one each time, as after a restart."""
        return Checkpoints(self.root, self.shadow)

    def sh(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.root, env=self.env, check=True, capture_output=True)

    def turn(self, turn_id, script):
        self.checkpoints.begin(turn_id)
        self.sh(script)
        return self.checkpoints.end(turn_id)

    def undo(self, *turn_ids):
        self.checkpoints.restore(self.checkpoints.plan(turn_ids))

    def conflicts(self, *turn_ids):
        state = self.state()
        with pytest.raises(RollbackConflict) as caught:
            self.undo(*turn_ids)
        assert self.state() == state
        return caught.value.paths

    def state(self):
        """Everything, with the user's .git."""
        return {
            str(path.relative_to(self.root)): (
                path.lstat().st_mode,
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            )
            for path in self.root.rglob("*")
        }


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (tmp_path / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n[core]\nexcludesFile = ~/ignore\n")
    (tmp_path / "ignore").write_text("*.global\n")
    project = Project(tmp_path / "project", tmp_path / "state" / "shadow")
    project.sh("echo one > a; echo two > b; mkdir -p d/e; echo three > d/e/c; ln -s a link; chmod 600 b")
    return project


@pytest.fixture(params=["plain", "repository", "subfolder", "untracked subfolder", "ignored subfolder"])
def anywhere(request, project):
    outer = "cd ..; git init -q; "
    scripts = {
        "plain": "",
        "repository": COMMIT,
        "subfolder": outer + "git add project",
        "untracked subfolder": outer,
        "ignored subfolder": outer + "echo '*' > .gitignore",
    }
    project.sh(scripts[request.param])
    return project


def test_a_turn_is_shown_and_undone_in_any_folder(anywhere):
    before = anywhere.state()
    diff = anywhere.turn("1", "echo more >> a; rm b; mv d/e/c moved; mkdir -p n/m; echo new > n/m/new")
    assert "--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n one\n+more\n" in diff
    assert "rename from d/e/c\nrename to moved\n" in diff
    assert anywhere.checkpoints.end("1") == diff
    assert anywhere.checkpoints.plan(["1"]).paths == ("a", "b", "d/e/c", "moved", "n/m/new")
    anywhere.undo("1")
    assert anywhere.state() == before
    assert stat.S_IMODE(anywhere.shadow.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "script",
    [
        "chmod +x a; chmod 644 b",
        "rm link a; ln -s nowhere link; ln -s b a",
        "rm a; mkdir -p a/x a/empty; echo in > a/x/y",
        "rm -r d; echo file > d",
        "mv d other; ln -s other d",
        "rm -r ./*",
        "echo a > .gitignore; echo ONE > a",
    ],
)
def test_what_a_shell_command_did_is_undone(project, script):
    project.sh(COMMIT)
    before = project.state()
    project.turn("1", script)
    project.undo("1")
    assert project.state() == before


def test_an_edit_that_keeps_size_and_time_is_seen(project, monkeypatch):
    monkeypatch.setattr(snapshots, "SETTLED_NS", 0)
    assert project.turn("0", "sleep 0.02") == ""
    assert "+ONE" in project.turn("1", "cp -p a ../old; echo ONE > a; touch -r ../old a")


def test_odd_names_and_bytes(project):
    names = ["new\nline", "-rf", "*", "[ab]", ":(top)x", 'q"\\', "tab\t ", "é"]
    names += [os.fsdecode(b"\xff")] if sys.platform == "linux" else []  # macOS takes only Unicode
    for name in names:
        (project.root / name).write_bytes(b"caf\xe9\r\n")
    before = project.state()
    project.checkpoints.begin("../1")
    for name in names:
        (project.root / name).rename(project.root / f"{name}2")
        (project.root / f"{name}2").write_bytes(b"")
    assert project.checkpoints.end("../1").encode().count("-caf\ufffd\r\n".encode()) == len(names)
    project.undo("../1")
    assert project.state() == before


def test_the_users_filters_hooks_and_environment_play_no_part(project, tmp_path, monkeypatch):
    project.sh(rf"""{COMMIT}
        printf '#!/bin/sh\ntouch {tmp_path}/ran\n' > ../spy; chmod +x ../spy
        for hook in post-index-change reference-transaction; do cp ../spy .git/hooks/$hook; done
        for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external; do
            git config --global $key {tmp_path}/spy
        done
        git config --global core.autocrlf true
        echo '* text eol=crlf ident filter=x diff=x' > .gitattributes; printf '$Id: x $\r\nlf\n' > a""")
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_TRACE"):
        monkeypatch.setenv(name, str(tmp_path / "ran"))
    before = project.state()
    assert "-$Id: x $\r\n-lf\n" in project.turn("1", "echo x > a")
    project.undo("1")
    assert project.state() == before
    assert not (tmp_path / "ran").exists()


def test_ignored_files_are_left_alone(anywhere):
    anywhere.sh("printf '*.log\nbuild/\n' > .gitignore; mkdir -p logs out/build; touch logs/a.log out/build/x x.global")
    script = "for f in logs/a.log out/build/x out/build/y x.global logs/new out/new; do echo secret > $f; done"
    anywhere.turn("1", script)
    assert anywhere.checkpoints.plan(["1"]).paths == ("logs/new", "out/new")


def test_a_file_that_stops_being_ignored_was_not_created(anywhere):
    anywhere.sh("printf '.env\nbuild/\n' > .gitignore; mkdir -p u/build; touch u/v")
    anywhere.sh("echo secret | tee .env u/.env d/.env u/build/x")
    before = anywhere.state()
    assert "secret" not in anywhere.turn("1", "rm .gitignore")
    anywhere.undo("1")
    assert anywhere.state() == before


def test_nested_repositories_and_submodules_are_covered_by_their_own_rules(project):
    project.sh(f"cd d; {COMMIT}; echo mine >> .git/info/exclude; cd ..; {COMMIT}; echo ours >> .git/info/exclude")
    project.sh("echo b > .gitignore; git init -q nested; echo x > nested/x")
    before = project.state()
    project.turn("1", "rm b d/e/c nested/x; touch d/new d/mine ours")
    assert project.checkpoints.plan(["1"]).paths == ("b", "d/e/c", "d/new", "nested/x")
    project.undo("1")
    project.sh("rm d/mine ours")
    assert project.state() == before


def test_other_peoples_work_in_other_files_stays(project):
    project.turn("1", "echo agent > a")
    project.sh("echo user > b")
    project.turn("2", "echo again > a; echo agent > b")
    project.sh("echo user > d/e/c")
    project.undo("1", "2")
    assert [(project.root / name).read_text() for name in ("a", "b", "d/e/c")] == ["one\n", "user\n", "user\n"]


def test_turns_are_undone_one_after_another(project):
    before = project.state()
    project.turn("1", "echo 1 > a")
    project.turn("2", "echo 2 > a")
    project.undo("2")
    project.undo("1")
    assert project.state() == before


def test_every_conflict_is_named(project):
    project.turn("1", "echo agent | tee a new fine; rm b")
    project.sh("echo user > a")
    project.turn("2", "echo again > a")
    project.sh("echo user > b; rm new")
    assert project.conflicts("1", "2") == ("a", "b", "new")


def test_what_stands_in_the_way_is_a_conflict(project):
    project.turn("1", "rm -r a d; mkdir a; touch a/made")
    project.sh("touch a/mine a/x.global; mkdir ../outside; ln -s ../outside d")
    assert project.conflicts("1") == ("a/mine", "a/x.global", "d")


def test_a_change_after_the_plan_is_a_conflict(project):
    project.turn("1", "echo agent > a")
    plan = project.checkpoints.plan(["1"])
    project.sh("echo user > a")
    with pytest.raises(RollbackConflict, match="'a'"):
        project.checkpoints.restore(plan)


def test_a_cut_turn_ends_at_the_next_begin_or_now(project):
    before = project.state()
    project.checkpoints.begin("1")
    project.sh("rm a")
    project.checkpoints.begin("2")
    project.sh("rm b")
    assert project.checkpoints.plan(["2"]).paths == ("b",)
    project.undo("1", "2")
    assert project.state() == before


def test_a_turn_with_no_checkpoint(project):
    project.turn("1", "rm a")
    with pytest.raises(InvalidRequest, match="'2' has no checkpoint"):
        project.checkpoints.plan(["1", "2"])
    assert project.checkpoints.plan(["1", "2"], known_only=True).paths == ("a",)


def test_a_long_diff_is_cut_and_the_file_still_comes_back(project):
    (project.root / "big").write_text("a line of text\n" * 200_000)
    before = project.state()
    diff = project.turn("1", "rm big")
    assert diff.endswith("text\n[The diff is cut at 1 MiB. Files changed in all: 1.]\n")
    assert len(diff) < DIFF_LIMIT + 100
    project.undo("1")
    assert project.state() == before


def test_a_shadow_inside_the_project_is_no_part_of_it(project):
    project.shadow = project.root / "state"
    project.turn("1", "rm a; mkfifo pipe")
    assert project.checkpoints.plan(["1"]).paths == ("a",)


def test_lost_content_stops_a_rollback_before_it_starts(project):
    project.turn("1", "rm a; touch new")
    for folder in (project.shadow / "objects").glob("??"):
        shutil.rmtree(folder)
    with pytest.raises(TeamsterError, match="damaged"):
        project.undo("1")
    assert (project.root / "new").exists()


def test_without_git(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.root))
    with pytest.raises(UnsupportedFeature, match="git, which is not on PATH"):
        project.checkpoints.begin("1")
