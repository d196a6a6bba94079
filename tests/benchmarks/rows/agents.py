"""Each pinned CLI on the scripted model. For some agents only: `python -m tests.benchmarks.rows.agents ID ...`."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import Bench
from tests.benchmarks.table import HEADER, line, number

GUARDED_LIMIT = 1.3
CLOSE_LIMIT = 2
GENERATE_BYTES = 3000
COLUMNS = (
    *("Agent", "`open` (ms)", "One tool call (ms)", "`aclose()` (ms)", "Against Claude Code's `open`"),
    *("Memory (MiB)", "`generate` (kB)", "Model calls", "Targets missed"),
)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sleet in {city}"


async def timed(call):
    start = time.perf_counter()
    return await call, (time.perf_counter() - start) * 1e3


def agents_memory():
    """Proportional MiB of every process below this one but the watchdog, so that shared pages count once."""
    below = psutil.Process().children(recursive=True)
    agents = [each for each in below if not any("watchdog" in word for word in each.cmdline())]
    return sum(each.memory_full_info().pss for each in agents) / 2**20


async def in_host(kind, id, folder, options):
    """A program's first session, so that whatever teamster imports on use is counted."""
    from teamster import Policy, Runtime, tool

    async with Runtime() as runtime:
        agent = runtime.discover(path=folder).require(id)
        if kind == "generate":
            return await runtime.generate("Hi.", agent, **options)
        # Made for the plain session too, which would otherwise pay alone for what these import.
        guards = {"policy": Policy(allow=["execute(echo *)"]), "tools": [tool(weather)]}
        more = guards if kind == "guarded" else {}
        session, opening = await timed(runtime.open(agent, permissions="allow_all", **options, **more))
        if kind == "guarded":
            return {"guarded": opening}
        await session.run("Hi.")  # some agents finish their start in the first turn
        result, call = await timed(session.run("Run it."))
        if [each.status for each in result.tools] != ["completed"]:
            raise SystemExit(f"{id} made these calls: {result.tools}")
        memory = agents_memory()
        _, closing = await timed(session.aclose())
        return {"open": opening, "call": call, "memory": memory, "close": closing}


def measure(bench, id, folder):
    from teamster.testing import RunCommand, ScriptedModel

    with ScriptedModel({"Run it.": [RunCommand("echo ran"), "Done."], "": "Hello."}) as model:
        options = model.options(id)
        options["env"]["PATH"] = os.defpath

        def run(kind):
            code = f"from {__spec__.name} import host; host()"
            with bench.python("-c", code, kind, id, folder, stdin=subprocess.PIPE) as process:
                printed, _ = process.communicate(json.dumps(options, default=str))
            if process.returncode:
                raise SystemExit(f"{kind} failed on {id}")
            return json.loads(printed)

        if (answer := run("generate")) != "Hello.":  # which also sets up the home
            raise SystemExit(f"{id} answered {answer!r}")
        sent = [
            len(json.dumps(each.body, separators=(",", ":"), ensure_ascii=False).encode()) for each in model.requests
        ]
        rounds = 1 if bench.quick else 9 if id in ("claude", "codex") else 3
        taken = [run("plain") | run("guarded") for _ in range(rounds)]
    medians = {name: statistics.median(each[name] for each in taken) for name in taken[0]}
    return medians | {"bytes": sum(sent), "calls": len(sent)}


def by_agent(figures):
    yield f"\n| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|"
    for id, its in figures.items():
        ratio = its["close"] / figures["claude"]["open"]
        met = {
            f"`aclose()` ratio ≤ {CLOSE_LIMIT}": ratio <= CLOSE_LIMIT,
            f"{GENERATE_BYTES / 1000:g} kB": its["bytes"] <= GENERATE_BYTES,
            "one call": its["calls"] == 1,
        }
        shown = (its["open"], its["call"], its["close"], ratio, its["memory"], its["bytes"] / 1000, its["calls"])
        missed = ", ".join(f"**{target}**" for target, is_met in met.items() if not is_met)
        yield f"| {' | '.join([id, *map(number, shown), missed or 'none'])} |"


def report(bench, ids=()):
    """Ends with a table of its own, so it comes after the other rows."""
    from tests.agents import install

    ids = list(dict.fromkeys(["claude", *(ids or install.pinned_ids())]))  # Claude Code's `open` is the yardstick
    install.ensure_installed(ids)
    figures = {}
    for id in ids:
        its = figures[id] = measure(bench, id, install.BIN)
        label = f"`open` with a policy and a host tool, against {number(its['open'])} for a plain one (ms)"
        ratio = its["guarded"] / its["open"]
        yield line(label, id, {"teamster": its["guarded"]}, ratio, f"ratio ≤ {GUARDED_LIMIT}", ratio <= GUARDED_LIMIT)
    yield from by_agent(figures)


def host():
    print(json.dumps(asyncio.run(in_host(*sys.argv[1:], json.load(sys.stdin)))))


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description="Prints two Markdown tables.")
    parser.add_argument("ids", nargs="*", metavar="ID", help="pinned agents; all by default, and always claude")
    parser.add_argument("--quick", action="store_true", help="one round")
    given = parser.parse_args()
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        for text in report(Bench(Path(scratch), [], given.quick), given.ids):
            print(text, flush=True)


if __name__ == "__main__":
    main()
