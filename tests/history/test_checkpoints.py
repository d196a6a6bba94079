import os
import shutil
import tempfile

import pytest

import teamster as t
from teamster.testing import CallMcp, Pause, Script
from teamster.testing.mock.adapter import MockAdapter
from tests.history.support import texts


def writes(name, text):
    return CallMcp("host", "put", {"name": name, "text": text})


@pytest.fixture
def start(play, project):
    """The files change behind the agent's reports, as they do by a shell command."""
    (project / "a").write_bytes(b"old\n")

    @t.tool
    async def put(name: str, text: str | None) -> None:
        """Write or delete a file."""
        (project / name).unlink() if text is None else (project / name).write_bytes(text.encode())

    return lambda script, **options: play(script, **{"checkpoints": True, "tools": [put], **options})


def files(project):
    return {path.name: path.read_text() for path in project.iterdir()}


async def test_each_turn_has_its_diff_and_can_be_undone(start, project, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script = [[writes("a", "mid\n")], [writes("a", None), writes("b", "new\n")], "Hi."]
    session = await start(script, commands=t.BUILTIN_COMMANDS)
    first, second, third = [(await session.run(text)).diff for text in "123"]
    assert (first.endswith("-old\n+mid\n"), "-mid\n" in second, "+new\n" in second, third) == (True, True, True, "")
    whole = (await session.run("/diff")).text
    assert ("-old\n" in whole, "mid" in whole, whole) == (True, False, await session.diff())
    (project / "mine").write_text("kept")
    await session.rollback(2, files=True)
    assert files(project) == {"a": "mid\n", "mine": "kept"}
    assert await session.diff() == first
    await session.aclose()
    assert os.listdir(scratch) == []


async def test_a_conflict_changes_neither_files_nor_history(start, project):
    session = await start([[writes("a", "theirs"), writes("b", "new")]])
    await session.run("Go")
    (project / "a").write_text("mine")
    history = await session.history()
    with pytest.raises(t.RollbackConflict) as caught:
        await session.rollback(files=True)
    assert (list(caught.value.paths), await session.history()) == (["a"], history)
    assert files(project) == {"a": "mine", "b": "new"}


async def test_files_come_back_after_a_restart_on_another_agent(start, project, store):
    async with await start([[writes("a", None)]], store=store, session_id="s") as first:
        await first.run("Go")
    second = await start("Hi.", agent="codex", store=store, session_id="s")
    await second.rollback(files=True)
    assert (files(project), await texts(second)) == ({"a": "old\n"}, [])


@pytest.mark.parametrize("how", ["cancel", "slow_snapshot", "restart", "close", "kill"])
async def test_an_edit_after_a_cut_turn_is_not_taken_for_its_own(start, project, store, tmp_path, monkeypatch, how):
    options = {"store": store, "session_id": "s", "checkpoints": tmp_path / "shadow"}
    session = await start(script := Script([[writes("a", None), writes("b", "new\n"), Pause()]]), **options)
    await session.prompt("Go")
    await script.pause().wait()
    if how == "restart":
        monkeypatch.setattr(MockAdapter, "interrupt", lambda self: None)
        monkeypatch.setattr("teamster.engine.timers.CANCEL_GRACE_SECONDS", 0.01)
    if how == "slow_snapshot":
        monkeypatch.setattr("teamster.engine.features.checkpoints.END_GRACE_SECONDS", 0)
    if how in ("cancel", "slow_snapshot", "restart"):
        await session.cancel()
        assert {"-old", "+new"} <= {*(await session.diff()).splitlines()}
    else:
        left = shutil.copytree(tmp_path / "shadow", tmp_path / "as-a-kill-leaves-it")
        await session.aclose()
        session = await start("Hi.", **options | ({"checkpoints": left} if how == "kill" else {}))
    (project / "mine").write_text("kept")
    await session.rollback(files=True)
    assert files(project) == {"a": "old\n", "mine": "kept"}


async def test_what_needs_checkpoints_says_so(play, store):
    async with await play("Hi.", capabilities=["resume"], store=store, session_id="s") as session:
        assert (await session.run("Go")).diff is None
        for call in (session.diff, lambda: session.rollback(files=True)):
            with pytest.raises(t.UnsupportedFeature, match="checkpoints=True"):
                await call()
    with pytest.raises(t.InvalidRequest, match="has no checkpoint"):
        await (await play("Hi.", store=store, session_id="s", checkpoints=True)).rollback(files=True)
