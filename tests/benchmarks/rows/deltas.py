from tests.benchmarks.host import mark, require_flood
from tests.benchmarks.table import against_peer


async def scenario(open_session, count):
    turn, texts = await open_session(), []
    await turn("hello", [].append)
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

    clients = [*bench.clients, Client("ours", "Codex", "teamster")]
    if any(client.is_peer for client in clients):
        clients.append(Client("codex_sdk", "Codex", "openai-codex"))
    limits = {"Claude": "1/3", "ACP": "1/7", "Codex": "1/10"}
    return against_peer(
        f"CPU per text delta, {count:,} deltas (µs)", bench.medians(measure, clients=clients)["cpu"], limits
    )
