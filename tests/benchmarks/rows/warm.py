"""`generate` on the pinned CLIs and the scripted model, cold and warm. As a script, it takes one agent's medians."""

import asyncio
import json
import os
import statistics
import sys
import time

from tests.benchmarks.table import line

AGENTS = {"claude": "Claude", "gemini": "ACP, Gemini CLI", "opencode": "ACP, opencode"}
SDK = "claude-agent-sdk"


async def timed(call):
    start = time.perf_counter()
    if (answer := await call) != "Hello.":
        raise SystemExit(f"got {answer!r}")
    return (time.perf_counter() - start) * 1e3


async def query(path, options):
    """With its tools and the settings files off, as `generate` has them."""
    from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

    settings = ClaudeAgentOptions(cli_path=path, cwd=options["cwd"], env=options["env"], tools=[], setting_sources=[])
    return [each.result async for each in query(prompt="Hi.", options=settings) if isinstance(each, ResultMessage)][-1]


async def measure(id, folder, rounds, with_peer):
    from teamster import Runtime
    from teamster.testing import ScriptedModel

    taken = {"cold": [], "warm": [], **({SDK: []} if with_peer else {})}
    with ScriptedModel("Hello.") as model:
        options = model.options(id)
        options["env"]["PATH"] = os.defpath  # the pinned CLIs start through scripts
        for _ in range(rounds + 1):
            async with Runtime() as runtime:
                agent = runtime.discover(path=folder).require(id)
                taken["cold"].append(await timed(runtime.generate("Hi.", agent, **options)))
                await runtime.warm(agent, only="generate", **options)
                await asyncio.sleep(1)
                taken["warm"].append(await timed(runtime.generate("Hi.", agent, **options)))
            if with_peer:
                taken[SDK].append(await timed(query(agent.path, options)))
    return {name: statistics.median(times[1:]) for name, times in taken.items()}  # the first round sets up the home


def report(bench):
    from tests.agents import install

    install.ensure_installed(list(AGENTS))
    for id, wire in AGENTS.items():
        with_peer = id == "claude" and any(client.is_peer for client in bench.clients)
        rounds = 1 if bench.quick else 15 if id == "claude" else 5
        with bench.python("-m", __name__, id, install.BIN, rounds, int(with_peer)) as process:
            took = json.loads(process.stdout.read())
        peer = {SDK: took[SDK]} if with_peer else {}
        limits = {"cold": 1, "warm": 0.4} if id == "claude" else {"warm": 0.2}
        base = peer.get(SDK) if id == "claude" else took["cold"]
        for kind in ("cold", "warm"):
            figures, label = {"teamster": took[kind], **peer}, f"{kind.title()} `generate` on the real CLI (ms)"
            if base and kind in limits:
                ratio = took[kind] / base
                yield line(label, wire, figures, ratio, f"ratio ≤ {limits[kind]}", ratio <= limits[kind])
            else:
                yield line(label, wire, figures)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])))))
