"""Host tools on the wires that carry them without a server."""

import anyio
import pytest

import teamster as t
from teamster.testing import CallMcp
from teamster.testing.scenarios.stage import until

pytestmark = pytest.mark.agents("claude", "pi")


async def test_host_tools_obey_rules_outlast_timeouts_and_are_cancelled(agent, runtime, scripted):
    log = []

    async def slow():
        await anyio.sleep(1.5)
        return "walrus " * 7000

    async def endless():
        log.append("began")
        try:
            await anyio.sleep_forever()
        finally:
            log.append("ended")

    functions = {"slow-one": slow, "endless": endless, "banned": lambda: log.append("banned")}
    tools = [t.Tool(name, "A tool.", {"type": "object"}, function) for name, function in functions.items()]
    model = scripted({name: [CallMcp("host", name, {}), "Done."] for name in functions})
    options = model.options(agent) | {"builtin_tools": [], "inherit_mcp": False}
    options["env"] |= {"MCP_TOOL_TIMEOUT": "1000", "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": "1000"}
    async with runtime.open(agent, **options, tools=tools, policy=t.Policy(deny=["mcp(host/banned)"])) as session:
        assert [tool.name for tool in (await session.run("banned")).denied] == ["host/banned"]
        assert "mcp__host__slow-one" in model.requests[0].tools
        async with session.stream("endless") as turn:
            await until(lambda: log, "the call")
            await session.cancel()
        await until(lambda: "ended" in log, "the call's end")
        [call] = (await session.run("slow-one")).tools
    assert (turn.result.stop, log, call.name, call.status) == (
        "cancelled",
        ["began", "ended"],
        "host/slow-one",
        "completed",
    )
    assert model.requests[-1].text.count("walrus") == 7000
