"""pi's traps, as frames fed to the adapter."""

import json
from pathlib import Path

import pytest

from teamster import (
    Agent,
    Allow,
    CommandOutput,
    Deny,
    InvalidConfiguration,
    McpHttp,
    McpStdio,
    Reply,
    ResumeFailed,
    ToolOutputDelta,
    Withdraw,
)
from teamster.model.options import Options
from teamster.wire.adapter import Message, Setup
from teamster.wire.signals import AgentTurnBegan, Asked, Send, Steered, TurnDone
from teamster_adapters.catalog import PROFILES
from teamster_adapters.pi import launch, results, tools
from teamster_adapters.pi.adapter import PiAdapter

SETTLED = {"type": "agent_settled", "aborted": False}


class Wire:
    """An adapter, with this as its link."""

    def __init__(self, **options):
        [profile] = [each for each in PROFILES if each.id == "pi"]
        self.options = Options(**{"cwd": Path("/project"), **options})
        self.adapter = PiAdapter(Setup(profile, Agent("pi", Path("pi")), self.options, self))
        self.sent = []
        self.files = {}

    def send(self, frame):
        self.sent.append(frame)

    def private_file(self, name, content):
        self.files[name] = content
        return Path(name)

    async def read_file(self, path, limit):
        return Path(path).read_bytes()[:limit] if Path(path).is_file() else None

    async def real_folder(self, path):
        return Path(path)

    def feed(self, *frames):
        signals = [signal for frame in frames for signal in self.adapter.decode(frame)]
        self.sent += [signal.frame for signal in of(Send, signals)]
        return signals

    def reply(self, **data):
        last = self.sent[-1]
        return self.feed({"id": last["id"], "type": "response", "command": last["type"], "success": True, "data": data})

    def begin(self):
        self.adapter.prompt(Message("p", "go"))
        self.reply(disposition="started")


def of(kind, signals):
    return [signal for signal in signals if isinstance(signal, kind)]


def dialog(method, **fields):
    return {"type": "extension_ui_request", "id": "d", "method": method, **fields}


def gate(**call):
    return dialog("input", title="teamster:permission", placeholder=json.dumps({"id": "t", **call}))


@pytest.mark.parametrize(
    ("name", "builtin", "places", "asks"),
    [
        ("read", True, ["/project/a"], False),
        ("grep", True, ["/project"], False),
        ("read", True, ["/project-two/a"], True),
        ("read", True, ["/project/a", "/etc/a"], True),
        ("read", True, [], True),
        ("read", False, ["/project/a"], True),
        ("write", True, ["/project/a"], True),
        ("deploy", False, [], True),
    ],
)
def test_only_pis_own_reads_inside_cwd_are_routine(name, builtin, places, asks):
    wire = Wire()
    signals = wire.feed(gate(name=name, builtin=builtin, realPaths=places))
    assert [asked.routine for asked in of(Asked, signals)] == [not asks]


def test_a_rewritten_call_is_shown_and_run_with_its_new_path():
    wire = Wire()
    wire.feed(gate(name="write", input={"path": "a", "content": "x"}, path=str(Path("/project/a")), before="old"))
    assert [wire.adapter.rewrite("d", input) for input in ({"path": "@/etc/a"}, {"path": object()})] == [None, None]
    assert wire.adapter.rewrite("d", {"path": "a", "content": "y"}).paths == (str(Path("/project/a")),)
    assert wire.adapter.rewrite("d", {"path": "b", "content": "y"}).paths == (str(Path("/project/b")),)
    wire.adapter.answer("d", Allow())
    assert json.loads(wire.sent[-1]["value"]) == {"allow": True, "input": {"path": "b", "content": "y"}}


def test_a_steer_is_known_by_its_expanded_text():
    wire = Wire()
    wire.begin()
    wire.adapter.steer(Message("s", "/review"))
    wire.feed({"type": "queue_update", "steering": ["Review it."]})
    wire.reply(disposition="queued")
    said = [{"type": "message_end", "message": {"role": "user", "content": words}} for words in ("go", "Review it.")]
    assert (wire.feed(said[0]), wire.feed(said[1])) == ([], [Steered("s")])
    assert wire.feed(SETTLED) == [TurnDone("p", "completed")]


def test_a_late_steer_is_taken_out_of_pis_queue_before_the_turn_ends():
    wire = Wire()
    wire.begin()
    wire.adapter.steer(Message("s", "late"))
    assert of(TurnDone, wire.feed(SETTLED) + wire.reply(disposition="queued")) == []
    wire.adapter.steer(Message("s2", "later"))
    assert wire.sent[-1]["type"] == "clear_queue"
    assert of(TurnDone | Steered, wire.reply(steering=["late"])) == [TurnDone("p", "completed")]


def test_a_cancel_does_not_overtake_a_steer():
    wire = Wire()
    wire.begin()
    wire.adapter.steer(Message("s", "use blue"))
    wire.adapter.interrupt()
    assert wire.sent[-1]["type"] == "steer"
    wire.reply(disposition="queued")
    assert [frame["type"] for frame in wire.sent[-2:]] == ["clear_queue", "abort"]


def test_a_cancel_that_came_before_the_run_is_repeated():
    wire = Wire()
    wire.adapter.prompt(Message("p", "go"))
    wire.adapter.interrupt()
    wire.feed({"id": "p", "type": "response", "success": True, "data": {"disposition": "started"}})
    assert [frame["type"] for frame in wire.sent] == ["prompt", "clear_queue", "abort", "abort"]


@pytest.mark.parametrize("begins_a_run", [False, True])
def test_a_handled_command_ends_at_once_unless_it_began_a_run(begins_a_run):
    wire = Wire()
    wire.adapter.prompt(Message("p", "/hello"))
    assert wire.feed(dialog("notify", message="Hi.")) == [CommandOutput("Hi.")]
    wire.reply(disposition="handled")
    ends = [len(of(TurnDone, signals)) for signals in (wire.reply(isStreaming=begins_a_run), wire.feed(SETTLED))]
    assert ends == ([0, 1] if begins_a_run else [1, 0])


def test_a_run_that_an_extension_began_is_a_turn_of_the_agents():
    start = {"type": "agent_start"}
    assert Wire().feed(start, {"type": "agent_end"}, start, SETTLED) == [AgentTurnBegan(), TurnDone(None, "completed")]


def test_a_refused_prompt_fails_its_turn():
    wire = Wire()
    wire.adapter.prompt(Message("p", "go"))
    [done] = of(TurnDone, wire.feed({"id": "p", "type": "response", "success": False, "error": "No API key found"}))
    assert (done.stop, done.error.kind) == ("failed", "auth")


@pytest.mark.parametrize(
    ("method", "answer", "body"),
    [
        ("confirm", Reply("Yes"), {"confirmed": True}),
        ("confirm", Reply("not yes"), {"confirmed": False}),
        ("select", Reply("b"), {"value": "b"}),
        ("input", Deny("Never."), {"cancelled": True}),
        ("editor", Withdraw(), {"cancelled": True}),
    ],
)
def test_another_extensions_dialog_is_a_question(method, answer, body):
    wire = Wire()
    [asked] = wire.feed(dialog(method, title="Which?"))
    wire.adapter.answer(asked.request.id, answer)
    assert (asked.request.questions[0].text, wire.sent) == (
        "Which?",
        [{"type": "extension_ui_response", "id": "d", **body}],
    )


def test_output_snapshots_become_deltas_even_when_only_the_tail_is_sent():
    lines = [f"line {number}\n" for number in range(300)]
    wire = Wire()
    wire.feed({"type": "tool_execution_start", "toolCallId": "t", "toolName": "bash"})
    snapshots = [
        "".join(lines[first:last]) for first, last in [(0, 0), (0, 2), (0, 100), (0, 100), (50, 200), (200, 300)]
    ]
    updates = [{"type": "tool_execution_update", "toolCallId": "t", "partialResult": {"content": s}} for s in snapshots]
    assert "".join(delta.text for delta in of(ToolOutputDelta, wire.feed(*updates))) == "".join(lines)


def test_an_mcp_tool_has_its_servers_own_name():
    assert tools.called({"id": "t", "name": "mcp__my_docs__find"}, ["my", "my-docs"], Path()).name == "my-docs/find"


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ('fake API error (401): {"a": "(500)"}', 401),
        ("429 slow down", 429),
        ('{"error": {"code": 503}}', 503),
        ("the prompt has 500 tokens too many", None),
    ],
)
def test_a_status_is_read_from_the_errors_text(message, status):
    assert results.turn_error(message).status == status


def test_a_zero_is_unknown():
    assert results.usage({"usage": {"input": 0, "output": 0}}) is None
    assert results.usage({"usage": {"input": 5, "cost": {"total": 0}}}).cost_usd is None


def test_a_servers_values_are_neither_expanded_nor_run():
    wire = Wire(mcp_servers={"s": McpHttp("http://localhost/", {"A": "!x$HOME!"})})
    launch.extension_environment(wire.options, wire)
    assert json.loads(wire.files["pi.json"])["mcpServers"]["s"]["headers"] == {"A": "$!x$$HOME!"}
    wire = Wire(mcp_servers={"a.b": McpStdio("x")})
    with pytest.raises(InvalidConfiguration, match=r"a\.b"):
        launch.extension_environment(wire.options, wire)


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "no such session"), ("", "not a pi session"), ('{"type": "session", "cwd": "/other"}', "use fork_from")],
)
async def test_a_session_that_pi_would_replace_or_run_elsewhere_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "s.jsonl").write_text(content)
    with pytest.raises(ResumeFailed, match=words):
        await Wire().adapter.open(str(tmp_path / "s.jsonl"))
