"""The shared budget, and rate limits."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from teamster import Budget, ErrorKind, InMemoryStore, Job, Rewrite, Runtime, TurnError
from teamster.batch.admission import Pause
from teamster.testing import Delay, Fail, Script, Use, WriteFile
from tests.batch.support import ON_MOCK, changed_on, exists, run_on_mock

SPENDS = {"": [WriteFile("new", ""), Use(90, 10, 1.0), "Done."]}
LIMITED = Fail(429, "Slow down")


def jobs_in(repository, count, **more):
    return [Job(str(n), f"Job {n}", cwd=repository, **more) for n in range(count)]


@pytest.mark.parametrize("same_budget", [False, True])
async def test_jobs_without_room_are_skipped_and_earlier_spending_counts_once(repository, same_budget):
    jobs, store, script = jobs_in(repository, 6, verify=exists("new")), InMemoryStore(), Script(SPENDS)
    budget = Budget(usd=1.5)
    first = await run_on_mock(script, jobs, store=store, budget=budget, concurrency=1)
    assert [each.status for each in first] == ["passed"] + ["skipped"] * 5
    assert (first[2].branch, first[2].attempts, first[2].reason) == (None, 0, "the budget is spent")

    budget = budget if same_budget else Budget(usd=1)
    budget.usd = 3.5
    second = await run_on_mock(script, jobs, store=store, budget=budget, concurrency=1)

    assert [each.status for each in second] == ["passed"] * 2 + ["skipped"] * 4
    assert (script.prompts, budget.spent_usd, budget.spent_tokens) == ([f"Job {n}" for n in (0, 1, 1, 2)], 4, 400)


async def test_what_was_spent_without_a_budget_counts_against_a_later_one(repository):
    await run_on_mock(SPENDS, jobs_in(repository, 2), store=(store := InMemoryStore()))
    outcomes = await run_on_mock(SPENDS, jobs_in(repository, 3), store=store, budget=Budget(tokens=200))
    assert [each.status for each in outcomes] == ["passed", "passed", "skipped"]


async def test_a_job_that_the_budget_cuts_short_keeps_its_work_and_is_done_later(repository):
    jobs, store = jobs_in(repository, 1, verify="exit 0"), InMemoryStore()
    script = {"": [WriteFile("half", ""), Use(90, 10, 1.0), Delay(600)]}
    [cut] = await run_on_mock(script, jobs, store=store, budget=Budget(usd=1))
    assert (cut.status, cut.attempts, changed_on(repository, cut.branch)) == ("skipped", 1, ["half"])
    [done] = await run_on_mock(SPENDS, jobs, store=store, budget=Budget(usd=5))
    assert (done.status, done.branch, changed_on(repository, done.branch)) == ("passed", cut.branch, ["new"])


async def test_a_jobs_own_budget_fails_that_job_alone(repository):
    script = {"Job": [Use(90, 10, 1.0), Delay(600)], "Cheap": [Use(9, 1, 0.1), "Done."]}
    own = {"options": {"budget": Budget(usd=0.5)}, "attempts": 3}
    jobs = [*jobs_in(repository, 1, **own), Job("cheap", "Cheap", cwd=repository, **own)]
    dear, cheap = await run_on_mock(script, jobs, budget=(shared := Budget(tokens=1000)), concurrency=1)
    assert (dear.status, dear.attempts, cheap.status, shared.spent_tokens) == ("failed", 1, "passed", 110)


async def test_a_rate_limit_uses_no_attempt_and_the_job_goes_on_where_it_was(repository, monkeypatch):
    monkeypatch.setattr("teamster.batch.admission.BACKOFF_SECONDS", (0.01,) * 3)
    script = Script({"Job": [WriteFile("first", ""), LIMITED], "A rate limit": [WriteFile("second", ""), "Done."]})
    [outcome] = await run_on_mock(script, jobs_in(repository, 1))
    assert (outcome.status, outcome.attempts) == ("passed", 1)
    assert changed_on(repository, outcome.branch) == ["first", "second"]
    assert script.prompts[1].endswith("\n\nJob 0")


async def test_a_paused_agent_starts_nothing_and_holds_up_no_other(repository, monkeypatch):
    monkeypatch.setattr("teamster.batch.admission.BACKOFF_SECONDS", (3600,))
    script = Script({"": "Done.", "Limited": LIMITED})

    def mark(context):
        return Rewrite(f"Limited {context.text}")

    agents = [("claude", {"hooks": {"user_prompt_submit": [mark]}}), "codex"]
    async with (
        Runtime.with_mock(script) as runtime,
        runtime.batch(jobs_in(repository, 3), agents, concurrency=1, **ON_MOCK) as batch,
    ):
        with anyio.fail_after(60):
            outcomes = [await anext(batch) for _ in range(3)]
        assert batch.paused["claude"] > datetime.now(UTC) + timedelta(minutes=50) and len(batch.paused) == 1
    assert [(each.agent, each.status) for each in outcomes] == [("codex", "passed")] * 3
    assert [prompt for prompt in script.prompts if "Limited" in prompt] == ["Limited Job 0"]


async def test_a_limit_that_never_lifts_ends_the_agents_jobs_as_errors(repository, monkeypatch):
    monkeypatch.setattr("teamster.batch.admission.BACKOFF_SECONDS", (0.01,) * 2)
    outcomes = await run_on_mock(script := Script({"": LIMITED}), jobs_in(repository, 3), concurrency=1)
    assert {(each.status, each.reason) for each in outcomes} == {("error", "the rate limit did not lift: Slow down")}
    assert script.prompts == ["Job 0"] * 3


async def test_a_fallback_takes_the_job_over(repository):
    script = {"Job": LIMITED, "Finish the request": [WriteFile("new", ""), "Done."]}
    [outcome] = await run_on_mock(script, jobs_in(repository, 1), fallback=["codex"])
    assert (outcome.status, outcome.attempts, outcome.agent, outcome.fallback) == ("passed", 1, "claude", "codex")


def test_a_pause_lasts_until_the_limit_resets():
    pause, resets_at = Pause(), datetime.now(UTC) + timedelta(hours=5)
    pause.note(TurnError(ErrorKind.RATE_LIMIT, "", resets_at=resets_at))
    pause.note(TurnError(ErrorKind.RATE_LIMIT, ""))
    pause.note(None)
    assert pause.until == resets_at.timestamp()
