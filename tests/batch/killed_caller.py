"""Runs a batch on the mock, and kills itself at the Nth process, store write or label after the first outcome."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from teamster import Budget, Job, Memory, Runtime, SqliteStore
from teamster.testing import RunCommand, Use
from tests.batch.support import ON_MOCK, carry_out


async def run(repository, store, after_first=lambda: None):
    log = repository.parent / "worked"
    work = {n: RunCommand(f'echo {n} >> "{log}" && echo {n} > {n}.txt') for n in (0, 1)}
    script = {f"Job {n}": [Use(90, 10, 1.0), work[n], "Done."] for n in (0, 1)}
    jobs = [Job(str(n), f"Job {n}", cwd=repository, verify=lambda folder, result: True) for n in (0, 1)]
    budget = Budget(usd=100)

    async def once_the_cost_is_saved(context):
        while json.loads(await store.scoped("teamster.batch:n").memory.read("totals"))["usd"] < budget.spent_usd:
            await asyncio.sleep(0.01)
        carry_out(context)

    options = ON_MOCK | {"budget": budget, "hooks": {"pre_tool_use": [once_the_cost_is_saved]}}
    async with (
        Runtime.with_mock(script, store=store) as runtime,
        runtime.batch(jobs, "claude", concurrency=1, **options) as batch,
    ):
        first = await anext(batch)
        after_first()
        return [first, *[outcome async for outcome in batch]], budget


def die_at(moment):
    moments = itertools.count(1)

    def counted(function):
        def call(*args, **keywords):
            if next(moments) == moment:
                os.kill(os.getpid(), 9)  # SIGKILL, or on Windows an exit status
            return function(*args, **keywords)

        return call

    subprocess.Popen.__init__ = counted(subprocess.Popen.__init__)
    Memory.write = counted(Memory.write)
    Path.replace = counted(Path.replace)


if __name__ == "__main__":
    repository, database, moment = sys.argv[1:]
    asyncio.run(run(Path(repository), SqliteStore(database), lambda: die_at(int(moment))))
