"""The generic adapter, against an agent written with the official package, and against that package's schema."""

import json
import sys
from pathlib import Path

import pytest
from acp import schema

import teamster
from teamster import Agent, Allow, Deny, McpHttp, McpSse, McpStdio, QuestionRequest, Reply, UnsupportedFeature
from tests.adapters.official_acp_agent import OFFERS
from tests.adapters.puppet import AGENT as PUPPET, Puppet

AGENT = Agent.acp("official", sys.executable, [str(Path(__file__).with_name("official_acp_agent.py"))])
CALLS = {
    "initialize": schema.InitializeRequest,
    "session/new": schema.NewSessionRequest,
    "session/load": schema.LoadSessionRequest,
    "session/fork": schema.ForkSessionRequest,
    "session/set_mode": schema.SetSessionModeRequest,
    "session/prompt": schema.PromptRequest,
    "session/cancel": schema.CancelNotification,
}
ANSWERS = {
    None: schema.RequestPermissionResponse,
    "accept": schema.AcceptElicitationResponse,
    "decline": schema.DeclineElicitationResponse,
}


@pytest.fixture
def anyio_backend():
    return "asyncio"  # the official package is slow to import, and the adapter is the same on trio


@pytest.fixture
def options(tmp_path):
    """Afterwards, each frame that was sent must come through the published schema with nothing lost."""
    wire = tmp_path / "wire.jsonl"
    yield {"cwd": tmp_path, "record_wire": wire}
    entries = [json.loads(line) for line in wire.read_text(encoding="utf-8").splitlines()]
    frames = [entry["sent"] for entry in entries if "sent" in entry]
    assert frames
    for frame in frames:
        body = frame.get("params", frame.get("result"))
        model = CALLS[frame["method"]] if "method" in frame else ANSWERS[body.get("action")]
        assert model.model_validate(body).model_dump(mode="json", by_alias=True, exclude_unset=True) == body


async def turn_of(session, prompt):
    async with session.stream(prompt) as turn:
        events = [event async for event in turn]
    return lambda kind: [event for event in events if isinstance(event, kind)], turn.result


async def test_what_it_advertises_can_be_used(runtime, options, tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(16))
    servers = {"a": McpStdio("/bin/a", ["-x"], {"K": "v"}), "b": McpHttp("http://127.0.0.1:9/mcp", {"K": "v"})}
    async with runtime.open(AGENT, **options, mcp_servers=servers, config={"mode": "wild"}) as session:
        details = session.info.details
        assert details.capabilities.native == {"permissions", "resume", "fork", "images", "mcp", "slash_commands"}
        assert [(each.value, list(each.choices)) for each in details.config_options] == [("wild", ["ask", "wild"])]
        assert (await session.run("servers")).text == "McpServerStdio HttpMcpServer"
        assert (await session.run("hello", ["a.png"])).text == "s image/png"
        only, _ = await turn_of(session, "/about")
        assert ([each.text for each in only(teamster.CommandOutput)], only(teamster.TextDelta)) == (["Version 1"], [])
        async with session.stream("wait") as turn:
            async for event in turn:
                if isinstance(event, teamster.TextDelta):
                    await session.cancel()
        assert (event.stop, event.inferred) == ("cancelled", False)


async def test_a_transport_that_it_does_not_advertise_is_refused(runtime, tmp_path):
    """The puppet makes the same offer, and starts in a fraction of the time."""
    options = Puppet(tmp_path).options({"initialize": {"result": {"agentCapabilities": OFFERS}}})
    with pytest.raises(UnsupportedFeature, match="MCP over sse: the server 'old'"):
        await runtime.open(PUPPET, **options, mcp_servers={"old": McpSse("http://127.0.0.1:9/sse")})


async def check_no_replay(session, token):
    only, _ = await turn_of(session, "hello")
    assert ([each.text for each in only(teamster.TextDelta)], session.info.resume_token) == ([token], token)


async def test_a_forks_replay_is_dropped(runtime, options):
    async with runtime.open(AGENT, **options, fork_from="s") as session:
        await check_no_replay(session, "copy")


async def test_a_resume_then_plans_output_compaction_subagents_and_forms(runtime, options):
    replies, forms = [Reply("Teal", "2", ["hall", "den"], "Yes"), Deny()], []

    def answer(request):
        if isinstance(request, QuestionRequest):
            forms.append([(each.text, list(each.choices), each.multiple) for each in request.questions])
            return replies.pop(0)
        return Allow()

    async with runtime.open(AGENT, **options, on_request=answer, resume="s") as session:
        await check_no_replay(session, "s")

        only, result = await turn_of(session, "work")
        assert [(step.text, step.status) for step in only(teamster.PlanUpdated)[0].steps] == [("Test", "in_progress")]
        assert ([each.text for each in only(teamster.ToolOutputDelta)], result.tools[0].output) == (["a", "b"], "abc")
        started, ended = only(teamster.CompactionStarted | teamster.ContextCompacted)
        assert (started.automatic, ended.automatic, ended.tokens_before, result.text) == (True, True, 90, "")

        only, result = await turn_of(session, "delegate")
        assert [(tool.kind, tool.status) for tool in result.tools] == [("subagent", "completed"), ("edit", "completed")]
        nested = only(teamster.TextDelta | teamster.RequestOpened)
        assert ([each.parent_tool_id for each in nested], result.text) == (["child", "child", None], "Done.")

        content = {"colour": "t", "coats": 2, "rooms": ["hall", "den"], "now": True}
        assert json.loads((await session.run("ask")).text) == {"action": "accept", "content": content}
        assert json.loads((await session.run("ask")).text) == {"action": "decline"}
    assert forms[0] == [
        ("Paint it how?", ["Teal", "Red"], False),
        ("How many coats?", [], False),
        ("rooms", ["hall", "den"], True),
        ("now", ["Yes", "No"], False),
    ]
