import asyncio

from tests.benchmarks.host import mark, require
from tests.benchmarks.table import by_wire, line, under

IDLE_SECONDS = 2


async def scenario(open_session, count):
    texts = []
    mark("before")
    for _ in range(count):
        turn = await open_session()
        await turn("hello", texts.append)
    require("answers", texts, ["t001 ok"] * count)
    await asyncio.sleep(0.2)
    mark("open")
    await asyncio.sleep(IDLE_SECONDS)
    mark("idle")


def report(bench):
    count = 10 if bench.quick else 100

    def measure(client):
        at = bench.run("idle", client, count)
        cpu = (at["idle"].cpu - at["open"].cpu) / IDLE_SECONDS * 1e3
        return {"memory": at["idle"].memory, "added": at["idle"].memory - at["before"].memory, "cpu": cpu}

    # Memory hardly varies, and each round starts hundreds of agents.
    medians = bench.medians(measure, 1)
    peers = [figure for client, figure in medians["memory"].items() if client.is_peer]
    for wire, figures in by_wire(medians["memory"]):
        ratio = figures["teamster"] / min(peers) if peers else None
        verdict = (ratio, "ratio < 1", ratio < 1) if peers else ()
        yield line(f"{count} idle sessions, all memory (MiB)", wire, figures, *verdict)
    yield from under(f"{count} idle sessions, added by opening them (MiB)", medians["added"], 10)
    # Not zero: waking for the two marks is counted too.
    yield from under(f"{count} idle sessions, CPU (ms per second)", medians["cpu"], 1)
