"""An agent's own rollback of files, without checkpoints, loses nothing."""

import subprocess

import pytest

import teamster as t
from teamster.testing import RunCommand, WriteFile
from tests.rollback.support import contents, make_large, refused, sh, state

pytestmark = [pytest.mark.agents("claude", "opencode", "grok"), pytest.mark.timeout(300)]


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    sh(
        folder,
        """echo data/ > .gitignore; mkdir data src; echo 'the survey' > data/a.csv; echo 'the notes' > notes.txt
        echo 'the code' > src/code.py; git init -q; git add .gitignore src
        git -c user.name=A -c user.email=a@example.com commit -qm first; echo 'not committed' >> src/code.py""",
    )
    return folder


@pytest.fixture
def start(agent, runtime, scripted, project):
    def start(script):
        start.model = scripted(script | {"": "Noted."})
        return runtime.open(agent, **start.model.options(agent, cwd=project), permissions="allow_all")

    return start


def files(project):
    return {path: each for path, each in state(project).items() if not path.startswith(".git/")}


async def test_turns_are_undone_one_by_one_and_what_is_removed_is_saved(start, project):
    before = files(project)
    script = {name: [WriteFile("made.txt", name), "Done."] for name in ("walrus", "narwhal")}
    async with start(script) as session:
        await session.run("walrus")
        await session.run("narwhal")
        (project / "mine.txt").write_text("no concern of the agent's")
        second = await session.rollback(files=True)
        assert (project / "made.txt").read_text() == "walrus"
        first = await session.rollback(files=True)
        (project / "mine.txt").unlink()
        assert (files(project), contents(first), contents(second)) == (before, {b"walrus"}, {b"narwhal"})
        await session.restore_backup(second)
    assert (project / "made.txt").read_text() == "narwhal"


async def test_a_file_that_the_user_added_to_is_a_conflict(start, project):
    async with start({"walrus": [WriteFile("made.txt", "the agent's\n"), "Done."]}) as session:
        await session.run("walrus")
        sh(project, "echo mine >> made.txt")
        assert await refused(session, project) == ("made.txt",)
        await session.run("narwhal")
        assert await refused(session, project, 2) == ("made.txt",)
        backup = await session.rollback(2, files=True, force=True)
    assert (contents(backup), (project / "made.txt").exists()) == ({b"the agent's\nmine\n"}, False)


@pytest.mark.parametrize(
    ("steps", "edit"),
    [
        (["mv notes.txt renamed.txt"], "true"),
        (["cp notes.txt copy.txt; rm notes.txt"], "true"),
        (["mv src lib"], "true"),
        (["mv data/a.csv a.csv"], "true"),
        ([": > .gitignore"], "true"),
        ([WriteFile("made.txt", "x"), "mv data/a.csv made.txt"], "true"),
        (["echo agent > by-shell.txt; echo agent >> notes.txt"], "echo mine | tee -a by-shell.txt notes.txt"),
        ([], "echo mine >> earlier.txt"),
    ],
    ids=["rename", "copy", "folder", "ignored", "unignored", "moved over", "shell", "kept turn"],
)
async def test_what_existed_or_the_user_wrote_is_still_in_the_project(start, project, steps, edit):
    def lines():
        return {line for _, content in files(project).values() if content for line in content.splitlines()}

    steps = [RunCommand(step) if isinstance(step, str) else step for step in steps]
    script = {"walrus": [WriteFile("earlier.txt", "earlier\n"), "Done."], "narwhal": [*steps, "Done."]}
    async with start(script) as session:
        await session.run("walrus")
        before = lines() - {b"data/"}
        assert all(call.status == "completed" for call in (await session.run("narwhal")).tools)
        sh(project, edit)
        after, history = files(project), await session.history()
        mine = {path for path, (_, content) in after.items() if content and b"mine" in content}
        try:
            await session.rollback(files=True)
        except t.RollbackConflict:
            kept = {path: each for path, each in files(project).items() if each[1] is not None or path in after}
            assert (kept, await session.history()) == (after, history)
        assert before <= lines() and all(files(project)[path] == after[path] for path in mine)
        remembered = len(await session.history()) == len(history)
        await session.run("penguin")
    request = [each for each in start.model.requests if not each.side][-1]
    assert ("walrus" in request.text, "narwhal" in request.text) == (True, remembered)


@pytest.mark.agents("opencode")
async def test_what_a_command_made_is_removed_when_that_loses_nothing(start, project):
    before = files(project)
    async with start({"walrus": [RunCommand("echo new > new.txt; echo more >> notes.txt"), "Done."]}) as session:
        await session.run("walrus")
        backup = await session.rollback(files=True)
    assert (files(project), contents(backup)) == (before, {b"new\n", b"the notes\nmore\n"})


async def test_a_large_file_moved_over_the_agents_is_kept_and_a_refusal_can_be_forced(start, project):
    make_large(project / "data" / "big", size=101 << 20)
    big = state(project / "data")["big"][1]
    script = {"walrus": [WriteFile("notes.txt", "edited\n"), RunCommand("mv data/big notes.txt"), "Done."]}
    async with start(script) as session:
        await session.run("walrus")
        for _ in range(2):
            assert await refused(session, project) == ("notes.txt",)
        assert await session.backups() == []
        backup = await session.rollback(files=True, force=True)
        assert await session.history() == []
    assert (contents(backup), (project / "notes.txt").read_text()) == ({big}, "the notes\n")


async def test_a_servers_ignored_log_is_left_alone(start, project):
    writing = "exec > data/server.log; while :; do echo line; sleep 0.005; done"
    with subprocess.Popen(["sh", "-c", writing], cwd=project) as server:
        try:
            async with start({"walrus": [WriteFile("made.txt", "x"), "Done."]}) as session:
                await session.run("walrus")
                log = (project / "data" / "server.log").stat()
                assert contents(await session.rollback(files=True)) == {b"x"}
        finally:
            server.kill()
    assert (project / "data" / "server.log").stat().st_ino == log.st_ino


@pytest.mark.agents("opencode")
async def test_an_edit_between_two_commands_is_a_conflict(start, project):
    script = {name: [RunCommand(f"echo {name} >> notes.txt"), "Done."] for name in ("walrus", "narwhal")}
    async with start(script) as session:
        await session.run("walrus")
        sh(project, "echo mine >> notes.txt")
        await session.run("narwhal")
        assert await refused(session, project, 2) == ("notes.txt",)
