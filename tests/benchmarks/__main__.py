import argparse
import importlib.util
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import CLIENTS, Bench
from tests.benchmarks.table import HEADER

ROWS = (
    "deltas",
    "imports",
    "script",
    "delay",
    "big_line",
    "paused",
    "idle",
    "closing",
    "growth",
    "discover",
    "warm",
    "relay",
    "store_deltas",
    "store_growth",
    "long_session",
    "sleep",
    "attach",
    "checkpoint",
    "sandbox",
    "batch",
    "agents",  # last, since it ends with a table of its own
)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description="Prints a Markdown table.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="one round of smaller loads")
    parser.add_argument("--no-peers", action="store_true", help="only teamster and the bare loop")
    given = parser.parse_args()
    if unknown := [row for row in given.rows if row not in ROWS]:
        parser.error(f"no such row: {', '.join(unknown)}; the rows are {', '.join(ROWS)}")
    if not given.no_peers and not all(map(importlib.util.find_spec, ("claude_agent_sdk", "acp", "openai_codex"))):
        parser.error("the peers are not installed: run pip install -e '.[bench]', or pass --no-peers")

    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print(HEADER, flush=True)
    clients = [client for client in CLIENTS if not (given.no_peers and client.is_peer)]
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        bench = Bench(Path(scratch), clients, given.quick)
        for row in given.rows or ROWS:
            for line in importlib.import_module(f"tests.benchmarks.rows.{row}").report(bench):
                print(line, flush=True)


if __name__ == "__main__":
    sys.exit(main())
