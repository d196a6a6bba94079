"""What a read-only session lets through. The lists are model-labelled, and real Bash checks the labels."""

import shutil
import sys

import pytest

from tests.control.shell_lines import (
    changes,
    contents,
    denied_when_read_only,
    is_installed,
    make_project,
    make_repository,
    read_lines,
    restore,
    run_in_bash,
)
from tests.platforms import needs_sh

LOOKING = read_lines("looking")
CHANGING = read_lines("changing")

pytestmark = pytest.mark.usefixtures("bash_only")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path)


async def test_lines_that_only_look_run(project):
    assert await denied_when_read_only(LOOKING, project) == []


async def test_under_one_in_ten_of_the_lines_that_the_rules_were_not_tuned_for_is_denied(project):
    lines = read_lines("held_out")
    assert len(await denied_when_read_only(lines, project)) < len(lines) / 10


async def test_lines_that_change_something_are_denied(project):
    lines = [line.removeprefix("? ") for line in CHANGING]
    assert await denied_when_read_only(lines, project) == lines


async def test_lines_whose_effect_cannot_be_known_are_denied(project):
    lines = ["$a", "ls '", "sudo ls", "nohup ls", "find . $a", "find *", "sed -f a", "echo $((a))", "git -c a=b status"]
    lines += ["cd $a; sort *.csv", "python -c 1", "tree -R", "ls() { ls; }; ls", "cat < $a", "git log --help"]
    lines += ["git config a.b$(wc -l < a)", "uniq $(seq 1 2)"]  # on macOS, wc puts a blank before its count
    lines += ["arch -arm64 touch out"]  # and arch runs a program
    assert await denied_when_read_only(lines, project) == lines


async def test_a_wildcard_is_denied_once_a_file_would_make_it_an_option(project):
    lines = ["sort *.csv", "for f in src/*.py; do sort $f; done"]
    assert await denied_when_read_only(lines, project) == []
    for name in ("-o.csv", "src/a -o.py"):
        (project / name).touch()
    assert await denied_when_read_only(lines, project) == lines


@needs_sh
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_looking_lines_leave_the_disk_alone(tmp_path):
    before = contents(make_repository(tmp_path))
    lines = [line for line in LOOKING if is_installed(line)]
    assert len(lines) > 100
    for line in lines:
        run_in_bash(line, tmp_path)
        assert not changes(tmp_path, before), line


@pytest.mark.skipif(sys.platform != "linux", reason="the lines are written for GNU's tools and Bash 5")
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_changing_lines_change_the_disk(tmp_path):
    lines = [line for line in CHANGING if not line.startswith("? ") and is_installed(line)]
    assert len(lines) > 100
    before = contents(make_repository(tmp_path))
    unchanged = []
    for line in lines:
        run_in_bash(line, tmp_path)
        unchanged += [] if changes(tmp_path, before) else [line]
        restore(tmp_path, before)
    assert unchanged == []
