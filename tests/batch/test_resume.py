"""Stopping a batch, killing it, and running it again."""

import sys
from pathlib import Path

import anyio
import pytest

from teamster import InMemoryStore, Job, Runtime, SessionBusy, SqliteStore, StoreFailed
from teamster.testing import Fail, Pause, Script, Use, WriteFile
from tests.batch import killed_caller
from tests.batch.support import ON_MOCK, branches, changed_on, git, leftovers, run_on_mock, users_state

WRITES = {"": [WriteFile("new", ""), Use(9, 1, 0.5), "Done."]}


async def test_only_what_is_not_done_is_done_again(repository):
    store, script = InMemoryStore(), Script(WRITES | {"Break": Fail(500)})
    jobs = [
        Job("changes", "Before", cwd=repository),
        Job("error", "Break", cwd=repository),
        Job("fails", "Fail", cwd=repository, verify="exit 1"),
        Job("passes", "Pass", cwd=repository),
    ]
    first = await run_on_mock(script, jobs, store=store)
    jobs[0] = Job("changes", "After", cwd=repository)

    second = await run_on_mock(script := Script(WRITES), jobs, store=store)

    assert sorted(script.prompts) == ["After", "Break"]
    assert [each.to_dict() | {"from_store": True} for each in first[2:]] == [each.to_dict() for each in second[2:]]
    assert second[3].result == first[3].result
    assert (first[0].branch, second[0].branch) == ("teamster/n/changes", "teamster/n/changes-2")
    for other in ({"name": "other"}, {"name": None}, {"agent": "codex"}):
        assert not (await run_on_mock(WRITES, jobs[3:], store=store, **other))[0].from_store


@pytest.mark.parametrize("how", ["leave", "cancel", "close the runtime"])
async def test_a_stopped_batch_keeps_its_work_and_is_resumed(repository, how):
    store, pause = InMemoryStore(), Pause()
    script = WRITES | {"Slow": [WriteFile("half", ""), Use(9, 1, 0.25), pause]}
    jobs = [Job(id, id, cwd=repository) for id in ("Quick", "Slow", "Waiting")]
    async with Runtime.with_mock(script, store=store) as runtime:
        with anyio.CancelScope() as scope:
            async with runtime.batch(jobs, "claude", concurrency=1, **ON_MOCK) as batch:
                await anyio.to_thread.run_sync(pause.reached.wait)
                with pytest.raises(SessionBusy, match="'n' is running elsewhere"):
                    await run_on_mock(WRITES, jobs, store=store)
                if how == "cancel":
                    scope.cancel()
                    await anyio.sleep_forever()
                elif how == "close the runtime":
                    await runtime.aclose()
    assert (changed_on(repository, "teamster/n/Slow"), leftovers(repository), batch.spent_usd) == (["half"], [], 0.75)

    outcomes = await run_on_mock(script := Script(WRITES), jobs, store=store, concurrency=1)

    assert script.prompts == ["Slow", "Waiting"]
    assert [changed_on(repository, each.branch) for each in outcomes] == [["new"]] * 3
    assert len(branches(repository)) == 4
    assert git(repository, "show", "--name-only", "--format=", "teamster/n/Slow@{1}") == "half"


@pytest.mark.parametrize("change", ["checkout", "amend"])
async def test_an_unfinished_branch_that_the_user_has_taken_up_stays(repository, change):
    jobs, store = [Job("j", "Go", cwd=repository)], InMemoryStore()
    await run_on_mock({"": [WriteFile("half", ""), Fail(500)]}, jobs, store=store)
    git(repository, "checkout", "teamster/n/j")
    if change == "amend":
        git(repository, "rm", "a.txt")
        git(repository, "commit", "--amend", "--no-edit")
        git(repository, "checkout", "main")
    tip = git(repository, "rev-parse", "teamster/n/j")
    [outcome] = await run_on_mock(WRITES, jobs, store=store)
    assert (outcome.branch, git(repository, "rev-parse", "teamster/n/j")) == ("teamster/n/j-2", tip)


async def test_a_store_that_fails_stops_the_batch_and_loses_no_work(repository, monkeypatch):
    store, set_entry = InMemoryStore(), InMemoryStore._set_entry

    async def full(self, key, entry):
        if key != "totals":
            raise StoreFailed("the disk is full")
        return await set_entry(self, key, entry)

    monkeypatch.setattr(InMemoryStore, "_set_entry", full)
    jobs = [Job(id, "Go", cwd=repository) for id in "abc"]
    with pytest.raises(StoreFailed, match="the disk is full"):
        await run_on_mock(script := Script(WRITES), jobs, store=store, concurrency=1)
    assert script.prompts == ["Go"]
    assert (changed_on(repository, "teamster/n/a"), leftovers(repository)) == (["new"], [])


@pytest.mark.parametrize(
    "moment", [n if n in (3, 11, 20, 22) else pytest.param(n, marks=pytest.mark.stress) for n in range(1, 23)]
)
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_kill_at_any_moment(repository, tmp_path, moment):
    before, database, log = users_state(repository), tmp_path / "store.db", tmp_path / "worked"
    command = [sys.executable, "-m", killed_caller.__name__, repository, database, str(moment)]
    killed = await anyio.run_process(command, cwd=Path(__file__).parents[2], check=False)
    assert abs(killed.returncode) == 9, killed.stderr
    had_branch = {name: git(repository, "rev-parse", name) for name in branches(repository)}

    async with SqliteStore(database) as store:
        outcomes, budget = await killed_caller.run(repository, store)

    assert [(each.status, changed_on(repository, each.branch)) for each in outcomes] == [
        ("passed", ["0.txt"]),
        ("passed", ["1.txt"]),
    ]
    assert branches(repository) == ["main", "teamster/n/0", "teamster/n/1"]
    assert {name: git(repository, "rev-parse", name) for name in had_branch} == had_branch
    worked = log.read_text().split()
    assert len(worked) <= 3 and all(worked.count(each.job.id) == 1 for each in outcomes if each.from_store)
    assert budget.spent_usd >= len(worked)
    assert users_state(repository) == before and not leftovers(repository)
