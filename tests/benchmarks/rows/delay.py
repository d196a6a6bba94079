import time

from tests.benchmarks.host import mark, require
from tests.benchmarks.table import against_peer


async def scenario(open_session, count):
    turn, delays = await open_session(), []
    await turn("hello", [].append)
    await turn(f"paced {count}", lambda text: delays.append(time.monotonic_ns() - int(text[5:])))
    require("deltas", len(delays), count)
    mark("p99", sorted(delays)[count * 99 // 100] / 1e3)


def report(bench):
    count = 500 if bench.quick else 2000
    medians = bench.medians(lambda client: {"p99": bench.run("delay", client, count)["p99"].value}, rounds=9)
    return against_peer("Delay of a paced delta, p99 (µs)", medians["p99"], {"Claude": "1"})
