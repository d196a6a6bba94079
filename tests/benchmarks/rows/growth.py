"""Each input that a user can grow, at two sizes. Ten times the size may cost at most 12 times as much."""

import asyncio
import gc
import os
import statistics
import tempfile
from pathlib import Path
from unittest import mock

from tests.benchmarks.growth import commands, session, turn
from tests.benchmarks.growth.case import Trial
from tests.benchmarks.table import line

CASES = (*turn.CASES, *session.CASES, *commands.CASES)
LIMIT = 12


def seconds(bench, case, size):
    with tempfile.TemporaryDirectory(dir=bench.scratch) as scratch:
        asyncio.run(case.run(trial := Trial(Path(scratch), bench.env), size))
    return trial.seconds


def measure(bench, case):
    size = max(case.size // 10, 1) if bench.quick else case.size
    seconds(bench, case, 10)  # whatever is imported on first use
    gc.collect()
    gc.freeze()  # or a full collection, which only the large run sets off, would go through all the modules
    # The machine's speed drifts, so each large run is compared with the small ones just before and after it.
    times = [seconds(bench, case, each) for each in (size, *(10 * size, size) * (1 if bench.quick else 3))]
    ratio = statistics.median(2 * times[at] / (times[at - 1] + times[at + 1]) for at in range(1, len(times), 2))
    name, large = f"{case.name}: {10 * size:,} against {size:,} (ms)", statistics.median(times[1::2])
    return line(name, case.wire, {"teamster": large * 1e3}, ratio, f"ratio ≤ {LIMIT}", ratio <= LIMIT)


def report(bench, cases=CASES):
    # The cases run in this process, and must not come across the user's home. Checkpoints need git.
    with mock.patch.dict(os.environ, bench.env | {"PATH": os.environ["PATH"]}, clear=True):
        for case in cases:
            yield measure(bench, case)
