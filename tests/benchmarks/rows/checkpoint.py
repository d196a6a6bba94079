"""The checkpoints of a turn that changes none of 10,000 files, against `git status` on them."""

import os
import statistics
import subprocess
import time

from teamster.store.checkpoints import Checkpoints
from teamster.store.listing import SETTLED_NS
from tests.benchmarks.table import line


def milliseconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return (time.perf_counter() - start) * 1e3


def report(bench):
    project = bench.scratch / "tree"
    for folder in range(500):
        (project / f"package{folder}").mkdir(parents=True)
        for file in range(20):
            (project / f"package{folder}" / f"module{file}.py").write_text(f"value = {folder}, {file}\n")
    time.sleep(SETTLED_NS / 1e9)  # both sides read files that were only just written again

    def git(*args):
        env = bench.env | {"PATH": os.environ["PATH"]}
        subprocess.run(["git", *args], cwd=project, env=env, check=True, capture_output=True)

    git("init")
    git("add", ".")
    git("-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", "commit", "-qm", "Files")
    time.sleep(SETTLED_NS / 1e9)  # and teamster lists a folder again that has only just changed
    checkpoints = Checkpoints(project, bench.scratch / "shadow")
    checkpoints.begin("first")
    checkpoints.end("first")
    rounds = [
        (milliseconds(git, "status"), milliseconds(checkpoints.begin, turn), milliseconds(checkpoints.end, turn))
        for turn in map(str, range(5 if bench.quick else 21))
    ]
    status, *ours = map(statistics.median, zip(*rounds, strict=True))
    both = statistics.median(before + after for _, before, after in rounds)
    yield line("`git status` of 10,000 unchanged files (ms)", "", {"bare loop": status})
    for when, figure in zip(("before", "after"), ours, strict=True):
        yield line(f"A checkpoint of them {when} a turn (ms)", "", {"teamster": figure}, figure / status)
    ratio = both / status
    yield line("Both checkpoints of that turn (ms)", "", {"teamster": both}, ratio, "ratio ≤ 2.5", ratio <= 2.5)
