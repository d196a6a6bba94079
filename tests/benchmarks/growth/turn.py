"""What can grow within one turn, on the synthetic agent."""

from functools import partial

from teamster import Allow, Policy, RequestOpened, Runtime, SqliteStore
from tests.benchmarks.growth.case import Case
from tests.benchmarks.host import require

WIRES = ("Claude", "Codex", "pi", "ACP")


async def nothing(_):
    pass


def options_for(name, trial):
    policy = Policy(allow=["execute(make)"], deny=["execute(rm *)"], best_effort=True)
    guards = {"policy": Policy(best_effort=True), "project_settings": True}  # no agent here promises to ask
    return {
        "": dict,
        "`max_steps`": lambda: {"max_steps": 10**6},
        "a policy": lambda: guards | {"policy": policy},
        "hooks": lambda: guards | {"hooks": {"pre_tool_use": [nothing], "post_tool_use": [nothing]}},
        "a store": lambda: {"store": SqliteStore(trial.scratch / "store.sqlite3")},
    }[name]()


async def play(scene, wire, option, trial, size, calls_for_each=1):
    options = {"permissions": "allow_all"} | options_for(option, trial)
    async with Runtime(store=options.pop("store", None)) as runtime:
        session = await runtime.open(trial.agent(wire), cwd=trial.cwd, **options)
        await session.run("calls 1")
        with trial.timed():
            async with session.stream(f"{scene} {size}") as turn:
                async for _ in turn:
                    pass
    turn.result.raise_for_stop()
    if calls_for_each:
        require("completed calls", sum(call.status == "completed" for call in turn.result.tools), calls_for_each * size)


async def open_requests(wire, option, trial, size):
    """All are open before the first is answered."""
    async with Runtime(**options_for(option, trial)) as runtime:
        session, ids = await runtime.open(trial.agent(wire), cwd=trial.cwd, on_request="manual"), []
        with trial.timed():
            async with session.stream(f"requests {size}") as turn:
                async for event in turn:
                    if isinstance(event, RequestOpened):
                        ids.append(event.request.id)
                        for id in ids if len(ids) == size else ():
                            await session.answer(id, Allow())
    require("completed calls", sum(call.status == "completed" for call in turn.result.tools), size)


def scene(name, size, scene, wire, option="", **keywords):
    return Case(name + (option and f", with {option}"), size, partial(play, scene, wire, option, **keywords), wire)


CASES = [
    *(scene("Tool calls in one turn", 300, "calls", wire, option) for wire in WIRES for option in ("", "`max_steps`")),
    *(scene("Tool calls in one turn", 300, "calls", wire, "a store") for wire in WIRES),
    *(
        scene("Tool calls in one turn", 60, "asked_calls", wire, option)
        for wire in WIRES
        for option in ("a policy", "hooks")
    ),
    *(scene("Tool calls that run at once", 200, "parallel_calls", wire) for wire in WIRES),
    *(Case("Open requests", 100, partial(open_requests, wire, ""), wire) for wire in ("Claude", "ACP")),
    Case("Open requests, with a store", 50, partial(open_requests, "Claude", "a store"), "Claude"),
    *(scene("Updates that add to one tool's output", 1000, "output", wire, calls_for_each=0) for wire in WIRES[1:]),
    scene("Updates that add to one tool's output", 500, "output", "ACP", "a store", calls_for_each=0),
    scene("Updates that replace one tool's output", 300, "contents", "ACP", calls_for_each=0),
    scene("Deltas in one message", 10_000, "flood", "Claude", calls_for_each=0),
    scene("Deltas in one message", 10_000, "flood", "Claude", "a store", calls_for_each=0),
    scene("Subagents in one turn", 150, "subagents", "Claude", calls_for_each=2),
    scene("Files written for the agent", 30, "writes", "ACP"),
    scene("Commands run for the agent", 10, "terminals", "ACP"),
    scene("Files written for the agent, which tells of them later", 30, "own_writes", "ACP"),
]
