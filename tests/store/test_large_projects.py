"""The short cuts for a large project see all that the long way sees."""

import os
import shutil
import subprocess
import time

import pytest

from teamster.store import git, listing
from teamster.store.checkpoints import Checkpoints
from teamster.store.file_times import has_reliable_times
from tests.platforms import needs_sh

pytestmark = needs_sh

FILES = """
mkdir -p home/.config/git top/project && cd top/project && mkdir -p d/e empty logs
echo one > a; echo two > d/b; echo three > d/e/c; : > nothing; ln -s a link; echo x > logs/x.log; echo y > y.log
echo '*.log' > .gitignore; printf '.gitignore\\nhidden\\n' > d/.gitignore; echo h > d/hidden; echo u > u.own
: > ../.gitignore; : > ../../home/.config/git/ignore; echo '*.own' > ../../home/own
"""
PLACES = {"repository": "git init -q; git add a d", "plain": "", "subfolder": "git init -q ..; git add a"}
CHANGES = [
    ("repository", "cp -p a ../was; echo ONE > a; touch -r ../was a"),
    ("repository", "chmod 600 a; chmod 700 d; ln -sfn d/b link; echo now > nothing; rm d/e/c"),
    ("repository", "echo new > empty/new; echo new > logs/new; echo more >> y.log"),
    ("repository", "mv d ../moved; ln -s ../moved d"),
    ("repository", ": > .gitignore"),
    ("repository", "echo .gitignore > d/.gitignore"),
    ("repository", "git add -f y.log"),
    ("repository", "echo u.own >> .git/info/exclude"),
    ("repository", "echo u.own > ~/.config/git/ignore"),
    ("repository", "git config core.excludesFile '~/own'"),
    ("repository", "rm ../../shadow/stamps; echo ONE > a"),
    ("plain", "git config --global core.excludesFile '~/own'"),
    ("plain", "git init -q ..; git add -f y.log"),
    ("subfolder", "echo u.own > ../.gitignore"),
]


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def seen(checkpoints, turn):
    checkpoints.begin(turn)
    visible, ignored, folders = checkpoints._folder.listing()
    return sorted(visible), ignored, folders, {path: entry.version for path, entry in checkpoints._files.items()}


def test_no_change_is_missed_and_an_unchanged_project_is_not_examined_again(tmp_path, monkeypatch):
    """One test, since the files must first be two seconds old."""
    if not has_reliable_times(tmp_path):
        pytest.skip("on this file system there are no short cuts")
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(listing, "MANY_FILES", 1)
    for place, script in PLACES.items():
        (tmp_path / place).mkdir()
        sh(tmp_path / place, f"{FILES}{script}")
    for number, (place, _) in enumerate(CHANGES):
        shutil.copytree(tmp_path / place, tmp_path / str(number), symlinks=True)
    time.sleep(listing.SETTLED_NS / 1e9)
    commands, examined, start, lstat = [], [], git._Command.__init__, os.lstat
    monkeypatch.setattr(git._Command, "__init__", lambda *args: commands.extend(args[1]) or start(*args))
    monkeypatch.setattr(os, "lstat", lambda path, **more: examined.append(str(path)) or lstat(path, **more))

    for number, (_, change) in enumerate(CHANGES):
        folder = tmp_path / str(number)
        monkeypatch.setenv("HOME", str(folder / "home"))
        checkpoints = Checkpoints(project := folder / "top" / "project", folder / "shadow")
        checkpoints.begin("first")
        checkpoints.end("first")
        del commands[:], examined[:]
        before = seen(checkpoints, "second")
        assert "ls-files" not in commands
        assert str(project.resolve() / "a") not in examined
        checkpoints.end("second")
        sh(project, change)
        assert before != seen(checkpoints, "third") == seen(Checkpoints(project, folder / "fresh"), "first"), change
        assert checkpoints.end("third") == "", "an edit between turns is no part of the next"
