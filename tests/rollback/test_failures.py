"""A checkpoint or a rollback that fails, is cancelled or is killed costs no file, and can be tried again."""

import errno
import itertools
import os
import shutil
import tempfile

import anyio
import pytest

import teamster as t
from teamster.testing.mock.adapter import MockAdapter
from tests.platforms import needs_sh
from tests.rollback.support import contents, make_large, opened, refused, run_host, sh, state

pytestmark = needs_sh

BUSY_TURN = "echo edit > a; rm b; mv data/a.csv a.csv; mkdir n; echo new > n/new; rm -r d/e; echo file > d/e"


class Disk:
    """Fails its Nth change, and with `stays_full` all that follow."""

    def __init__(self, monkeypatch):
        self.left, self.stays_full = None, False
        for name in ("replace", "rename", "link", "mkdir", "unlink", "symlink"):
            monkeypatch.setattr(os, name, self._failing(getattr(os, name)))

    def _failing(self, real):
        def call(*args, **keywords):
            if self.left is not None:
                self.left -= 1
                if self.left == 0 or (self.left < 0 and self.stays_full):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*args, **keywords)

        return call


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.mark.parametrize("stays_full", [False, True])
async def test_a_rollback_that_fails_at_any_step_loses_nothing_and_can_be_tried_again(project, disk, stays_full):
    before = state(project)
    async with opened(project) as (session, turn):
        for step in itertools.count(3 + stays_full, 4):
            await turn(BUSY_TURN)
            after, precious = state(project), contents(project)
            disk.left, disk.stays_full = step, stays_full
            try:
                await session.rollback(files=True)
            except t.TeamsterError as error:
                disk.left = None
                assert "No space left" in str(error) and await session.history()
                assert stays_full or state(project) == after
                assert precious <= contents(project).union(*map(contents, await session.backups()))
                await session.rollback(files=True)
            steps_to_spare, disk.left = disk.left, None
            assert (state(project), await session.history()) == (before, [])
            for backup in await session.backups():
                shutil.rmtree(backup)
            if steps_to_spare and steps_to_spare > 0:
                break
    assert step > 20


async def test_the_files_stay_if_the_agent_will_not_forget_the_turn(project, monkeypatch):
    async def refuse(*_):
        raise t.TurnFailed("it could not roll back")

    before = state(project)
    async with opened(project) as (session, turn):
        await turn(BUSY_TURN)
        after = state(project)
        with monkeypatch.context() as patch, pytest.raises(t.TurnFailed):
            patch.setattr(MockAdapter, "rollback", refuse)
            await session.rollback(files=True)
        assert state(project) == after
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize("then", ["nothing", "another turn", "reopen"])
@pytest.mark.parametrize(
    ("edit", "conflicts"),
    [("true", ()), ("echo mine >> a", ("a",)), ("echo mine > d/new; rm d/e/c", ("d/e/c",))],
)
async def test_edits_after_a_failed_checkpoint_are_not_taken_for_the_turns(project, store, disk, edit, conflicts, then):
    def work():
        sh(project, "echo agent > a; rm b")
        disk.left, disk.stays_full = 1, True

    async def judge(session, turns=1):
        if conflicts:
            assert await refused(session, project, turns) == conflicts
        else:
            await session.rollback(turns, files=True)
            assert state(project) == before

    before = state(project)
    async with opened(project, store=store, session_id="s") as (session, turn):
        with pytest.raises(t.TeamsterError, match="No space left"):
            await turn(work)
        disk.left = None
        sh(project, edit)
        if then == "another turn":
            await turn("touch later")
        if then != "reopen":
            return await judge(session, 2 if then == "another turn" else 1)
    async with opened(project, store=store, session_id="s") as (session, _):
        return await judge(session)


async def test_after_a_kill_the_turns_edits_are_undone_and_the_users_are_not(project, store):
    before = state(project)
    for mine in (False, True):
        assert run_host(store, project, "sleep 0.05; echo agent > a; rm d/e/c; kill -9 $PPID")
        await anyio.sleep(0.2)  # a user takes longer than a tick of the clock
        if mine:
            sh(project, "echo mine >> b")
        async with opened(project, store=store, session_id="s") as (session, _):
            if mine:
                assert await refused(session, project) == ("b",)
            else:
                await session.rollback(files=True)
                assert state(project) == before


async def test_a_file_that_the_user_made_after_a_kill_stays(project, store):
    assert run_host(store, project, "sleep 0.05; echo agent > made; kill -9 $PPID")
    await anyio.sleep(0.2)
    sh(project, "echo mine > mine")
    async with opened(project, store=store, session_id="s") as (session, _):
        await session.rollback(files=True)
    assert ((project / "mine").exists(), (project / "made").exists()) == (True, False)


@pytest.mark.parametrize("step", [1, 2, 4, 7])
async def test_a_host_killed_at_a_turns_start_leaves_nothing_locked(project, store, step):
    before = state(project)
    assert run_host(store, project, "rm a", kill_at=step)
    async with opened(project, store=store, session_id="s") as (session, turn):
        await turn("rm b")
        await session.rollback(len([each for each in await session.history() if each.role == "user"]), files=True)
    assert state(project) == before


async def test_what_a_killed_git_or_a_power_cut_leaves_stops_nothing(project, store, tmp_path):
    for number in range(120):  # enough for git to write a pack
        (project / f"file{number}").write_text(str(number))
    before, options = state(project), {"store": store, "session_id": "s", "checkpoints": tmp_path / "shadow"}
    async with opened(project, **options) as (session, turn):
        await turn("true")
    [shadow] = (tmp_path / "shadow").iterdir()
    [index] = shadow.glob("objects/pack/*.idx")
    index.rename(index.with_suffix(".keep"))
    sh(shadow, "rm HEAD; touch HEAD.lock config.lock; : > files.json; : > running.json")
    async with opened(project, **options) as (session, turn):
        await turn("rm a file7")
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize("step", [9, 14, 19])
async def test_a_rollback_that_was_killed_can_be_finished(project, store, step):
    before = state(project)
    async with opened(project, store=store, session_id="s") as (session, turn):
        await turn(BUSY_TURN)
    assert run_host(store, project, "rollback", kill_at=step)
    async with opened(project, store=store, session_id="s") as (session, _):
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize("when", ["start", "end"])
async def test_a_cancel_stops_a_checkpoint_of_very_much_data(project, tmp_path, monkeypatch, when):
    def fill():
        for number in range(1000):  # 90 GiB in all, which would outlast the test's time limit
            make_large(project / f"part{number}", str(number).encode(), size=90 << 20)

    monkeypatch.setattr("teamster.engine.features.checkpoints.END_GRACE_SECONDS", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    async with opened(project) as (session, turn), anyio.create_task_group() as tasks:
        if when == "start":
            fill()
            await session.prompt("Go")
        else:
            tasks.start_soon(turn, fill)
        while not (list(tmp_path.glob("teamster-*/objects/pack/tmp_*")) and (project / "part999").exists()):
            await anyio.sleep(0.01)
        await session.cancel()
        assert session.status == "idle"
    assert len(list(project.glob("part*"))) == 1000
