import pytest

from teamster.wire.signals import Text
from teamster_adapters.acp.copilot.decode import CopilotDecoder
from teamster_adapters.gating.listener import CALLED


@pytest.fixture
def decoder():
    decoder = CopilotDecoder()
    decoder.session_id = "s"
    decoder.prompts[1] = "prompt"
    return decoder


def update(decoder, kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return list(decoder.decode({"method": "session/update", "params": params}))


def chunk(decoder, words):
    return update(decoder, "agent_message_chunk", content={"type": "text", "text": words})


def event(decoder, type, **data):
    return list(decoder.decode({"method": "github.com/copilot/sessionEvent", "params": {"type": type, "data": data}}))


def start(decoder, id, name, arguments):
    event(decoder, "tool.execution_start", toolCallId=id, toolName=name, arguments=arguments)
    return update(decoder, "tool_call", toolCallId=id, rawInput=arguments)


def hook(decoder, id, name, arguments):
    return list(decoder.decode({"id": id, "method": CALLED, "params": {"toolName": name, "toolArgs": arguments}}))


def test_an_error_fails_the_turn_and_the_same_words_from_the_model_are_text(decoder):
    assert chunk(decoder, "Error: slow down") == [Text("Error: slow down")]
    assert (
        event(decoder, "session.error", message="slow down", statusCode=429) + chunk(decoder, "Error: slow down") == []
    )
    done, _ = decoder.decode({"id": 1, "result": {"stopReason": "end_turn"}})
    assert (done.stop, done.error.kind, done.error.message) == ("failed", "rate_limit", "slow down")


def test_a_hook_that_overtakes_its_call_waits_for_it(decoder):
    assert hook(decoder, "hook1", "bash", {"command": "ls"}) == []
    assert len(start(decoder, "other", "bash", {"command": "pwd"})) == 1
    _, asked = start(decoder, "mine", "bash", {"command": "ls"})
    assert (asked.request.tool.id, list(decoder.unpaired("hook1"))) == ("mine", [])


def test_two_equal_calls_get_a_request_each(decoder):
    for id in "ab":
        start(decoder, id, "bash", {"command": "ls"})
    asked = [hook(decoder, id, "bash", {"command": "ls"})[0] for id in ("hook1", "hook2")]
    assert [each.request.tool.id for each in asked] == ["a", "b"]


def test_a_patch_names_every_file_that_it_touches(decoder):
    patch = "*** Begin Patch\r\n*** Update File: a\r\n*** Move to: ../b\r\n*** Delete File: c d\r\n*** End Patch"
    start(decoder, "p", "apply_patch", patch)
    [asked] = hook(decoder, "hook1", "apply_patch", patch)
    assert (asked.request.tool.kind, asked.request.tool.paths) == ("edit", ("a", "../b", "c d"))
