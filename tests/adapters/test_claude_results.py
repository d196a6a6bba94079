"""What Claude Code's tool results, usage, failures and notices come to, on frames."""

from pathlib import Path

import pytest

import teamster as t
from teamster.model.options import Options
from teamster.wire import signals
from teamster_adapters.claude import launch
from teamster_adapters.claude.decode import Decoder
from teamster_adapters.claude.turns import Transcript
from tests.adapters.test_claude_frames import call, feed, prompted, result, system, usage_report


def stream(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}}


def said(id, words, parent=None, **fields):
    message = {"id": id, "model": "claude-x", "content": [{"type": "text", "text": words}]}
    message["usage"] = {"input_tokens": 100, "output_tokens": 1}
    return {"type": "assistant", "uuid": f"u-{id}", "message": message, "parent_tool_use_id": parent, **fields}


def answer(id, words, stop="end_turn", **fields):
    whole = said(id, words, **fields)
    return [
        stream("message_start", message=whole["message"]),
        stream("content_block_delta", delta={"type": "text_delta", "text": words}),
        whole,
        stream("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 20}),
        stream("message_stop"),
    ]


@pytest.mark.parametrize(
    ("name", "input", "raw", "failed", "output", "exit_code"),
    [
        ("Bash", {"command": "x"}, "Exit code 7", False, "Exit code 7", 0),
        ("Bash", {"command": "x"}, "Exit code 2\nExit code 7", True, "Exit code 7", 2),
        ("Bash", {"command": "diff a b"}, "1c1", False, "1c1", None),
        ("Bash", {"command": "x"}, "<tool_use_error>Blocked</tool_use_error>", True, "Blocked", None),
        ("mcp__a__b", {}, "Exit code 2", True, "Exit code 2", None),
        ("Read", {"file_path": "a"}, "9\t1\tx\n10\t\n11\ty\n12\t", False, "1\tx\n\ny", None),
        ("Grep", {"output_mode": "content", "path": "s/a"}, "1:x\n2-y\n--", False, "s/a:1:x\ns/a-2-y\n--", None),
        ("Grep", {"output_mode": "content", "path": "."}, "2024-1.txt:1:x", False, "2024-1.txt:1:x", None),
        ("Grep", {}, "Found 2 files\na\nb", False, "a\nb", None),
        ("Glob", {}, "No files found", False, "", None),
    ],
)
def test_a_result_with_only_its_text_is_unwrapped(name, input, raw, failed, output, exit_code):
    use, back = call(name, input, None)
    back["message"]["content"][0] |= {"content": raw, "is_error": failed}
    seen = feed(Decoder(Options(Path("/project")), Transcript()), signals.ToolSeen, use, back)[-1]
    assert (seen.tool.output, seen.tool.exit_code, seen.extensions) == (output, exit_code, {"raw_output": raw})


def test_a_refusal_that_reads_like_a_status_is_no_exit_code():
    use, back = call("Bash", {"command": "x"}, None)
    back["message"]["content"][0] |= {"content": "Exit code 1", "is_error": True}
    back["tool_result_meta"] = [{"non_execution_kind": "permission-rule"}]
    tool = feed(prompted(), signals.ToolSeen, use, back)[-1].tool
    assert (tool.status, tool.exit_code) == ("denied", None)


def totals(tokens, cost):
    return {"total_cost_usd": cost, "model_usage": {"claude-x": {"inputTokens": tokens, "costUSD": cost}}}


def test_each_call_is_counted_once_and_the_totals_add_only_the_rest():
    decoder = Decoder(Options(Path(), budget=t.Budget(usd=9)), Transcript(), resumed=True)
    decoder.meter.polls = True
    frames = [
        usage_report(session=totals(5000, 4.0)),
        *answer("a", "Hi."),
        *[usage_report(session=totals(5120, 4.5))] * 2,
        *[said("b", "Hm.", parent="c")] * 2,
        usage_report(session=totals(5300, 4.75)),
    ]
    used = feed(decoder, signals.Used, *frames)
    assert all(each.provisional for each in used)
    assert [(each.usage.total_tokens, each.usage.cost_usd) for each in used] == [
        (120, 0),
        (0, 0.5),
        (101, 0),
        (79, 0.25),
    ]


def test_without_the_totals_a_call_is_left_for_the_engine_to_price():
    decoder = Decoder(Options(Path(), budget=t.Budget(usd=9)), Transcript())
    [used] = feed(decoder, signals.Used | signals.Send, *answer("a", "Hi."))
    assert used == signals.Used(t.Usage(100, 20), "claude-x", provisional=True)


@pytest.mark.parametrize(
    ("model", "env", "left"),
    [(None, {}, 1.5), ("sonnet", {}, 1.5), ("glm-5", {}, None), (None, {"ANTHROPIC_DEFAULT_OPUS_MODEL": "glm"}, None)],
)
def test_the_own_limit_is_what_is_left_for_a_model_whose_price_it_knows(model, env, left):
    budget = t.Budget(usd=2)
    budget.charge(t.Usage(1, cost_usd=0.5))
    assert launch._dollars_left(Options(Path(), model=model, budget=budget), env) == left


def test_an_endless_budget_is_not_passed_on():
    assert launch._dollars_left(Options(Path(), budget=t.Budget(usd=float("inf"))), {}) is None


@pytest.mark.parametrize(
    ("label", "fields", "wanted"),
    [
        ("", {"terminal_reason": "max_turns"}, "steps"),
        ("", {"subtype": "error_max_budget_usd"}, "budget"),
        ("max_output_tokens", {}, "output"),
        ("billing_error", {}, "rate_limit"),
        ("", {"terminal_reason": "five_hour_line_reached"}, "rate_limit"),
        ("account_on_hold", {}, "auth"),
        ("verification_required", {}, "auth"),
        ("cloud_credential_error", {}, "auth"),
        ("invalid_request", {"terminal_reason": "blocking_limit"}, "context"),
        ("invalid_request", {"terminal_reason": "rapid_refill_breaker"}, "context"),
        ("model_not_found", {}, "provider"),
    ],
)
def test_each_limit_and_failure_has_its_kind(label, fields, wanted):
    [done] = feed(prompted(), signals.TurnDone, said("e", "No.", error=label), result("p", is_error=True, **fields))
    assert (done.limit if done.stop == "limit" else done.error.kind) == wanted


def test_an_answer_that_is_resumed_after_a_cut_is_complete():
    frames = [*answer("a", "It began", "max_tokens"), *answer("b", " and ended."), result("p")]
    assert [done.stop for done in feed(prompted(), signals.TurnDone, *frames)] == ["completed"]


def test_a_wait_for_the_usage_limit_says_when_it_resets():
    frame = system("api_retry", error="rate_limit", error_status=429, usage_limit={"resets_at": 2_000_000_000})
    [retry] = feed(prompted(), t.Retrying, frame)
    assert (retry.error.resets_at.timestamp(), retry.error.message) == (2e9, "the usage limit is reached")


@pytest.mark.parametrize("replaces", [True, False])
def test_a_refused_message_is_void_only_if_the_next_replaces_it(replaces):
    frames = [*answer("a", "Bad", "refusal"), *answer("b", "Good", supersedes=["u-a"] if replaces else []), result("p")]
    found = feed(prompted(), signals.Text | signals.MessageDone, *frames)
    void = [signals.MessageDone(discarded=True)] if replaces else []
    assert found == [signals.Text("Bad", "a"), *void, signals.Text("Good", "b"), signals.MessageDone()]


def test_notices_are_delivered():
    frames = [
        system("informational", content="Stopped by a hook", level="warning"),
        system("notification", text="Updated", priority="low"),
        system("session_writes_lost", lost=["transcript"], error_code="ENOSPC"),
        system("model_refusal_fallback", trigger="refusal", original_model="a", fallback_model="b"),
        system("model_refusal_no_fallback", content=""),
        system("task_progress", description="Running"),
    ]
    assert [(each.code, each.level, each.message) for each in feed(prompted(), t.Diagnostic, *frames)] == [
        ("notice", "warning", "Stopped by a hook"),
        ("notice", "info", "Updated"),
        ("notice", "warning", "could not save its transcript: ENOSPC"),
        ("model_fallback", "warning", "a refused, so Claude Code tries b"),
    ]
