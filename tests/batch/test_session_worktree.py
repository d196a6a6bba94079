"""`open(worktree=True)`."""

import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from teamster import (
    Agent,
    InMemoryStore,
    InvalidConfiguration,
    Job,
    Launcher,
    Policy,
    ProcessExited,
    Runtime,
    SessionBusy,
    SqliteStore,
    UnsupportedFeature,
)
from teamster.testing import Fail, ReadFile, RunCommand, Script, WriteFile
from tests.batch.support import ON_MOCK, branches, changed_on, git, leftovers, run_on_mock, users_state, write
from tests.platforms import needs_gits_shell

OPTIONS = {"worktree": True, "permissions": "allow_all", "hooks": ON_MOCK["hooks"]}
SCRIPT = {
    **{name: [WriteFile(name, f"{name}\n"), "Done."] for name in ("one", "two", "three")},
    "undo": RunCommand("git rm -q one"),
    "nest": RunCommand("git init -q inner && echo work>inner/file"),
    "talk": "Hello.",
}
KILLED = """
import os, sys
from teamster import SqliteStore, sync

session = sync.Runtime.with_mock("Hi.", store=SqliteStore(sys.argv[2])).open(
    "claude", cwd=sys.argv[1], session_id="s", worktree=True
)
for name in ("half", "ignored.log"):
    (session.info.cwd / name).touch()
os.kill(os.getpid(), 9)
"""


@pytest.fixture
async def runtime(anyio_backend):
    async with Runtime.with_mock(SCRIPT, store=InMemoryStore()) as runtime:
        yield runtime


async def work(runtime, cwd, *prompts, **options):
    """Opens the session `s`, or goes on with it. Returns its `Worktree` as of the close."""
    async with runtime.open("claude", cwd=cwd, **{"session_id": "s"} | OPTIONS | options) as session:
        for prompt in prompts:
            await session.run(prompt)
    return session.worktree


def files_on(repository, branch):
    return git(repository, "diff", "--name-only", "main", branch).split()


async def test_the_work_becomes_one_commit_and_the_dirty_checkout_stays_as_it_is(repository):
    write(repository, {"a.txt": "staged\n", "src/untracked": ""})
    git(repository, "add", "a.txt")
    before = users_state(repository)
    async with Runtime.with_mock(SCRIPT) as runtime:
        session = await runtime.open("claude", cwd=repository / "src", **OPTIONS)
        await session.run("one")
        git(session.info.cwd, "add", "one")
        git(session.info.cwd, "commit", "--message=The agent's own")
        await session.run("two")
        assert (session.info.cwd, session.worktree.branch) == (session.worktree.path / "src", None)
        assert (session.worktree.path / "a.txt").read_text() == "one\n"
        assert (await runtime.open("claude", cwd=repository)).worktree is None

    left = session.worktree
    assert left.branch.startswith(f"teamster/session/{session.id[:8]}")
    assert (changed_on(repository, left.branch), left.kept_folder) == (["src/one", "src/two"], None)
    assert (users_state(repository), leftovers(repository), left.repository) == (before, [], str(repository / ".git"))
    git(repository, "apply", feed=left.diff.encode())
    assert (repository / "src/two").read_text() == "two\n"


async def test_the_checkout_cannot_be_edited_and_relative_rules_hold_in_it_too(repository):
    before, src = users_state(repository), repository / "src"
    edits = [WriteFile(path, "") for path in (str(repository / "a.txt"), "../new")]
    reads = [ReadFile(str(src / name)) for name in (".env", "b.txt")]
    policy = Policy(deny=["read(.env)", f"edit({repository}/**)"])  # the second must not reach into the worktree
    async with Runtime.with_mock([[*edits, *reads]], store=InMemoryStore()) as runtime:
        async with runtime.open("claude", cwd=src, policy=policy, **OPTIONS) as session:
            result = await session.run("Go")
        refused = (await session.store.export(session.id))["steps"][1]["observation"]["results"][0]
    assert [tool.status for tool in result.tools] == ["denied", "completed", "denied", "completed"]
    assert f"Your copy of it is {session.worktree.path / 'a.txt'}." in refused["extra"]["denial"]
    assert (users_state(repository), changed_on(repository, session.worktree.branch)) == (before, ["new"])


async def test_no_change_leaves_no_branch(runtime, repository):
    left = await work(runtime, repository, "talk")
    assert (left.branch, left.diff, branches(repository), leftovers(repository)) == (None, "", ["main"], [])


@pytest.mark.parametrize("kind", ["folder", pytest.param("url", marks=needs_gits_shell)])
async def test_a_plain_folder_and_a_url_are_worked_on_and_reopened(runtime, repository, tmp_path, kind):
    write(plain := tmp_path / "plain", {"a.txt": "one\n"})
    await work(runtime, plain if kind == "folder" else repository.as_uri(), "one")
    async with runtime.reopen("s", hooks=OPTIONS["hooks"]) as session:
        await session.run("two")
    assert (bool(session.worktree.branch), branches(repository)) == (kind == "url", ["main"])
    assert [path.name for path in plain.iterdir()] == ["a.txt"]
    git(plain, "apply", feed=session.worktree.diff.encode())
    assert sorted(path.name for path in plain.iterdir()) == ["a.txt", "one", "two"]


async def test_it_holds_through_sleep_fallback_handoff_and_rollback(repository):
    script = Script([[WriteFile("one", ""), "Done."], Fail(429), [WriteFile("two", "")], [WriteFile("three", "")]])
    async with (
        Runtime.with_mock(script) as runtime,
        runtime.open("claude", cwd=repository, fallback=["codex"], checkpoints=True, **OPTIONS) as session,
    ):
        await session.run("First")
        await session.sleep()
        await session.run("Second")
        assert session.info.agent.id == "codex"
        await session.handoff("pi")
        await session.run("Third")
        assert (session.worktree.path / "three").exists()
        await session.rollback(files=True)
    assert (changed_on(repository, session.worktree.branch), leftovers(repository)) == (["one", "two"], [])


async def test_a_reopened_session_goes_on_in_the_same_folder_and_can_roll_back(runtime, repository):
    git(repository, "config", "core.autocrlf", "false")  # or the new checkout has other line ends, which is a conflict
    first = await work(runtime, repository, "one", "two", checkpoints=True)
    write(repository, {"later": ""})
    git(repository, "add", "later")
    git(repository, "commit", "--message=Later")

    async with runtime.reopen("s", hooks=OPTIONS["hooks"]) as session:
        assert (session.info.cwd, (await session.store.get("s")).cwd) == (first.path, str(repository))
        with pytest.raises(SessionBusy):
            await runtime.reopen("s", hooks=None)
        await session.rollback(files=True)
        await session.run("three")

    assert (changed_on(repository, first.branch), branches(repository)) == (["one", "three"], ["main", first.branch])
    tip = git(repository, "rev-parse", first.branch)
    assert await work(runtime, repository, "talk") == session.worktree
    assert git(repository, "rev-parse", first.branch) == tip


@pytest.mark.parametrize("change", ["add", "amend", "merge", "add and stay on it", "add meanwhile"])
async def test_what_the_user_does_to_the_branch_is_never_lost(runtime, repository, change):
    branch = (await work(runtime, repository, "one")).branch

    def commit(*flags):
        git(repository, "switch", branch)
        write(repository, {"mine": ""})
        git(repository, "add", "mine")
        git(repository, "commit", *(flags or ["--message=Mine"]))
        git(repository, "switch", branch if "stay" in change else "main")

    if change == "merge":
        git(repository, "merge", branch)
    elif change != "add meanwhile":
        commit(*["--amend", "--no-edit"] * (change == "amend"))
    async with runtime.reopen("s", hooks=OPTIONS["hooks"]) as session:
        if change == "add meanwhile":
            commit()
        users = git(repository, "rev-parse", branch)
        await session.run("two")
    left = await work(runtime, repository, "three")

    assert left.branch == (f"{branch}-2" if change.startswith("add ") else branch)
    assert git(repository, "merge-base", users, branch) == users
    if change == "add meanwhile":
        assert changed_on(repository, left.branch) == ["one", "three", "two"]
    else:
        assert git(repository, "rev-parse", f"{left.branch}^") == users
        assert git(repository, "diff", "--name-only", users, left.branch).split() == ["three", "two"]


async def test_it_goes_on_though_the_checked_out_branch_lacks_its_folder(runtime, repository):
    git(repository, "switch", "--create", "feature")
    write(repository, {"new/file": "", "new/ignored.log": ""})
    git(repository, "add", "new")
    git(repository, "commit", "--message=New")
    first = await work(runtime, repository / "new", "one")
    git(repository, "switch", "main")
    assert (await work(runtime, repository / "new", "two")).branch == first.branch
    assert files_on(repository, first.branch) == ["new/file", "new/one", "new/two"]


async def test_work_that_was_undone_does_not_come_back(runtime, repository):
    await work(runtime, repository, "one")
    assert files_on(repository, (await work(runtime, repository, "undo")).branch) == []
    assert changed_on(repository, (await work(runtime, repository, "two")).branch) == ["two"]


async def test_a_kept_folder_is_taken_up_as_it_is(runtime, repository):
    first = await work(runtime, repository, "one", "nest")
    await work(runtime, repository, "talk", session_id="other")
    second = await work(runtime, repository, "two")
    assert (first.kept_folder, second.kept_folder) == (str(first.path), str(first.path))
    assert ((first.path / "inner/file").read_text(), changed_on(repository, first.branch)) == ("work\n", ["one", "two"])


async def test_the_same_id_in_another_store_is_another_session(runtime, repository):
    first, second = (
        await work(runtime, repository, "one"),
        await work(runtime, repository, "two", store=InMemoryStore()),
    )
    assert [changed_on(repository, each.branch) for each in (first, second)] == [["one"], ["two"]]


async def test_a_stored_session_leaves_its_worktree_only_when_told_to(runtime, repository):
    await work(runtime, repository, "one")
    with pytest.raises(InvalidConfiguration, match="give worktree=True"):
        await runtime.open("claude", cwd=repository, session_id="s")
    async with runtime.reopen("s", worktree=False, hooks=None) as session:
        assert (session.info.cwd, session.worktree) == (repository, None)


@pytest.mark.parametrize("saved_by", [None, "session", "batch"])
async def test_the_work_of_a_killed_host_is_saved_and_goes_on(runtime, repository, tmp_path, saved_by):
    async with SqliteStore(tmp_path / "s.db") as store:
        first = await work(runtime, repository, "one", store=store)
        killed = subprocess.run([sys.executable, "-c", KILLED, repository, store.path])
        assert abs(killed.returncode) == 9
        if saved_by == "session":
            await work(runtime, repository, session_id="other")
        elif saved_by == "batch":
            await run_on_mock(SCRIPT, [Job("j", "talk", cwd=repository)])
        assert changed_on(repository, first.branch) == (["half", "one"] if saved_by else ["one"])

        async with runtime.reopen("s", store=store, **OPTIONS) as session:
            assert (first.path / "ignored.log").exists() == (not saved_by)
            await session.run("two")

    assert (changed_on(repository, first.branch), leftovers(repository)) == (["half", "one", "two"], [])
    assert branches(repository) == ["main", first.branch]


async def test_a_crash_of_the_agent_saves_the_work(repository, executable, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(repository / ".git"))
    agent = Agent.acp("synthetic", executable(Path(__file__).parents[1] / "synthetic_agent.py"))
    async with Runtime() as runtime:
        session = await runtime.open(agent, cwd=repository, worktree=True)
        assert not any("GIT_DIR" in each.environ() for each in processes_in(session.info.cwd))
        write(session.info.cwd, {"half": ""})
        with pytest.raises(ProcessExited):
            await session.run("fault exit")
    assert (changed_on(repository, session.worktree.branch), leftovers(repository)) == (["half"], [])


def processes_in(folder):
    found = [each for each in psutil.Process().children(recursive=True) if each.as_dict(["cwd"])["cwd"] == str(folder)]
    assert found
    return found


async def test_a_failed_or_cancelled_open_leaves_nothing(repository):
    async with Runtime.with_mock(SCRIPT, capabilities=[]) as runtime:
        with pytest.raises(UnsupportedFeature):
            await runtime.open("claude", cwd=repository, worktree=True, require=["steer"])
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: work(runtime, repository, session_id=None))
            while not any((repository / ".git").glob("worktrees/*")):
                await anyio.sleep(0)
            tasks.cancel_scope.cancel()
    assert (branches(repository), leftovers(repository)) == (["main"], [])


async def test_what_cannot_work_is_refused(runtime, repository):
    for options in ({"launcher": Launcher(["env"]), "cwd": "/srv"}, {"resume": "token"}, {"fork_from": "token"}):
        with pytest.raises(InvalidConfiguration, match=r"^worktree: "):
            await runtime.open("claude", worktree=True, **{"cwd": repository} | options)
    with pytest.raises(InvalidConfiguration, match="worktree differs from call to call"):
        await runtime.warm("claude", cwd=repository, worktree=True)
    with pytest.raises(InvalidConfiguration, match=r"^worktree: .*nowhere"):
        await runtime.open("claude", cwd=(repository / "nowhere").as_uri(), worktree=True)
    assert leftovers(repository) == []
