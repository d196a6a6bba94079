"""Codex's frames, with no real CLI."""

import shlex
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from teamster import Agent, Allow, Deny, ErrorKind, FileDiff, PlanUsageUpdated, TextDelta
from teamster.model.options import Options
from teamster.wire import signals
from teamster.wire.adapter import Message, Setup
from teamster_adapters.catalog import PROFILES
from teamster_adapters.codex import details, hook, results, schemas, tools
from teamster_adapters.codex.adapter import CodexAdapter
from teamster_adapters.gating import hook_main
from teamster_adapters.gating.listener import HookListener
from tests.platforms import WINDOWS, full_path


class Wire:
    """An adapter whose frames are kept instead of sent."""

    def __init__(self):
        self.sent = []
        link = SimpleNamespace(send=self.sent.append, emit=lambda *batch: self.sent.extend(s.frame for s in batch))
        profile = next(profile for profile in PROFILES if profile.id == "codex")
        self.adapter = CodexAdapter(Setup(profile, Agent("codex", Path("codex")), Options(Path("/project")), link))
        self.adapter._root.id = "main"

    def note(self, method, thread="main", **params):
        return list(self.adapter.decode({"method": method, "params": {"threadId": thread, **params}}))

    def tokens(self, turn, total, last=10):
        report = {"total": {"outputTokens": total}, "last": {"outputTokens": last}}
        found = self.note("thread/tokenUsage/updated", turnId=turn, tokenUsage=report)
        return [each.usage.output_tokens for each in found if isinstance(each, signals.Used)]


@pytest.fixture
def wire():
    return Wire()


def test_a_steer_and_an_interrupt_wait_for_the_turn_to_start(wire):
    wire.adapter.prompt(Message("p", "go"))
    wire.adapter.steer(Message("s", "left"))
    wire.adapter.interrupt()
    assert [frame["method"] for frame in wire.sent] == ["turn/start"]
    wire.note("turn/started", turn={"id": "t"})
    assert [frame["method"] for frame in wire.sent[1:]] == ["turn/steer", "turn/interrupt"]


def test_a_refused_prompt_ends_its_turn(wire):
    wire.adapter.prompt(Message("p", "go"))
    [done] = wire.adapter.decode({"id": wire.sent[0]["id"], "error": {"code": -32600, "message": "too long"}})
    assert (done.prompt_id, done.stop, done.error.message) == ("p", "failed", "too long")


def test_replayed_and_repeated_token_counts_are_not_usage(wire):
    wire.adapter.prompt(Message("p", "go"))
    assert wire.tokens("old", 500) == []
    wire.note("turn/started", turn={"id": "t"})
    assert [wire.tokens("t", total) for total in (500, 530, 530, 40)] == [[], [30], [], [10]]


def test_a_subagents_text_and_end_are_not_the_sessions(wire):
    wire.adapter.prompt(Message("p", "go"))
    wire.note("turn/started", turn={"id": "t"})
    [call] = wire.note("turn/started", "child", turn={"id": "c"})
    for _ in range(2):
        [words] = wire.note("item/agentMessage/delta", "child", itemId="m", delta="hi")
        assert words.parent == call.tool.id
    [end] = wire.note("turn/completed", "child", turn={"id": "c", "status": "completed"})
    assert (end.tool.id, end.tool.status) == (call.tool.id, "completed")


@pytest.mark.parametrize("method", ["item/tool/call", "mcpServer/elicitation/request", "from/theFuture"])
def test_a_request_that_nobody_can_answer_gets_a_reply(wire, method):
    reply, _ = wire.adapter.decode({"id": 0, "method": method, "params": {}})
    assert reply.frame["id"] == 0


@pytest.mark.parametrize(("answer", "decision"), [(Allow(always=True), "accept"), (Deny(), "decline")])
def test_a_command_that_the_hook_did_not_show_is_asked_about(wire, answer, decision):
    params = {"threadId": "main", "itemId": "c", "command": "ls"}
    [asked] = wire.adapter.decode({"id": 0, "method": "item/commandExecution/requestApproval", "params": params})
    wire.adapter.answer(asked.request.id, answer)
    assert (asked.request.tool.command, wire.sent) == ("ls", [{"id": 0, "result": {"decision": decision}}])


def test_a_spent_quota_says_when_it_comes_back(wire):
    wire.adapter.prompt(Message("p", "go"))
    wire.note("turn/started", turn={"id": "t"})
    window = {"usedPercent": 100, "windowDurationMins": 300, "resetsAt": 4_000_000_000}
    [quota] = wire.note("account/rateLimits/updated", rateLimits={"primary": window, "credits": {"balance": "2.5"}})
    assert (type(quota), quota.usage.credits) == (PlanUsageUpdated, 2.5)
    error = {"message": "limit", "codexErrorInfo": "usageLimitExceeded"}
    [done] = wire.note("turn/completed", turn={"id": "t", "status": "failed", "error": error})
    assert (done.error.kind, done.error.resets_at) == (ErrorKind.RATE_LIMIT, datetime.fromtimestamp(4_000_000_000, UTC))


def test_only_a_subscription_has_quotas():
    found = [details.auth_from({"account": {"type": kind}}, ()) for kind in ("chatgpt", "apiKey")]
    assert [details.capabilities(auth).supports("plan_usage") for auth in found] == [True, False]


def test_a_providers_whole_reply_is_cut_down_to_its_message():
    assert results.error_from({"message": '{"error": {"message": "no luck"}}'}).message == "no luck"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_shows_every_file_that_it_touches(newline):
    lines = [
        "*** Begin Patch",
        "*** Update File: a",
        "*** Move to: ../b",
        "@@",
        "-one",
        "+two",
        "  *** Delete File: /c",
    ]
    call = {"tool_name": "apply_patch", "tool_input": {"command": newline.join([*lines, "*** End Patch"])}}
    tool = tools.from_hook(call, Path(full_path("/project")))
    a, b, c = map(full_path, ["/project/a", "/b", "/c"])
    assert (tool.kind, tool.paths) == ("edit", (a, b, c))
    gone = [FileDiff(path, None, "", deleted=True) for path in (a, c)]
    assert tool.diffs == (gone[0], FileDiff(b, "one\n", "two\n"), gone[1])


def test_each_hunk_is_a_diff_of_its_own():
    diff = "@@ -1,2 +1,2 @@\n-a\n+b\n @@\n@@ -9 +9 @@\n-y\n\\ No newline at end of file\n+z\n"
    item = {"type": "fileChange", "changes": [{"path": "/f", "kind": {"type": "update"}, "diff": diff}]}
    assert tools.from_item(item, True, None).diffs == (FileDiff("/f", "a\n@@\n", "b\n@@\n"), FileDiff("/f", "y", "z\n"))


@pytest.mark.parametrize(
    ("status", "code", "printed", "facts"),
    [
        ("completed", 0, None, (0, "")),
        ("failed", 3, " a\r\n\nb\r\n", (3, " a\r\n\nb")),
        ("failed", -1, "no shell", (None, "no shell")),
        ("declined", 1, None, (None, None)),
    ],
)
def test_only_a_command_that_ran_has_an_exit_code(wire, status, code, printed, facts):
    wire.note("turn/started", turn={"id": "t"})
    item = {"type": "commandExecution", "id": "c", "status": status, "exitCode": code, "aggregatedOutput": printed}
    [seen] = wire.note("item/completed", item=item)
    assert ((seen.tool.exit_code, seen.tool.output), seen.extensions.get("raw_output")) == (facts, printed)


@pytest.mark.parametrize(
    ("info", "message", "end"),
    [
        ("contextWindowExceeded", "No room.", ("failed", "context", None)),
        ("organizationSpendLimitExceeded", "No.", ("failed", "rate_limit", None)),
        ("flexUnavailable", "No.", ("failed", "overloaded", None)),
        ("other", "workspace routing discovery unauthorized (401)", ("failed", "auth", None)),
        ("modelNotFound", "No.", ("failed", "provider", None)),
        ("sessionBudgetExceeded", "Spent.", ("limit", None, "budget")),
        ("other", "stream error: Incomplete response returned, reason: max_output_tokens", ("limit", None, "output")),
        ("other", "stream error: Incomplete response returned, reason: content_filter", ("refused", None, None)),
        ("cyberPolicy", "Flagged.", ("refused", None, None)),
    ],
)
def test_a_failed_turn_gets_its_cause(info, message, end):
    done = results.ending({"status": "failed", "error": {"message": message, "codexErrorInfo": info}}, None)
    assert (done.stop, done.error and done.error.kind, done.limit) == end


def test_an_update_of_another_limit_keeps_the_main_one_first(wire):
    def update(id, used, **more):
        limit = {"limitId": id, "primary": {"usedPercent": used, "windowDurationMins": 300}, **more}
        [event] = wire.note("account/rateLimits/updated", rateLimits=limit)
        return event.usage.plan, [(each.name, each.used_percent, each.model) for each in event.usage.windows]

    spark = ("spark_five_hour", 2, "Spark")
    assert update("spark", 2, limitName="Spark", planType="plus") == ("plus", [spark])
    assert update("codex", 91) == ("plus", [("five_hour", 91, None), spark])
    assert update("spark", 2, limitName=None, planType=None) == ("plus", [("five_hour", 91, None), spark])


def test_a_hook_that_cannot_ask_blocks_the_call(tmp_path):
    command = [sys.executable, hook_main.__file__, "0", str(tmp_path / "missing"), "60"]
    done = subprocess.run(command, input='{"tool_name": "apply_patch"}', capture_output=True, text=True)
    assert (done.returncode, done.stdout, "could not be asked" in done.stderr) == (2, "", True)


async def test_the_hook_is_heard_only_with_its_token(anyio_backend, tmp_path):
    token, heard = tmp_path / ("it's the token" if WINDOWS else 'it\'s "the" token'), []

    def private_file(name, content):
        (path := token if name == "hook-token" else tmp_path / name).write_text(content)
        return path

    async def expose(port):
        return port

    async def python():
        return sys.executable

    def overhear(frame):
        heard.append(frame["params"])
        gate.reply(frame["id"], hook.verdict(Deny("No."), None))

    async with anyio.create_task_group() as tasks:
        link = SimpleNamespace(
            spawn=tasks.start_soon, private_file=private_file, overhear=overhear, expose=expose, python=python
        )
        gate = HookListener(link, 1 << 20, heard.append)
        setting = tomllib.loads(hook.setting(hook.shell_line(await gate.command(), on_windows=False), False))
        line = setting["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
        assert str(token) in shlex.split(line)
        line = shlex.split(line.partition(" || ")[0]) if WINDOWS else line  # which has no shell for this line
        call = b'{"tool_name": "apply_patch"}'
        denied = await anyio.run_process(line, input=call, check=False)
        token.write_text("0" * 32)
        stranger = await anyio.run_process(line, input=call, check=False)
        tasks.cancel_scope.cancel()
    assert (denied.returncode, denied.stderr.splitlines()[0]) == (2, b"No.")
    assert (stranger.returncode, len(heard)) == (2, 1)


async def test_without_the_hook_it_streams_and_admits_that_commands_are_not_gated(runtime, executable, tmp_path):
    agent = Agent.at("codex", executable(Path(__file__).parents[1] / "synthetic_agent.py"))
    async with runtime.open(agent, cwd=tmp_path) as session, session.stream("flood 3") as turn:
        deltas = [event async for event in turn if isinstance(event, TextDelta)]
    assert (len(deltas), turn.result.stop, "execute" in session.info.details.gated) == (3, "completed", False)


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def test_a_schema_is_closed_for_strict_mode():
    inner = record(name={"anyOf": [{"type": "string"}, {"type": "null"}]})
    schema = record(all={"type": "array", "items": {"$ref": "#/$defs/One"}}) | {"$defs": {"One": inner}}
    closed = {"additionalProperties": False}
    assert schemas.strict(schema) == schema | closed | {"$defs": {"One": inner | closed}}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": {"type": "string"}},
        record(a={"type": "string"}) | {"required": []},
        record(a={"type": "object", "additionalProperties": {"type": "integer"}}),
        record(a={"oneOf": [{"type": "string"}]}),
        record(a={"type": "array"}),
        record(a={}),
        record(a=True),
    ],
)
def test_a_schema_that_strict_mode_rejects_is_left_to_the_prompt(wire, schema):
    assert not wire.adapter.takes_schema(schema)


@pytest.mark.parametrize(
    ("input", "printed"),
    [
        ({"cmd": "a", "login": False, "command": "b"}, {"command": "b"}),
        ({"cmd": "b", "login": False}, {"command": "b"}),
        ({"cmd": "b", "login": True}, None),
    ],
)
def test_only_the_text_of_a_command_can_be_rewritten(input, printed):
    call = {"tool_name": "Bash", "tool_input": {"command": "a"}, "arguments": {"cmd": "a", "login": False}}
    assert tools.hook_input(tools.from_hook(call, Path("/project")), input) == printed
