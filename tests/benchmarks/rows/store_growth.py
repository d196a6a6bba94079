"""`SqliteStore` at two sizes, measured by turns so that both meet the same load on the machine."""

import asyncio
import statistics
import time

from teamster import Prompt, StopReason, TextDelta, TurnEnded, TurnStarted
from teamster.store.base import StoredSession
from teamster.store.sqlite import SqliteStore
from tests.benchmarks.table import line


def turn(number):
    first, id = number * 3 + 1, f"turn-{number}"
    return [
        TurnStarted(Prompt(id, "What changed?"), sequence=first, turn_id=id),
        TextDelta("Nothing much. " * 20, id, sequence=first + 1, turn_id=id),
        TurnEnded(StopReason.COMPLETED, sequence=first + 2, turn_id=id),
    ]


async def fill(store, size):
    """`size` sessions, of which one has `size` turns. Returns the session in the middle of the list."""
    await store.append(StoredSession("0"), [event for number in range(size) for event in turn(number)])
    for number in range(1, size):
        await store.append(StoredSession(str(number), f"Session {number}"), [])
    return await store.get(str(size // 2))


async def milliseconds(call):
    start = time.perf_counter()
    await call
    return (time.perf_counter() - start) * 1e3


async def measure(folder, sizes, rounds):
    async with SqliteStore(folder / "small.sqlite3") as small, SqliteStore(folder / "large.sqlite3") as large:
        cases = [(store, size, await fill(store, size)) for store, size in zip((small, large), sizes, strict=True)]
        pages, appends = {size: [] for size in sizes}, {size: [] for size in sizes}
        for round in range(rounds):
            for store, size, middle in cases:
                pages[size].append(await milliseconds(store.list(before=middle)))
                appends[size].append(await milliseconds(store.append(StoredSession("0"), turn(size + round))))
    return {("A page of `list`", "sessions"): pages, ("An append", "turns"): appends}


def report(bench):
    small, large = sizes = (200, 2_000) if bench.quick else (1_000, 10_000)
    for (what, unit), times in asyncio.run(measure(bench.scratch, sizes, 50 if bench.quick else 300)).items():
        figure = statistics.median(times[large])
        ratio = figure / statistics.median(times[small])
        name = f"{what} in `SqliteStore` at {large:,} {unit}, against {small:,} (ms)"
        yield line(name, "", {"teamster": figure}, ratio, "ratio ≤ 2", ratio <= 2)
