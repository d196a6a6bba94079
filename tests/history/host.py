"""A host for the tests to kill: it finishes one turn, and with `cut` gets halfway through another."""

import asyncio
import sys

from teamster import Runtime, SqliteStore, TextDelta, TurnEnded
from teamster.testing import Pause


async def main(path, project, how):
    runtime = Runtime.with_mock(["Kept.", ["Half", Pause()]], store=SqliteStore(path))
    session = await runtime.open("claude", cwd=project, session_id="s")
    await session.prompt("One")
    async for event in session.events:
        if isinstance(event, TurnEnded) and how == "cut":
            await session.prompt("Two")
        elif isinstance(event, TurnEnded) or (isinstance(event, TextDelta) and event.text == "Half"):
            print(event.sequence, flush=True)
            sys.stdin.read()  # blocks the loop, so nothing is saved after the delivery


asyncio.run(main(*sys.argv[1:]))
