"""The real `mcp` client plays the part of an agent whose wire has no channel for tools."""

import asyncio
import contextlib
import contextvars
import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

import teamster as t
from teamster.testing import Pause, Script
from teamster.testing.mock import mock_profiles
from teamster.wire.signals import ToolSeen
from tests.ports import open_ports

# The client leaves its HTTP streams to the garbage collector, which trio warns of.
pytestmark = pytest.mark.filterwarnings("ignore:Async generator .http:ResourceWarning")

USER = contextvars.ContextVar("user", default="nobody")


@t.tool(read_only=True)
async def greet(greeting: str):
    """Greet the user."""
    return f"{greeting}, {USER.get()}"


@t.tool
def erase():
    raise AssertionError("it ran")


@pytest.fixture
async def serve(tmp_path, anyio_backend):
    """Opens a session, and returns it with the server that its agent was told of."""
    async with contextlib.AsyncExitStack() as stack:

        async def open(turns="hi", capabilities=("mcp", "permissions"), **options):
            script = Script(turns)
            profile = replace(mock_profiles(script, capabilities)(t.Profile("plain", "Plain", "")), hosts_tools=False)
            runtime = await stack.enter_async_context(t.Runtime(profiles=[profile]))
            session = await runtime.open(t.Agent("plain", Path("mock")), cwd=tmp_path, **options)
            return session, script.received[0].value.mcp_servers["host"]

        yield open


@pytest.fixture(autouse=True)
def no_report_to_wait_for(monkeypatch):
    monkeypatch.setattr("teamster.engine.features.tools._REPORT_SECONDS", 0)


@contextlib.asynccontextmanager
async def connect(server, handshake=True):
    async with (
        httpx2.AsyncClient(headers=server.headers, verify=False) as http,  # no TLS here, and loading it is slow
        streamable_http_client(server.url, http_client=http) as streams,
        ClientSession(*streams) as client,
    ):
        await (client.initialize() if handshake else client.discover())
        yield client


def left_of(*servers):
    return sorted(open_ports() & {urlsplit(server.url).port for server in servers})


@pytest.mark.parametrize("handshake", [True, False])
async def test_calls_are_gated_reported_and_bounded(serve, handshake):
    USER.set("Ada")
    pause, policy = Pause(), t.Policy(deny=["mcp(host/erase)"])
    session, server = await serve([[pause]], tools=[greet, erase], policy=policy, max_steps=2)
    assert session.info.details.capabilities.how(t.Capability.HOST_TOOLS) == "emulated"
    async with session.stream("go") as turn, connect(server, handshake) as client:
        await pause.wait()
        listed = (await client.list_tools()).tools
        assert [(tool.name, tool.annotations.read_only_hint) for tool in listed] == [("greet", True), ("erase", False)]
        assert (listed[0].description, listed[0].input_schema) == ("Greet the user.", greet.schema)
        calls = [("greet", {"greeting": "Hi"}), ("erase", {}), ("other", {}), ("greet", {"greeting": "One too many"})]
        results = [await client.call_tool(*call) for call in calls]
    assert [result.is_error for result in results] == [False, True, True, True]
    assert results[0].content[0].text == "Hi, Ada"
    assert "mcp(host/erase)" in results[1].content[0].text
    assert (turn.result.stop, [tool.status for tool in turn.result.tools]) == (
        "limit",
        ["completed", "denied", "cancelled"],
    )
    assert left_of(server)
    await session.aclose()
    assert left_of(server) == []


async def test_calls_made_at_once_are_matched_to_their_own_reports(serve):
    """Of the equal calls y1 and y2, the agent makes the second first."""

    def report(id, status=t.ToolStatus.PENDING):
        session._agent.link.emit(ToolSeen(t.ToolCall(id, name="host/greet", input={"greeting": id[0]}, status=status)))

    ids, pause, seen = [*(f"x{n}" for n in range(8)), "y1", "y2", "z"], Pause(), []
    hooks = {"pre_tool_use": [lambda context: seen.append(context.tool.id)]}
    session, server = await serve([[pause]], tools=[greet], hooks=hooks)
    async with session.stream("go") as turn, connect(server) as client:
        await pause.wait()
        for id in ids:
            report(id)
        for id in [*ids[:8], "y2", "y1", "z"]:
            await client.call_tool("greet", {"greeting": id[0]})
            report(id, t.ToolStatus.COMPLETED)
        pause.release()
        async for _ in turn:
            pass
    assert (seen, [call.id for call in turn.result.tools]) == ([*ids[:8], "y1", "y1", "z"], ids)


async def test_equal_calls_that_the_agent_does_not_report_are_each_shown(serve):
    turn_held, first = Pause(), Pause()
    waits = iter([first.hold, anyio.lowlevel.checkpoint])

    @t.tool(read_only=True, concurrent=True)
    async def wait():
        await next(waits)()

    session, server = await serve([[turn_held]], tools=[wait])
    async with session.stream("go") as turn, connect(server) as client:
        await turn_held.wait()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "wait")
            await first.wait()
            await client.call_tool("wait")
            first.release()
        turn_held.release()
        async for _ in turn:
            pass
    assert [(call.status, call.output) for call in turn.result.tools] == [("completed", "Done.")] * 2


def test_a_host_started_by_plain_asyncio_run_serves_its_tools(tmp_path):
    """There, with sniffio installed, anyio finds the event loop only in a task."""
    import sniffio  # noqa: F401

    async def main():
        USER.set("Ada")
        script = Script([])
        profile = replace(mock_profiles(script, None)(t.Profile("plain", "Plain", "")), hosts_tools=False)
        async with (
            t.Runtime(profiles=[profile]) as runtime,
            runtime.open(t.Agent("plain", Path("mock")), cwd=tmp_path, tools=[greet]),
            connect(script.received[0].value.mcp_servers["host"]) as client,
        ):
            return await client.call_tool("greet", {"greeting": "Hi"})

    assert asyncio.run(main()).content[0].text == "Hi, Ada"


async def test_each_session_has_a_secret_of_its_own(serve):
    (first, server), (second, other) = await serve(tools=[greet]), await serve(tools=[greet])
    assert urlsplit(server.url).hostname == "127.0.0.1"
    async with httpx2.AsyncClient(verify=False) as http:
        for headers in ({}, other.headers):
            assert (await http.post(server.url, headers=headers, json={})).status_code == 403
    first._tasks.request_close()
    await second.aclose()
    await first.aclose()
    assert left_of(server, other) == []


async def test_a_close_cancels_the_call_and_tells_the_agent(serve):
    pause, results = Pause(), []
    session, server = await serve(tools=[t.Tool("wait", "", {"type": "object"}, pause.hold)])

    async def call():
        results.append(await client.call_tool("wait"))

    async with connect(server) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(call)
        await pause.wait()
        await session.aclose()
    assert (results[0].is_error, results[0].content[0].text) == (True, "The call was cancelled.")
    assert left_of(server) == []


async def test_a_call_ends_when_the_agent_hangs_up(serve):
    turn_held, call_held = Pause(), Pause()
    tools = [t.Tool("wait", "", {"type": "object"}, call_held.hold)]
    session, server = await serve([[turn_held]], tools=tools, permissions="allow_all")
    await session.prompt("go")
    await turn_held.wait()
    async with connect(server) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(client.call_tool, "wait")
        await call_held.wait()
        tasks.cancel_scope.cancel()
    with anyio.fail_after(10):
        async for event in session.events:
            if isinstance(event, t.ToolUpdated) and event.tool.status.final:
                break
    assert (event.tool.status, session.status) == ("cancelled", "working")


async def test_an_agent_without_mcp_is_refused_and_nothing_is_left(serve):
    before = open_ports()
    with pytest.raises(t.UnsupportedFeature):
        await serve(capabilities=(), tools=[greet])
    assert open_ports() <= before


async def test_a_bad_request_gets_an_error_and_the_server_goes_on(serve):
    _, server = await serve(tools=[greet])
    too_new = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    async with httpx2.AsyncClient(headers=server.headers, verify=False) as http:

        async def ask(method, params):
            return (await http.post(server.url, json={"id": 1, "method": method, "params": params})).json()

        for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
            assert (await http.post(server.url, content=body)).json()["error"]["code"] == -32700
        assert (await http.get(server.url)).status_code == 405
        assert (await ask("resources/list", {}))["error"]["code"] == -32601
        assert (await ask("tools/call", {"name": "greet", "arguments": "Hi"}))["error"]["code"] == -32602
        assert (await ask("tools/list", too_new))["error"]["data"]["supported"] == ["2026-07-28"]
        assert (await ask("initialize", {"protocolVersion": "2099-01-01"}))["result"]["protocolVersion"] == "2025-11-25"


async def test_a_long_call_is_not_silent_and_gets_its_numbers_whole(serve, monkeypatch):
    monkeypatch.setattr("teamster.relay.tool_server._KEEP_ALIVE_SECONDS", 0.01)
    heard = anyio.Event()

    async def echo(number: int):
        await heard.wait()
        return number

    _, server = await serve(tools=[t.tool(echo)])
    call = {"id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"number": 2**70 + 1}}}
    async with (
        httpx2.AsyncClient(headers=server.headers, verify=False) as http,
        http.stream("POST", server.url, json=call) as response,
    ):
        lines = [heard.set() or line async for line in response.aiter_lines() if line]
    assert lines[0] == ": waiting"
    assert json.loads(lines[-1].removeprefix("data:"))["result"]["content"][0]["text"] == str(2**70 + 1)
