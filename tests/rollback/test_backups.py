"""Whatever a rollback removes or overwrites can be had back."""

import stat

import pytest

import teamster as t
from teamster import sync
from teamster.testing import CallMcp
from tests.platforms import needs_sh
from tests.rollback.support import opened, refused, sh, state

pytestmark = needs_sh


async def test_a_backup_outlasts_a_session_with_no_store_and_a_renamed_project(project):
    async with opened(project) as (session, turn):
        await turn("echo edit > a; chmod +x a; ln -sf b link; rm -r d/e; echo file > d/e; mkdir n; echo new > n/new")
        after = state(project)
        backup = await session.rollback(files=True)
    assert (backup / "project/n/new").read_text() == "new\n"
    assert stat.S_IMODE(backup.parent.stat().st_mode) == 0o700
    project = project.rename(project.with_name("renamed"))
    rolled_back = state(project)
    async with opened(project, checkpoints=False) as (session, _):
        assert await session.backups() == [backup]
        replaced = await session.restore_backup()
        assert state(project) == after
        assert await session.backups() == [replaced, backup]
        assert await session.restore_backup(str(backup)) is None
        await session.restore_backup(replaced)
    assert state(project).items() >= rolled_back.items()


async def test_force_saves_the_users_edits_and_what_stood_in_the_way(project):
    before = state(project)
    async with opened(project) as (session, turn):
        await turn("echo agent > a; rm b; rm -r d/e")
        sh(project, "echo mine >> a; mkdir b; echo notes > b/notes.log; ln -s .. d/e")
        mine = state(project)
        assert await refused(session, project) == ("a", "b/notes.log", "d/e")
        await session.rollback(files=True, force=True)
        assert state(project) == before
        await session.restore_backup()
    assert state(project) == mine


async def test_a_rollback_that_takes_nothing_makes_no_backup(project):
    async with opened(project) as (session, turn):
        await turn("rm a")
        assert (await session.rollback(files=True), await session.backups()) == (None, [])
        with pytest.raises(t.InvalidRequest, match="has no backup"):
            await session.restore_backup()
        with pytest.raises(t.InvalidRequest, match="needs files=True"):
            await session.rollback(force=True)


async def test_another_folder_or_tenant_cannot_restore_a_backup(project, store, tmp_path):
    async with opened(project, store=store.scoped("one")) as (session, turn):
        await turn("echo secret > new")
        backup = await session.rollback(files=True)
        with pytest.raises(t.InvalidRequest, match="no such backup"):
            await session.restore_backup(tmp_path)
    (other := tmp_path / "other").mkdir()
    for folder, tenant in ((project, "two"), (other, "one")):
        async with opened(folder, store=store.scoped(tenant)) as (session, _):
            with pytest.raises(t.InvalidRequest, match="has no backup"):
                await session.restore_backup(backup)
        assert not (folder / "new").exists()


async def test_nothing_is_rolled_back_if_nothing_can_be_saved(project, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    async with opened(project) as (session, turn):
        await turn("echo new > new")
        after = state(project), await session.history()
        with pytest.raises(t.TeamsterError, match="backup"):
            await session.rollback(files=True)
        assert (state(project), await session.history()) == after


async def test_teamsters_own_files_in_the_project_are_not_rolled_back(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    async with t.SqliteStore(project / "sessions") as store, opened(project, store=store) as (session, turn):
        assert (await turn("echo new > sessions.py")).diff.count("diff --git") == 1
        await session.rollback(files=True)
        assert (await store.history(session.id), (project / "sessions.py").exists()) == ([], False)


def test_the_blocking_face(project):
    @t.tool
    def act() -> None:
        """Make a file."""
        (project / "new").write_text("made")

    with sync.Runtime.with_mock([[CallMcp("host", "act")]]) as runtime:
        session = runtime.open("claude", cwd=project, checkpoints=True, tools=[act])
        session.run("Go")
        (project / "new").write_text("mine")
        backup = session.rollback(files=True, force=True)
        assert (session.backups(), (project / "new").exists()) == ([backup], False)
        session.restore_backup(backup)
    assert (project / "new").read_text() == "mine"
