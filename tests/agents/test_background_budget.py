"""A spent budget ends a real CLI's background subagent, and the conversation goes on."""

import anyio
import pytest

from teamster import Budget, ToolUpdated, Usage
from teamster.testing import Pause, RunCommand, Subagent, Use

pytestmark = pytest.mark.agents("claude", "codex", "grok")
COMMANDS = 12


@pytest.mark.parametrize("spender", ["subagent", "turn", "another session"])
async def test_a_spent_budget_ends_a_background_subagent(spender, runtime, agent, scripted):
    budget, hold = Budget(tokens=50_000), Pause()
    each_call = Use(20_000 if spender == "subagent" else 10, 1)
    work = [step for n in range(COMMANDS) for step in (each_call, RunCommand(f"sleep 0.3; touch {n}.txt"))]
    subagent = Subagent("inner job", [hold, *work, "Done."], background=True)
    model = scripted(
        {"ocelot": [Use(60_000, 1), "Spent."], "gecko": "Next.", "walrus": [subagent, "Started."], "": "Ok."}
    )
    options = model.options(agent)
    async with runtime.open(agent, permissions="allow_all", budget=budget, **options) as session:
        events = session.events
        with anyio.fail_after(45):
            assert (await session.run("walrus")).stop == "completed"
            await hold.wait()
            if spender == "turn":
                assert (await session.run("ocelot")).limit == "budget"
            elif spender == "another session":
                budget.charge(Usage(60_000))
            hold.release()
            async for event in events:
                is_subagent = isinstance(event, ToolUpdated) and event.tool.kind == "subagent"
                if is_subagent and event.tool.status in ("cancelled", "failed"):
                    break
            assert (await session.run("gecko")).limit == "budget"
            assert 50_000 <= budget.spent_tokens < 100_000
            budget.tokens = 1_000_000
            assert (await session.run("gecko")).text == "Next."
    assert "walrus" in [request for request in model.requests if not request.side][-1].text
    assert len(list(options["cwd"].glob("*.txt"))) <= (3 if spender == "subagent" else 1)
