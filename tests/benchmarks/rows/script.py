from tests.benchmarks.host import mark, require_flood
from tests.benchmarks.table import against_bare_loop


async def scenario(open_session, count):
    turn, texts = await open_session(), []
    await turn(f"flood {count}", texts.append)
    require_flood(texts, count)
    mark("open")  # a helper process can be read only while it lives


def report(bench):
    medians = bench.medians(lambda client: {"cpu": bench.run("script", client, 100)["end"].cpu * 1e3}, 9)
    return against_bare_loop("Whole script, CPU (ms)", medians["cpu"], 1.8)
