"""What a close costs among other processes. As a script, it is the host, which takes one measurement."""

import asyncio
import contextlib
import resource
import statistics
import subprocess
import sys
import time

from tests.benchmarks.table import line

CYCLES = 20


async def at_once(runtime, agent, count):
    sessions = [await runtime.open(agent, cwd=".") for _ in range(count)]
    began = time.perf_counter()
    await asyncio.gather(*(session.aclose() for session in sessions))
    return time.perf_counter() - began


async def in_turn(runtime, agent, count):
    sessions = [await runtime.open(agent, cwd=".") for _ in range(count)]
    began = time.perf_counter()
    for session in sessions:
        await session.aclose()
    return time.perf_counter() - began


async def cycle(runtime, agent, _):
    began = time.perf_counter()
    await (await runtime.open(agent, cwd=".")).aclose()
    return time.perf_counter() - began


async def measure(name, path, count):
    from teamster import Agent, Runtime

    resource.setrlimit(resource.RLIMIT_NOFILE, (8 * count + 256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    agent = Agent.at("claude", path)
    async with Runtime() as runtime:
        await cycle(runtime, agent, 0)  # loads the code
        work, rounds = {"at_once": (at_once, 1), "in_turn": (in_turn, 1), "cycle": (cycle, CYCLES)}[name]
        return statistics.median([await work(runtime, agent, count) for _ in range(rounds)]) * 1e3


@contextlib.contextmanager
def bystanders(count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen(["sleep", "600"])).kill)
        yield


def report(bench):
    many, others = (30, 160) if bench.quick else (300, 1600)

    def taken(name, count=0, among=0):
        with bystanders(among), bench.python("-m", __name__, name, bench.agent, count) as host:
            return float(host.stdout.read())

    def row(measure, small, large, limit):
        rounds = [(taken(*small), taken(*large)) for _ in range(1 if bench.quick else 3)]
        before, after = map(statistics.median, zip(*rounds, strict=True))
        return line(measure, "Claude", {"teamster": after}, after / before, f"ratio ≤ {limit}", after <= limit * before)

    for name in ("at_once", "in_turn"):
        measure = f"Closing {many} sessions {name.replace('_', ' ')}, against {many // 10} (ms)"
        yield row(measure, (name, many // 10), (name, many), 12)
    yield row(
        f"An open and close among {others:,} other processes, against none (ms)", ("cycle",), ("cycle", 0, others), 2
    )


if __name__ == "__main__":
    print(asyncio.run(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
