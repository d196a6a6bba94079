"""`setup`, `verify`, attempts, and what the agent is sent."""

import json
import os
import shutil

import anyio
import psutil
import pydantic
import pytest

from teamster import InMemoryStore, InvalidConfiguration, InvalidRequest, Job, Runtime
from teamster.testing import Delay, Fail, RunCommand, SayJson, Script, Use, WriteFile
from tests.batch.support import ON_MOCK, branches, changed_on, exists, git, leftovers, outcomes_of, python, run_on_mock
from tests.platforms import needs_sh

WANTS_42 = """
import os
answer, stage = open("answer").read(), os.environ["STAGE"]
os.write(2, f"got {answer} in {stage}\\n".encode())
exit(answer != "42")
"""


async def test_a_failed_checks_output_is_the_next_prompt(repository):
    script = Script(
        {
            "/fix @a.txt": [WriteFile("answer", "41"), Use(10, 1, 0.5), "Done."],
            "got 41": [WriteFile("answer", "42"), Use(20, 2, 0.25), "Now."],
        }
    )
    verify = python(WANTS_42)
    job = Job("j", "/fix @a.txt", cwd=repository, verify=verify, attempts=3, options={"env": {"STAGE": "test"}})

    [outcome] = await run_on_mock(script, [job], store=(store := InMemoryStore()))

    assert (outcome.status, outcome.attempts, outcome.reason) == ("passed", 2, None)
    assert (outcome.result.text, outcome.verify_output) == ("Now.", "got 42 in test\n")
    assert (outcome.usage.total_tokens, outcome.usage.cost_usd) == (33, 0.75)
    assert len(script.prompts) == 2 and script.prompts[1].endswith("exited with status 1. Fix that.\n\ngot 41 in test")
    assert git(repository, "show", f"{outcome.branch}:answer") == "42"
    assert (await store.get(outcome.session_id)).metadata == {"batch": "n", "job": "j"}
    assert json.loads(outcome.to_json())["job"]["verify"] == verify and 'STAGE":' not in outcome.to_json()


async def test_one_jobs_failure_stops_no_other_and_its_work_is_kept(repository):
    def broken(folder, result):
        raise KeyError("oops")

    script = Script({"": [WriteFile("new", ""), "Done."], "Crash": [WriteFile("half", ""), Fail(500, "it broke")]})
    jobs = [
        Job("1", "Crash", cwd=repository, attempts=3),
        Job("2", "Never sent", cwd=repository, setup="echo no compiler&& exit 7"),
        Job("3", "Go", cwd=repository, verify=python("exit(1)"), attempts=2),
        Job("4", "Go", cwd=repository, verify=broken),
        Job("5", "Go", cwd=repository, verify=["no-such-program"]),
        Job("6", "Go", cwd=repository),
    ]
    outcomes = await run_on_mock(script, jobs)

    found = [(each.status, each.attempts) for each in outcomes]
    assert found == [("error", 1), ("error", 0), ("failed", 2), ("error", 1), ("error", 1), ("passed", 1)]
    reasons = ["it broke", "status 7\nno compiler", "exited with status 1", "KeyError: 'oops'", "no-such-program"]
    assert [words in each.reason for words, each in zip(reasons, outcomes, strict=False)] == [True] * 5
    assert [each.branch and changed_on(repository, each.branch) for each in outcomes] == [
        ["half"],
        None,
        *[["new"]] * 4,
    ]
    assert "Never sent" not in script.prompts and not leftovers(repository)


async def returns_text(folder, result):
    return f"{result.text} has {sorted(os.listdir(folder))[-1]}"


def asserts(folder, result):
    raise AssertionError("too slow")


@pytest.mark.parametrize(
    ("verify", "status", "output"),
    [
        (lambda folder, result: (folder / "a.txt").exists(), "passed", ""),
        (lambda folder, result: None, "passed", ""),
        (lambda folder, result: False, "failed", ""),
        (lambda folder, result: 0, "error", None),
        (returns_text, "failed", "Done. has src"),
        (asserts, "failed", "too slow"),
    ],
)
async def test_verify_may_be_a_function(repository, verify, status, output):
    [outcome] = await run_on_mock("Done.", [Job("j", "Go", cwd=repository, verify=verify)])
    assert (outcome.status, outcome.verify_output) == (status, output)


@needs_sh
async def test_a_check_that_hangs_is_ended_with_all_that_it_started(repository):
    async def never(folder, result):
        await anyio.sleep_forever()

    setsid = shutil.which("setsid") or ""  # macOS has none
    jobs = [
        Job("1", "Go", cwd=repository, verify=f"{setsid} sleep 600 & echo $!; sleep 600", command_timeout=1),
        Job("2", "Go", cwd=repository, verify=never, command_timeout=0.01),
        Job("3", "Go", cwd=repository, setup="sleep 600", command_timeout=0.01),
    ]
    outcomes = await run_on_mock("Done.", jobs)
    assert [(each.status, "did not finish within" in each.reason) for each in outcomes] == [
        *[("failed", True)] * 2,
        ("error", True),
    ]
    for pid in map(int, outcomes[0].verify_output.split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


async def test_a_turn_that_was_cut_short_passes_only_by_verify(repository):
    script = {"": [WriteFile("new", ""), RunCommand("exit 0"), RunCommand("exit 0"), Delay(600)]}
    jobs = [Job("1", "Go", cwd=repository), Job("2", "Go", cwd=repository, verify=exists("new"))]
    unchecked, checked = await run_on_mock(script, jobs, max_steps=2)
    assert (unchecked.status, unchecked.reason) == ("failed", "the turn reached its steps limit")
    assert checked.status == "passed"


class Count(pydantic.BaseModel):
    bugs: int


async def test_typed_output_also_comes_back_from_the_store(repository):
    jobs, store = [Job(id, id, cwd=repository, output=Count) for id in ("Count", "Mumble")], InMemoryStore()
    script = {"Count": SayJson({"bugs": 3}), "": "Many."}
    for from_store in (False, True):
        good, bad = await run_on_mock(script, jobs, store=store)
        assert (good.result.output, good.from_store, bad.status) == (Count(bugs=3), from_store, "failed")


async def test_each_agent_does_each_job(repository):
    agents = ["codex", ("claude", {"model": "small"}), ("claude", {"model": "large"})]
    outcomes = await run_on_mock({"": WriteFile("new", "")}, [Job("j", "Go", cwd=repository)], agents)
    assert [(each.agent, each.branch) for each in outcomes] == [
        ("claude:large", "teamster/n/j-claude-large"),
        ("claude:small", "teamster/n/j-claude-small"),
        ("codex", "teamster/n/j-codex"),
    ]


async def test_a_job_does_not_pass_because_nobody_could_allow_its_work(repository):
    async with Runtime.with_mock({"": [WriteFile("new", ""), "I may not."]}) as runtime:
        [outcome] = await outcomes_of(runtime, [Job("j", "Go", cwd=repository)])
    assert outcome.status == "error" and "'Write new': set permissions" in outcome.reason


async def test_no_more_jobs_run_than_concurrency_allows(repository):
    counts = []

    async def verify(folder, result):
        counts.append(len(batch.running))

    jobs = [Job(str(n), "Go", cwd=repository, verify=verify) for n in range(4)]
    async with Runtime.with_mock("Done.") as runtime:
        async with runtime.batch(jobs, ["claude", "codex"], concurrency=3, **ON_MOCK) as batch:
            assert len([outcome async for outcome in batch]) == 8
        with pytest.raises(InvalidRequest, match="runs once"):
            await batch.__aenter__()
    assert max(counts) == 3


@pytest.mark.parametrize(
    ("job", "arguments", "words"),
    [
        ({"id": "first"}, {}, "'first' is used more than once"),
        ({"prompt": " "}, {}, "job 'j': prompt: it is empty"),
        ({"attempts": 0}, {}, "job 'j': attempts"),
        ({"verify": 3}, {}, "job 'j': verify"),
        ({"cwd": None}, {}, "job 'j': cwd"),
        ({"output": 3}, {}, "job 'j': output"),
        ({"options": {"modle": "x"}}, {}, "job 'j': unknown option 'modle'"),
        ({"options": {"store": InMemoryStore()}}, {}, "belongs to the whole batch"),
        ({}, {"agent": []}, "the list is empty"),
        ({}, {"agent": "claud"}, "did you mean 'claude'"),
        ({}, {"fallback": ["codx"]}, "did you mean 'codex'"),
        ({}, {"agent": ["claude", "claude"]}, "listed twice"),
        ({}, {"concurrency": 0}, "concurrency"),
        ({}, {"executor": "spark"}, "executor"),
        ({}, {"name": ""}, "name"),
        ({}, {"budget": 5}, "expected a Budget"),
        ({}, {"resume": "token"}, "a session of its own"),
        ({}, {"on_request": "manual"}, "nobody could answer"),
    ],
)
def test_bad_input_is_named_before_anything_runs(repository, job, arguments, words):
    with pytest.raises(InvalidConfiguration, match=words):
        jobs = [Job("first", "Go", cwd=repository), Job(**{"id": "j", "prompt": "Go", "cwd": repository} | job)]
        Runtime().batch(jobs, **{"agent": "claude"} | arguments)
    assert branches(repository) == ["main"]
