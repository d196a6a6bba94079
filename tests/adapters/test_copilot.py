from pathlib import Path

import pytest

from teamster.wire.signals import Text
from teamster_adapters.acp.copilot.decode import CopilotDecoder
from teamster_adapters.gating.listener import CALLED
from tests.platforms import full_path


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
    assert (asked.request.tool.kind, asked.request.tool.paths) == ("edit", ("a", str(Path("../b")), "c d"))


def end(decoder, name, result, status="completed", id="t", **arguments):
    decoder.cwd = Path(full_path("/p"))
    start(decoder, id, name, arguments)
    return update(decoder, "tool_call_update", toolCallId=id, status=status, rawOutput=result)


def exited(printed, code, **more):
    ended = {"type": "shell_exit", "shellId": "1", "exitCode": code, **more}
    return {"content": f"{printed}\n<shellId: 1 completed with exit code {code}>", "contents": [ended]}


EMPTY_DIFF = "\ndiff --git a/p/a b/p/a\n@@ -1,0 +1,0 @@\n\n"
LIKE_A_NOTE = "<shellId: 9 completed with exit code 7>"


@pytest.mark.parametrize(
    ("name", "result", "facts"),
    [
        ("bash", exited("oops", 3), ("completed", 3, "oops")),
        ("bash", exited("", 0), ("completed", 0, "")),
        ("bash", exited(LIKE_A_NOTE, 0), ("completed", 0, LIKE_A_NOTE)),
        ("bash", exited("Output too large", 2, outputPreview="1\n", outputFilePath="/o"), ("completed", 2, "1")),
        ("view", {"content": "1. a\r\n2. b\r\n"}, ("completed", None, "1. a\r\n2. b")),
        ("view", {"content": EMPTY_DIFF, "detailedContent": EMPTY_DIFF}, ("completed", None, "")),
        ("view", {"content": "a\n\n[Output truncated. Use view_range=[2, ...]]"}, ("completed", None, "a")),
        ("view", {"content": (big := "File too large to read at once (77 KB). Use grep.")}, ("failed", None, big)),
        (
            "grep",
            {"content": f"./a:1:./x\n{full_path('/p/b/c')}:2:y\n/q:3:z"},
            ("completed", None, "a:1:./x\nb/c:2:y\n/q:3:z"),
        ),
        ("grep", {"content": "No matches found."}, ("completed", None, "")),
    ],
)
def test_a_result_loses_its_notes_and_stays_whole_in_the_extensions(decoder, name, result, facts):
    [seen] = end(decoder, name, result)
    assert (seen.tool.status, seen.tool.exit_code, seen.tool.output) == facts
    assert seen.extensions["raw_output"] == result


def test_a_background_command_ends_when_its_shell_is_read(decoder):
    [seen] = end(decoder, "bash", {"content": "<command started in background with shellId: 1>"}, command="make")
    assert (seen.tool.status, seen.tool.exit_code) == ("background", None)
    command, read = (each.tool for each in end(decoder, "read_bash", exited("built", 5), id="r", shellId="1"))
    assert (command.id, command.exit_code, command.output, read.exit_code) == ("t", 5, "built", None)


def test_a_patch_gives_each_hunk_with_an_absolute_path(decoder):
    decoder.cwd = Path(full_path("/p"))
    patch = "*** Begin Patch\n*** Update File: a\n@@\n-1\n+2\n@@\n-3\n+4\n*** Delete File: b\n*** End Patch"
    [seen] = start(decoder, "t", "apply_patch", {"input": patch})
    changes = [(diff.path, diff.old_text, diff.deleted) for diff in seen.tool.diffs]
    assert changes == [
        (full_path("/p/a"), "1\n", False),
        (full_path("/p/a"), "3\n", False),
        (full_path("/p/b"), None, True),
    ]


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"errorType": "query", "statusCode": 402}, "rate_limit"),
        ({"errorType": "quota", "errorCode": "billing_not_configured"}, "rate_limit"),
        ({"errorType": "rate_limit"}, "rate_limit"),
        ({"errorType": "authentication", "statusCode": 403}, "auth"),
        ({"errorType": "authorization"}, "auth"),
        ({"errorType": "policy"}, "auth"),
        ({"errorType": "context_limit"}, "context"),
        ({"errorType": "query", "statusCode": 400}, "provider"),
    ],
)
def test_each_type_of_error_has_its_kind(decoder, error, kind):
    event(decoder, "session.error", message="No.", **error)
    done, _ = decoder.decode({"id": 1, "result": {"stopReason": "end_turn"}})
    assert done.error.kind == kind


def test_an_empty_account_is_reported_before_copilots_wait(decoder):
    assert event(decoder, "model.call_failure", statusCode=429, errorMessage="slow down") == []
    assert (
        event(decoder, "model.call_failure", statusCode=429, errorMessage="insufficient_quota")[-1].error.status == 429
    )


@pytest.mark.parametrize(
    ("reasons", "ending"),
    [
        (["length"], ("limit", "output")),
        (["length", "stop"], ("completed", None)),
        (["content_filter"], ("refused", None)),
    ],
)
def test_the_last_model_call_says_how_the_turn_ended(decoder, reasons, ending):
    for reason in reasons:
        event(decoder, "assistant.usage", finishReason=reason, interactionType="conversation-agent")
    done, _ = decoder.decode({"id": 1, "result": {"stopReason": "end_turn"}})
    assert (done.stop, done.limit) == ending


def test_a_model_that_its_provider_calls_otherwise_keeps_its_price(decoder):
    decoder.priced = {"azure/big"}
    decoder.settings.read({"models": {"currentModelId": "azure/big", "availableModels": [{"modelId": "azure/big"}]}})
    [own] = event(decoder, "assistant.usage", model="deploy-7", interactionType="conversation-agent")
    [other] = event(decoder, "assistant.usage", model="small", interactionType="conversation-subagent")
    assert (own.model, other.model) == ("azure/big", "small")
