import json
from pathlib import Path

import pytest

from teamster import FileDiff, Usage
from teamster.wire.signals import Steered, Text, TurnDone, Used
from teamster_adapters.acp.hermes.decode import HermesDecoder
from teamster_adapters.acp.hermes.tools import described
from tests.platforms import full_path

USAGE = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}


@pytest.fixture
def decoder():
    decoder = HermesDecoder()
    decoder.session_id, decoder.prompts[1] = "s", "p"
    decoder.begin(is_command=False)
    return decoder


def update(decoder, kind, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return list(decoder.decode({"method": "session/update", "params": params}))


def say(decoder, words):
    return update(decoder, "agent_message_chunk", content={"type": "text", "text": words})


def finish(decoder, stop="end_turn", **result):
    decoded = decoder.decode({"id": 1, "result": {"stopReason": stop, **result}})
    return [each for each in decoded if isinstance(each, Text | TurnDone)]


@pytest.mark.parametrize(
    ("words", "result", "kind"),
    [
        ("HTTP 401: bad key", {}, "auth"),
        ("API call failed after 3 retries: HTTP 429: slow down", {}, "rate_limit"),
        ("⚠️ No reply: the model returned empty content", {"usage": USAGE}, None),
    ],
)
def test_an_error_that_comes_as_text_is_a_failed_turn_with_no_text(decoder, words, result, kind):
    [done] = say(decoder, words) + finish(decoder, **result)
    assert (done.stop, done.error.message) == ("failed", words)
    assert kind in (None, done.error.kind)


def test_an_answer_that_reads_like_an_error_is_an_answer(decoder):
    said, done = say(decoder, "HTTP 401: bad key") + finish(decoder, usage=USAGE)
    assert (said, done.stop) == (Text("HTTP 401: bad key"), "completed")


def test_only_the_first_chunk_waits_and_it_loses_the_break_left_by_an_earlier_tool(decoder):
    assert [say(decoder, words) for words in ("\n\na", "b", "\n\nc")] == [[], [Text("a"), Text("b")], [Text("\n\nc")]]


def test_the_notice_of_a_cancel_is_no_text(decoder):
    [done] = say(decoder, "Operation interrupted during retry.") + finish(decoder, "cancelled")
    assert done.stop == "cancelled"


def test_a_steers_receipt_is_no_text_and_the_steer_counts_once_a_tool_follows(decoder):
    decoder.steers.sent("m")
    decoder.steering.append("m")
    assert say(decoder, "⏩ Steer queued for the active turn: use blue") == []
    assert list(decoder.steer_answered("m", {"result": {"stopReason": "end_turn"}})) == []
    assert update(decoder, "tool_call_update", toolCallId="t", status="completed")[-1] == Steered("m")


def test_an_internal_error_ends_the_turn_by_way_of_a_restart(decoder):
    restarts = []
    decoder.restart = restarts.append
    decoded = decoder.decode({"id": 1, "error": {"code": -32603, "message": "Internal error"}})
    assert not any(isinstance(each, TurnDone) for each in decoded)
    assert [[each.prompt_id for each in last] for last in restarts] == [["p"]]


def test_a_turns_usage_is_the_growth_of_the_total(decoder):
    list(decoder.used({"usage": USAGE}))
    assert list(decoder.used({"usage": {"inputTokens": 250, "outputTokens": 25}})) == [Used(Usage(150, 15))]


def test_a_patch_names_every_file_that_it_touches(tmp_path):
    patch = "*** Begin Patch\r\n***Update  File: a\r\n*** Move File: b -> c\r\n*** Delete File: d\r\n*** End Patch"
    assert {"a", "b", "c", "d"} <= set(described("t", "patch", tmp_path, {"mode": "patch", "patch": patch}).paths)


def report(decoder, kind, **params):
    return list(decoder.decode({"method": f"_teamster/{kind}", "params": {"task": "s", **params}}))


def begin(decoder, name, input, folder="/p"):
    decoder.cwd = Path("/p")
    report(decoder, "counting")
    call = {"name": name, "input": input, "folder": folder}
    return update(decoder, "tool_call", toolCallId="t", _meta={"teamster": call})


@pytest.mark.parametrize(
    ("name", "result", "facts"),
    [
        ("terminal", {"output": '{"error": 1}', "exit_code": 0}, ("completed", 0, '{"error": 1}')),
        ("terminal", {"output": "", "exit_code": 124}, ("failed", 124, "")),
        ("terminal", {"output": (late := "[Command timed out after 1s]"), "exit_code": 124}, ("failed", None, late)),
        ("terminal", {"output": "", "exit_code": -1, "error": "BLOCKED"}, ("failed", None, "BLOCKED")),
        ("terminal", {"output": "Started", "exit_code": 0, "session_id": "p"}, ("completed", None, "Started")),
        ("read_file", {"content": "9|1|a\r\n10|\n11|b\n12|"}, ("completed", None, "1|a\r\n\nb")),
        ("read_file", {"status": "unchanged", "message": "File unchanged", "dedup": True}, ("completed", None, None)),
        ("process", {"status": "exited", "exit_code": 0, "output": "built\n"}, ("completed", None, "built")),
        ("read_file", {"content": "", "error": "File not found"}, ("failed", None, "File not found")),
        ("search_files", {"total_count": 0}, ("completed", None, "")),
        ("search_files", {"total_count": 2, "files": ["./a", "/p/b"]}, ("completed", None, "a\nb")),
        (
            "search_files",
            {"total_count": 5, "matches_text": "/p/a\n  1:   x\n  2: 3: y\n/q\n  4: z"},
            ("completed", None, "a:1:  x\na:2:3: y\n/q:4:z"),
        ),
        ("mcp__host__f", {"result": '{"error": 1}'}, ("completed", None, '{"error": 1}')),
        ("mcp__host__f", {"error": "Sunk"}, ("failed", None, "Sunk")),
    ],
)
def test_a_result_is_taken_out_of_its_json(decoder, name, result, facts):
    begin(decoder, name, {})
    raw = json.dumps(result) + "\n\n[Hint: for the model]"
    [seen] = update(decoder, "tool_call_update", toolCallId="t", status="completed", rawOutput=raw)
    assert (seen.tool.status, seen.tool.exit_code, seen.tool.output) == facts
    assert seen.extensions == {"raw_output": raw}


def test_an_edit_after_a_cd_names_its_own_file_and_not_the_one_that_hermes_read(decoder):
    input = {"path": "a", "content": "new"}
    begin(decoder, "write_file", input, folder=full_path("/p/sub"))
    path = full_path("/p/sub/a")
    diff = {"type": "diff", "path": "a", "oldText": "another file's", "newText": "new"}
    call = {"toolCallId": "approval", "content": [diff], "rawInput": {"tool": "write_file", "arguments": input}}
    [asked] = decoder.decode({"id": 0, "method": "session/request_permission", "params": {"toolCall": call}})
    tool = asked.request.tool
    assert (tool.id, tool.paths, tool.diffs) == ("t", (path,), (FileDiff(path, None, "new"),))


def test_a_call_that_was_reported_is_not_counted_again_with_the_total(decoder):
    assert report(decoder, "usage", model="m", input_tokens=100, output_tokens=10) == [Used(Usage(100, 10), "m")]
    assert list(decoder.used({"usage": USAGE})) == []


TRUNCATED = {"partial": True, "error": "Response remained truncated after 4 continuation attempts"}
FAILED = {"failed": True, "error": "No."}


@pytest.mark.parametrize(
    ("before", "end", "facts"),
    [
        (("answered", {}), TRUNCATED, ("limit", "output", None)),
        (("answered", {"broken": True}), TRUNCATED, ("failed", None, "provider")),
        (("answered", {}), {"turn_exit_reason": "max_iterations_reached(90/90)"}, ("limit", "steps", None)),
        (("answered", {}), {"failed": True, "error": "content_policy_blocked: no"}, ("refused", None, None)),
        (("answered", {}), FAILED | {"compression_exhausted": True}, ("failed", None, "context")),
        (("failure", {"status_code": 403, "reason": "billing"}), FAILED, ("failed", None, "rate_limit")),
        (("failure", {"status_code": 403, "reason": "auth"}), FAILED, ("failed", None, "auth")),
        (("answered", {}), FAILED | {"task": "a subagent's"}, ("completed", None, None)),
    ],
)
def test_the_reporter_says_why_a_turn_ended(decoder, before, end, facts):
    report(decoder, before[0], **before[1])
    report(decoder, "ended", **end)
    [done] = finish(decoder, usage=USAGE)
    assert (done.stop, done.limit, done.error and done.error.kind) == facts


def test_only_a_failure_that_is_tried_again_is_a_retry(decoder):
    failures = [(True, 0), (True, 2), (False, 0)]
    decoded = [report(decoder, "failure", retryable=again, retry_count=n, max_retries=3) for again, n in failures]
    assert [[each.attempt for each in signals] for signals in decoded] == [[1], [], []]
