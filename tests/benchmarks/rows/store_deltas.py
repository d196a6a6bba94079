"""The `deltas` row, with and without a `SqliteStore`."""

from tests.benchmarks.harness import Client
from tests.benchmarks.table import line


def report(bench):
    count = 20_000 if bench.quick else 100_000

    def measure(client):
        at = bench.run("deltas", client, count)
        return {"cpu": (at["after"].cpu - at["before"].cpu) / count * 1e6}

    for wire in ("Claude", "ACP"):
        clients = [Client(module, wire, "teamster") for module in ("ours", "stored")]
        plain, stored = bench.medians(measure, clients=clients)["cpu"].values()
        name, ratio = "CPU per text delta with `SqliteStore`, against none (µs)", stored / plain
        yield line(name, wire, {"teamster": stored}, ratio, "ratio ≤ 1.5", ratio <= 1.5)
