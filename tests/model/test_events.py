import inspect
import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import teamster as t
from teamster.model import events

NOW = datetime(2026, 1, 2, 3, 4, 5, 678, UTC)
TOOL = t.ToolCall(
    "t1", t.ToolKind.EDIT, "Write", t.ToolStatus.RUNNING, "write", {"a": [1, None]}, "ls", ("a",), "out",
    (t.FileDiff("a", None, "new"),),
)  # fmt: skip
DETAILS = t.AgentDetails(
    "1.0",
    t.AuthStatus(True, t.AuthKind.KEY, ("x login",)),
    t.Capabilities(frozenset({t.Capability.RESUME}), frozenset({t.Capability.PERMISSIONS})),
    frozenset({t.ToolKind.EDIT}),
    (t.ConfigOption("mode", "Mode", "a", {"a": "A"}),),
    (t.ModelInfo("m", "M"),),
    (t.SlashCommand("init"),),
)
SAMPLES = [
    t.TurnStarted(),
    t.TurnStarted(t.Prompt("p", "hi", True)),
    t.TurnEnded(t.StopReason.FAILED, True, t.TurnError.from_status(429, "slow", NOW), t.Usage(1, 2, cost_usd=0.5)),
    t.TextDelta('é 🙂 "\n\u2028\0', "m1"),
    t.ReasoningDelta("hm", "m1"),
    t.MessageEnded("m1", True),
    t.ToolUpdated(TOOL),
    t.RequestOpened(t.PermissionRequest("r", TOOL)),
    *(t.RequestClosed("r", answer) for answer in (t.Allow(), t.Allow(True), t.Deny(), t.Deny("no"), t.Withdraw())),
    t.StatusChanged(t.Status.NEEDS_INPUT),
    t.SessionUpdated(t.SessionInfo(t.Agent.acp("x", "/bin/x", ["acp"]), Path("/project"), DETAILS, "token", "m")),
    t.ContextUsage(5, 10),
    t.RequestOpened(t.QuestionRequest("r", (t.Question("Which?", {"A": "first"}, True, "Pick"),))),
    t.RequestClosed("r", t.Reply("A", ["B", "C"])),
    t.Retrying(t.TurnError.from_status(529, "busy"), 1, 10, 0.5),
    t.UserMessage(t.Prompt("p", "hi", attachments=("/a.png",))),
    t.CommandOutput("out"),
    t.ToolOutputDelta("t1", "line"),
    t.PlanUpdated((t.PlanStep("Read", t.StepStatus.IN_PROGRESS),)),
    t.PlanProposed("# Plan"),
    t.QueueChanged((t.Prompt("p", "hi"),)),
    t.HistoryChanged(t.HistoryChange.ROLLBACK, ("t",)),
    t.CompactionStarted(True),
    t.ContextCompacted(9, 3),
    t.PlanUsageUpdated(t.PlanUsage((t.UsageWindow("weekly", 12.5, NOW, timedelta(days=7), "opus"),), NOW, "max")),
    t.Diagnostic("code", "message", t.DiagnosticLevel.INFO),
]


def test_every_event_class_has_a_sample():
    classes = {kind for _, kind in inspect.getmembers(events, inspect.isclass) if issubclass(kind, t.Event)}
    assert {type(sample) for sample in SAMPLES} == classes - {t.Event}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.type)
def test_an_event_goes_to_json_and_back(sample):
    event = replace(sample, sequence=7, at=NOW, session_id="s", turn_id="t", parent_tool_id="p", extensions={"a": [1]})
    assert event.type == re.sub(r"(?<!^)(?=[A-Z])", "_", type(event).__name__).lower()
    assert json.loads(event.to_json()) == event.to_dict()
    assert "\n" not in event.to_json()
    assert t.Event.from_json(event.to_json()) == type(event).from_dict(event.to_dict()) == event


@pytest.mark.parametrize("form", [str, str.encode])
def test_a_saved_line_may_have_a_bom_and_crlf(form):
    assert t.Event.from_json(form('\ufeff{"type": "text_delta", "text": "a"}\r\n')) == t.TextDelta("a")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a known type"),
        ('{"type": []}', "not a known type"),
        ('{"type": "nope"}', "'nope' is not a known type"),
        ('{"type": "text_delta"}', "text: Field required"),
        ('{"type": "turn_ended", "stop": "bored"}', "stop"),
    ],
)
def test_bad_json_names_the_cause(text, cause):
    with pytest.raises(t.InvalidRequest, match=cause):
        t.Event.from_json(text)


def test_a_class_loads_only_its_own_kind():
    with pytest.raises(t.InvalidRequest, match="TurnEnded"):
        t.TurnEnded.from_dict(t.TextDelta("a").to_dict())
