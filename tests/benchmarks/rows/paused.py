import asyncio

from tests.benchmarks.host import mark, require_flood
from tests.benchmarks.table import under


async def scenario(open_session, count):
    async def pause():
        await asyncio.sleep(count / 50_000)
        mark("paused")

    turn, texts = await open_session(), []
    await turn("hello", [].append)
    await asyncio.sleep(0.3)  # until the watchdog rests, which frees memory
    mark("before")
    await turn(f"flood {count}", texts.append, pause=pause)
    require_flood(sorted(texts), count)  # agent-client-protocol has a task for each, and the pause reorders them


def report(bench):
    count = 20_000 if bench.quick else 100_000

    def measure(client):
        at = bench.run("paused", client, count)
        return {"added": at["paused"].memory - at["before"].memory}

    return under("Added by a paused reader (MiB)", bench.medians(measure, 3)["added"], 16)
