import pytest

from teamster import Usage
from teamster.wire.signals import Steered, Text, TurnDone, Used
from teamster_adapters.acp.hermes.decode import HermesDecoder
from teamster_adapters.acp.hermes.tools import described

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
