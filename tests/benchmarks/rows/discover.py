"""`discover()` against opening the pinned Claude Code. As a script, it takes one measurement of both."""

import asyncio
import json
import sys
import time

from teamster import Runtime
from tests.benchmarks.table import line


async def measure_both(folder):
    async with Runtime() as runtime:
        start = time.perf_counter()
        found = runtime.discover(path=folder)
        discovered = time.perf_counter() - start

        from teamster.testing import ScriptedModel  # only now, so that discover() pays for its own imports

        agent = found.require("claude")
        with ScriptedModel(["Hello."]) as model:
            options = model.options(agent)
            start = time.perf_counter()
            async with runtime.open(agent, **options):
                return {"discover": discovered * 1e3, "open": (time.perf_counter() - start) * 1e3}


def report(bench):
    from tests.agents import install

    install.ensure_installed(["claude"])

    def measure(_):
        with bench.python("-m", __name__, install.BIN) as process:
            return json.loads(process.stdout.read())

    medians = bench.medians(measure, clients=["teamster"])
    ratio = medians["discover"]["teamster"] / medians["open"]["teamster"]
    yield line("Opening the real Claude Code (ms)", "Claude", medians["open"])
    yield line("First `discover()`, against that (ms)", "", medians["discover"], ratio, "ratio < 0.05", ratio < 0.05)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure_both(sys.argv[1]))))
