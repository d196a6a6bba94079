import asyncio
import time

from tests.benchmarks.host import mark, require_flood
from tests.benchmarks.table import against_bare_loop


async def settle():
    """Waits for work that a session's start left in a thread, such as loading the price list: it is no delta's."""
    before = -1.0
    while (now := time.process_time()) - before > 0.002:
        before = now
        await asyncio.sleep(0.05)


async def scenario(open_session, count):
    turn, texts = await open_session(), []
    await turn("hello", [].append)
    await settle()
    mark("before")
    await turn(f"flood {count}", texts.append)
    mark("after")
    require_flood(texts, count)


def report(bench):
    count = 20_000 if bench.quick else 100_000

    def measure(client):
        at = bench.run("deltas", client, count)
        return {"cpu": (at["after"].cpu - at["before"].cpu) / count * 1e6}

    from tests.benchmarks.harness import Client  # only here, since the measured process imports this module too

    clients = [*bench.clients, Client("ours", "Codex", "teamster"), Client("bare", "Codex", "bare loop")]
    if any(client.is_peer for client in clients):
        clients += [Client(module, "Codex", "openai-codex") for module in ("codex_sdk", "codex_sync")]
    medians = bench.medians(measure, clients=clients)["cpu"]
    if codex_peers := [client for client in medians if client.column == "openai-codex"]:
        del medians[max(codex_peers, key=medians.get)]  # a peer counts at its best
    return against_bare_loop(f"CPU per text delta, {count:,} deltas (µs)", medians, 1.4)
