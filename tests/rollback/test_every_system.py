"""The main promises of checkpoints, with turns that need no shell, so that Windows runs them too."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import teamster as t
from teamster.store.backups import Backups
from teamster.store.files import real_path
from teamster.store.locations import state_folder
from tests.batch.support import git, make_repository, write
from tests.platforms import WINDOWS, needs_symlinks
from tests.rollback.support import opened, refused, run_host, state

on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows has this")
FILES = {
    ".gitignore": "data/\n",
    "crlf": "one\r\ntwo\r\n",
    "mixed": "one\ntwo\r\nthree",
    "binary": b"\0\r\n\x1a\n\xff",
    "locked": "read-only\n",
    "run.bat": "exit\r\n",
    "日本/deep/café.txt": "é\n",
    "data/only.csv": "the only copy\n",
}


@pytest.fixture
def project(tmp_path):
    write(folder := tmp_path / "my café", FILES)
    (folder / "locked").chmod(0o444)
    return folder


def write_read_only(file, content):
    if file.exists():
        file.chmod(0o644)
    file.write_bytes(content)
    file.chmod(0o444)


def busy_turn(project):
    write(project, {"crlf": "one\ntwo\n", "binary": b"\0", "new/er/file": "new\n"})
    write_read_only(project / "locked", b"changed\n")
    write_read_only(project / "new/locked", b"made\n")
    shutil.rmtree(project / "日本")
    write(project, {"日本": "now a file"})
    (project / "data/only.csv").rename(project / "only.csv")
    (project / "mixed").rename(project / "MIXED")


@pytest.mark.parametrize("is_repository", [False, True])
async def test_a_turn_is_undone_byte_for_byte_and_its_backup_brings_it_back(project, store, is_repository):
    if is_repository:
        make_repository(project, {"tracked": ""})
        git(project, "config", "core.ignorecase", "false")  # or git does not list a name whose case has changed
    before = state(project)
    async with opened(project, store=store) as (session, turn):
        await turn(lambda: busy_turn(project))
        after = state(project)
        await session.rollback(files=True)
        assert state(project) == before
        await session.restore_backup()
    changed = ("crlf", "binary", "locked", "new/locked", "日本")
    assert [state(project)[path] for path in changed] == [after[path] for path in changed]
    await store.remove(session.id)
    assert not list((state_folder() / "checkpoints").iterdir())


async def test_the_diff_applies_and_a_users_edit_is_a_conflict(project, tmp_path):
    before, copy = state(project), shutil.copytree(project, tmp_path / "copy")
    edits = {"crlf": "one\r\n2\r\n", "mixed": "1\ntwo\r\n3", "run.bat": "exit 1\r\n", "日本/new.cmd": "é\r\n"}
    async with opened(project) as (session, turn):
        diff = (await turn(lambda: write(project, edits))).diff
        git(copy, "-c", "core.autocrlf=false", "apply", feed=diff.encode())
        assert state(copy) == state(project) and "100755" not in diff
        write(project, {"日本/new.cmd": "mine"})
        assert await refused(session, project) == ("日本/new.cmd",)
        backup = await session.rollback(files=True, force=True)
    assert (state(project), (backup / "project/日本/new.cmd").read_bytes()) == (before, b"mine")


async def test_a_killed_rollback_can_be_finished(project, store):
    before, options = state(project), {"store": store, "session_id": "s"}
    async with opened(project, **options) as (_, turn):
        await turn(lambda: busy_turn(project))
    after = state(project)
    assert run_host(store, project, "rollback", kill_at=22)
    assert state(project) not in (before, after)
    async with opened(project, **options) as (session, _):
        await session.rollback(files=True)
    assert state(project) == before


def test_a_file_outside_of_the_project_is_restored_to_its_place(project, tmp_path):
    write_read_only(file := tmp_path / "outside", b"before")
    backup = (backups := Backups(project)).save([str(file)], copied=[str(file)])
    write_read_only(file, b"after")
    backups.restore(backup)
    assert file.read_bytes() == b"before"
    [copy] = backup.rglob("outside/**/outside")
    assert (copy.relative_to(backup).parts[1] == tmp_path.drive.replace(":", "%3A")) == WINDOWS


@on_windows
def test_a_folder_that_several_threads_make_has_one_real_path(tmp_path):
    def make(folder):
        (real := real_path(folder)).mkdir(parents=True, exist_ok=True)
        return real

    folders = [tmp_path / str(number // 3) / "a/b/c" for number in range(300)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(make, folders)) == folders


@on_windows
async def test_a_file_that_a_program_has_open_stops_a_rollback_until_it_is_closed(project):
    before = state(project)
    async with opened(project) as (session, turn):
        await turn(lambda: (write(project, {"new": "new"}), write_read_only(project / "locked", b"changed")))
        after = state(project)
        with (project / "locked").open("rb"), pytest.raises(t.TeamsterError, match="locked"):
            await session.rollback(files=True)
        assert state(project) == after
        await session.rollback(files=True)
    assert state(project) == before


@on_windows
@needs_symlinks
async def test_a_rollback_does_not_reach_through_a_junction(project, tmp_path):
    write(outside := tmp_path / "outside", {"file": "mine"})
    command = [os.environ["COMSPEC"], "/c", "mklink", "/j", project / "junction", outside]
    async with opened(project) as (session, turn):
        await turn(lambda: subprocess.run(command, check=True, capture_output=True))
        await session.rollback(files=True, force=True)
    assert (outside / "file").read_bytes() == b"mine"
