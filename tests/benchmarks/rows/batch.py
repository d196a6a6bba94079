"""What a batch adds to each job, and how it grows with their number. As a script, it takes one measurement."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from teamster import Agent, Job, Runtime, SqliteStore
from teamster.testing.scenarios.lived_in import git
from tests.benchmarks.harness import mib
from tests.benchmarks.host import require
from tests.benchmarks.table import line

FILES = 100
JOBS_IN_A_ROUND = 10


def make_project():
    project = Path(tempfile.mkdtemp(dir=".")).resolve()
    for number in range(FILES):
        (folder := project / f"part{number % 10}").mkdir(exist_ok=True)
        (folder / f"{number}.py").write_text(f"value = {number}\n")
    git(project, "init")
    git(project, "config", "user.name", "Bench")
    git(project, "config", "user.email", "bench@example.org")
    git(project, "add", ".")
    git(project, "commit", "-m", "Files")
    return project


def edit(folder):
    (folder / "part0" / "0.py").write_text(f"value = {time.time_ns()}\n")
    (folder / "new.py").write_text("")


async def edit_at_the_end(context):
    """The synthetic agent changes no file."""
    edit(context.cwd)


HOOKS = {"stop": [edit_at_the_end]}


async def run_batch(runtime, agent, project, count, **options):
    jobs = (Job(str(number), "Work", cwd=project) for number in range(count))
    async with runtime.batch(jobs, agent, hooks=HOOKS, **options) as batch:
        require("jobs with a branch", sum([bool(outcome.branch and outcome.diff) async for outcome in batch]), count)


async def overhead(agent, rounds):
    project, elsewhere = make_project(), make_project()

    async def jobs():
        await run_batch(runtime, agent, project, JOBS_IN_A_ROUND, concurrency=1)

    async def sessions():
        for _ in range(JOBS_IN_A_ROUND):
            async with runtime.open(agent, cwd=elsewhere, hooks=HOOKS) as session:
                await session.run("Work")

    async def bare_git():
        def run(folder, *args):
            subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)

        for _ in range(JOBS_IN_A_ROUND):
            tree = Path(f"tree-{time.time_ns()}").resolve()
            run(project, "worktree", "add", "-b", tree.name, tree)
            edit(tree)
            run(tree, "add", "--all")
            run(tree, "commit", "-m", "Work")
            run(tree, "diff", "--binary", "HEAD^")
            run(project, "worktree", "remove", tree)

    taken = {jobs: [], sessions: [], bare_git: []}
    async with Runtime() as runtime:
        for _ in range(rounds + 1):
            for work, times in taken.items():
                start = time.perf_counter()
                await work()
                times.append((time.perf_counter() - start) * 1e3 / JOBS_IN_A_ROUND)
    return [statistics.median(times[1:]) for times in taken.values()]  # the first round imports


async def growth(agent, count):
    project = make_project()
    async with SqliteStore(project / ".git" / "store.db") as store, Runtime(store=store) as runtime:
        await run_batch(runtime, agent, project, 4, name="imports")
        start = time.perf_counter()
        await run_batch(runtime, agent, project, count, name="measured")
        return time.perf_counter() - start, mib(os.getpid(), "VmHWM")  # `ru_maxrss` may be the parent's


def report(bench):
    def measure(name, size):
        with bench.python("-m", __name__, name, bench.agent, size) as process:
            return json.loads(process.stdout.read())

    job, session, bare = measure("overhead", 1 if bench.quick else 11)
    ratio, label = (
        (job - session) / bare,
        f"Added to a session by a job, against {bare:.1f} for the bare git commands (ms)",
    )
    yield line(label, "Claude", {"teamster": job - session}, ratio, "ratio ≤ 1.5", ratio <= 1.5)
    few, many = (10, 100) if bench.quick else (100, 1000)
    labels = (f"{many:,} jobs, against {few} (s)", f"Peak memory of {many:,} jobs, against {few} (MiB)")
    for label, small, large, limit in zip(
        labels, measure("growth", few), measure("growth", many), (12, 1.1), strict=True
    ):
        yield line(label, "Claude", {"teamster": large}, large / small, f"ratio ≤ {limit}", large / small <= limit)


if __name__ == "__main__":
    os.environ["PATH"] = os.defpath  # for git
    measurement = {"overhead": overhead, "growth": growth}[sys.argv[1]]
    print(json.dumps(asyncio.run(measurement(Agent.at("claude", sys.argv[2]), int(sys.argv[3])))))
