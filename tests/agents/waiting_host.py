"""A host that opens a session, prints a line once a request is open, and never answers it."""

import asyncio
import json
import sys

from teamster import Policy, RequestOpened, Runtime


async def main(agent, options):
    options |= {"policy": Policy(allow=["subagent"]), "on_request": "manual"}
    async with Runtime() as runtime, runtime.open(agent, **options) as session:
        await session.prompt("go")
        async for event in session.events:
            if isinstance(event, RequestOpened):
                print("asked", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], json.load(sys.stdin)))
