"""The measured process: `python -m tests.benchmarks.host ROW CLIENT WIRE AGENT SIZE`.

It and the rows import little beyond asyncio, since whatever they load is charged to every client.
"""

import asyncio
import json
import sys
from importlib import import_module


def mark(name, value=None):
    """Stands still while the harness takes a sample."""
    print(json.dumps([name, value]), flush=True)
    sys.stdin.readline()


def require(what, got, expected):
    if got != expected:
        raise SystemExit(f"{what}: got {got}, expected {expected}")


def require_flood(texts, count):
    require("deltas", len(texts), count)
    require("deltas out of place", sum(text[5:] != f"{i:09d} lorem" for i, text in enumerate(texts)), 0)


async def main(row, client, wire, agent, size):
    scenario = import_module(f"tests.benchmarks.rows.{row}").scenario
    async with import_module(f"tests.benchmarks.clients.{client}").connect(agent, wire) as open_session:
        await scenario(open_session, int(size))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    mark("end")
