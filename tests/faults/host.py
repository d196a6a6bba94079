"""An application for a test to kill: `host.py BACKEND WIRE AGENT FOLDER ENDING PROMPT...`."""

import asyncio
import sys

import anyio

from teamster import Runtime
from tests.faults.support import WIRES


async def main(wire, path, folder, ending, *prompts):
    session = await Runtime().open(WIRES[wire](path), cwd=folder)
    for prompt in prompts:
        await session.run(prompt)
    print("ready", flush=True)
    if ending == "wait":
        await anyio.sleep(60)


if __name__ == "__main__":
    if sys.argv[1] == "selector":
        anyio.run(main, *sys.argv[2:], backend_options={"loop_factory": asyncio.SelectorEventLoop})
    else:
        anyio.run(main, *sys.argv[2:], backend=sys.argv[1])
