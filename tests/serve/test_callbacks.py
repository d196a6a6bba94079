"""The client's tools and hooks."""

import base64
import json
import pickle

import pytest

from teamster import Hooks, Image
from teamster.cli.serve.handlers import ClientHooks, ClientTool, ToolAnswer
from tests.batch.support import make_repository

STOCK = {"name": "stock", "description": "Count.", "schema": {"type": "object", "required": ["item"]}}
PICTURE = {"type": "image", "data": base64.b64encode(b"\x89PNG").decode(), "mime_type": "image/png"}
BLOCK = {"type": "block", "reason": "Not today."}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def last_call(client, id):
    return [event["tool"] for event in client.events(id) if event["type"] == "tool_updated"][-1]


def withdrawn(client, callback):
    return (
        client.until(lambda message: message.get("params") == {"id": callback["id"]})["method"] == "callback.withdrawn"
    )


def begin(client, prompt, handler, **options):
    """Gives the session, its running `session.run`, and the first callback for `handler`."""
    id = client.open(permissions="allow_all", **options)
    return id, client.send("session.run", session_id=id, text=prompt), client.callback(handler)


@pytest.mark.parametrize(
    ("content", "output"),
    [
        ([{"type": "text", "text": "3\u2028é"}], "3\u2028é"),
        ([{"type": "json", "value": {"é": [3, None]}}, {"type": "text", "text": "b"}], '{"é":[3,null]}\nb'),
        ([PICTURE, {"type": "text", "text": "A chart."}], "A chart."),
        ([], "Done."),
    ],
    ids=["text", "json", "image", "nothing"],
)
def test_a_tool_is_called_back(client, content, output):
    id, running, call = begin(client, "stock", "mine", tools=[STOCK | {"handler": "mine"}])
    assert call["params"] == {"handler": "mine", "session_id": id, "name": "stock", "arguments": {"item": "tea"}}
    client.answer(call, {"content": content})
    client.reply(running)
    assert (last_call(client, id)["status"], last_call(client, id)["output"]) == ("completed", output)
    assert client.notified("callback.withdrawn") == []


def test_an_image_and_a_tool_s_settings_reach_the_library():
    assert ToolAnswer.model_validate({"content": [PICTURE]}).build() == ["", Image(b"\x89PNG", "image/png")]
    settings = {"read_only": True, "concurrent": True, "max_result_chars": 9, "deferred": True}
    tool = ClientTool.model_validate(STOCK | settings).build(None)
    assert {name: getattr(tool, name) for name in STOCK | settings} == STOCK | settings


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ({"error": {"code": 1, "message": "Out of tea."}}, "Out of tea."),
        ({"result": "3"}, "result: Input should be"),
        ({"result": {"contents": []}}, "did you mean 'content'"),
        ({"result": {"content": [PICTURE | {"data": "a,b"}]}}, "bad image"),
        ({"result": {"content": [PICTURE | {"mime_type": "image/bmp"}]}}, "image/bmp"),
        ({"result": float("nan")}, "not valid JSON"),
    ],
    ids=["error", "text", "misspelt", "base64", "format", "unreadable"],
)
def test_a_tool_that_fails_tells_the_model_why(client, rest, words):
    id, running, call = begin(client, "stock", "stock", tools=[STOCK])
    client.write(json.dumps({"jsonrpc": "2.0", "id": call["id"], **rest}).encode() + b"\n")
    assert client.reply(running)["result"]["text"] == "Counted."
    assert last_call(client, id)["status"] == "failed" and words in last_call(client, id)["output"]


@pytest.mark.parametrize(
    "rest",
    [
        b', "error": {"code": 1, "message": "No."}}',
        b', "error": {}, "result": null}',
        b"}",
        b', "result": true}',
        b', "result": {}}',
        b', "result": {"type": "allow"}}',
        b', "result": {"type": "block"}}',
        b', "result": {"type": "add_context", "text": "a", "block": true}}',
        b', "result": nul',
    ],
)
def test_a_guard_with_no_usable_answer_denies(client, rest):
    id, running, call = begin(client, "remove", "guard", hooks={"pre_tool_use": ["guard"]})
    client.write(b'{"jsonrpc": "2.0", "id": "%s"%s\n' % (call["id"].encode(), rest))
    assert [tool["command"] for tool in client.reply(running)["result"]["denied"]] == ["rm a.txt"]
    assert client.event(id, "diagnostic")["code"] == "hook_failed"
    assert "hook failed: ClientError" in client.stderr() and "callbacks.py" not in client.stderr()
    assert [message for message in client.seen if "error" in message] == []


def test_a_silent_guard_denies_and_is_withdrawn_and_a_late_answer_is_ignored(client):
    id, running, call = begin(client, "remove", "guard", hooks={"pre_tool_use": ["guard"]}, hook_timeout=0.5)
    assert withdrawn(client, call)
    client.answer(call, None)
    assert len(client.reply(running)["result"]["denied"]) == 1
    client.call("session.close", session_id=id)
    assert [message for message in client.seen if "error" in message] == []


def test_at_the_end_of_stdin_a_guard_denies_and_watchers_are_told(start, script_file):
    client = start("--mock", script_file)
    id, running, _ = begin(client, "remove", "guard", hooks={"pre_tool_use": ["guard"], "session_end": ["end"]})
    opening = client.send("runtime.open", agent="pi", cwd=".", options={"hooks": {"session_start": ["start"]}})
    client.callback("start")
    client.process.stdin.close()
    assert "error" in client.reply(opening)
    assert "id" not in client.callback("end")
    client.reply(running)
    assert last_call(client, id)["status"] in ("denied", "cancelled")
    assert client.process.wait(30) == 0


def test_every_hook_is_called(client):
    client.handlers |= {"log": lambda _: None, "stock": lambda _: text("3")}
    id = client.open(
        hooks={hook: ["log"] for hook in Hooks.__optional_keys__}, tools=[STOCK], policy={"allow": ["edit"]}
    )
    for prompt in ("write", "remove", "delegate"):
        client.call("session.run", session_id=id, text=prompt)
    client.call("session.compact", session_id=id)
    client.handlers["stock"] = lambda _: {"content": [PICTURE | {"data": ""}]}
    client.call("session.run", session_id=id, text="stock")
    client.error("session.run", session_id=id, text="fail")
    client.call("session.prompt", session_id=id, text="remove")
    client.until(lambda message: message.get("params", {}).get("hook") == "notification")
    client.call("session.close", session_id=id)
    client.until(lambda message: message.get("method") == "session.closed")
    calls = {call["hook"]: call for call in client.notified("hook.call")}
    assert calls.keys() == Hooks.__optional_keys__
    assert {call["session_id"] for call in calls.values()} == {id}
    assert calls["file_changed"]["path"].endswith("a.txt")
    assert calls["permission_request"]["request"]["tool"]["command"] == "rm a.txt"


def test_each_guard_blocks(client):
    client.handlers["no"] = lambda _: BLOCK
    error = client.error("runtime.open", agent="claude", cwd=".", options={"hooks": {"session_start": ["no"]}})
    assert (error["data"]["type"], error["data"]["reason"]) == ("HookBlocked", "Not today.")
    id = client.open(hooks={"user_prompt_submit": ["no"]})
    assert client.error("session.run", session_id=id, text="hi")["data"]["type"] == "HookBlocked"
    for hook in ("pre_tool_use", "permission_request"):
        id = client.open(hooks={hook: ["no"]}, on_request="manual")
        assert len(client.call("session.run", session_id=id, text="remove")["denied"]) == 1


def test_handlers_rewrite_in_order(client):
    client.handlers |= {
        "prompt": lambda _: {"type": "rewrite", "value": "stock"},
        "first": lambda _: {"type": "rewrite", "value": {"item": "rice"}},
        "second": lambda call: {"type": "rewrite", "value": {"item": f"wild {call['tool']['input']['item']}"}},
        "stock": lambda call: text(call["arguments"]["item"]),
    }
    id = client.open(hooks={"user_prompt_submit": ["prompt"], "pre_tool_use": ["first", "second"]}, tools=[STOCK])
    client.call("session.run", session_id=id, text="hi")
    assert last_call(client, id)["output"] == "wild rice"


def test_context_is_added_and_a_stop_is_blocked(client):
    client.handlers["note"] = lambda _: {"type": "add_context", "text": "spend"}
    client.handlers["stop"] = lambda call: None if call["blocked"] else {"type": "block", "reason": "remove"}
    client.call("session.run", session_id=client.open(hooks={"session_start": ["note"], "stop": ["stop"]}), text="hi")
    assert [call["text"] for call in client.notified("hook.call")[1:]] == ["Spent.", "Tried."]


@pytest.mark.parametrize("method", ["session.cancel", "session.close"])
@pytest.mark.parametrize("hook", [None, "user_prompt_submit", "pre_tool_use", "stop"])
def test_a_callback_may_end_its_own_turn_and_is_withdrawn(client, hook, method):
    client.handlers["stock"] = (lambda _: text("3")) if hook else None
    id, running, call = begin(client, "stock", hook or "stock", tools=[STOCK], hooks={hook: [hook]} if hook else {})
    client.call(method, session_id=id)
    assert withdrawn(client, call)
    assert client.event(id, "turn_ended")["stop"] == "cancelled"
    client.reply(running)


def test_a_call_that_would_wait_for_its_own_callback_does_not_hang(client):
    id, running, tool = begin(client, "stock", "stock", tools=[STOCK])
    watched, _, watcher = begin(client, "remove", "watch", hooks={"post_tool_use": ["watch"]})

    nested, closing = (
        client.send("session.run", session_id=id, text="hi"),
        client.send("session.close", session_id=watched),
    )
    assert client.reply(nested)["error"]["data"]["type"] == "SessionBusy"
    assert client.reply(closing)["result"] is True
    assert client.call("session.prompt", session_id=id, text="hi", when_busy="queue")["kind"] == "queued"

    client.answer(tool, text("3"))
    client.answer(watcher, None)
    assert client.reply(running)["result"]["text"] == "Counted."
    client.until(lambda message: message.get("method") == "session.closed")


def test_a_job_s_hook_may_close_its_batch(client, tmp_path):
    job = {"id": "a", "prompt": "hi", "cwd": str(make_repository(tmp_path / "project"))}
    batch = client.call("runtime.batch", jobs=[job], agent="claude", options={"hooks": {"session_end": ["end"]}})
    callback = client.callback("end")
    assert client.call("batch.close", batch_id=batch["batch_id"]) is True
    client.answer(callback, None)
    client.until(lambda message: message.get("method") == "batch.ended")
    assert client.notified("callback.withdrawn") == []


def test_a_run_waits_for_a_callback_that_is_then_answered(client):
    id, _, call = begin(client, "stock", "stock", tools=[STOCK])
    second = client.send("session.run", session_id=id, text="hi")
    client.answer(call, text("3"))
    assert client.reply(second)["result"]["text"] == "Hello there."


def test_a_tool_may_run_another_session_when_no_place_is_free(start, script_file):
    client = start("--mock", script_file, "--max-awake", 1)
    sleeper = client.open()

    def ask_others(_):
        others = (sleeper, client.open())
        return text(" ".join(client.call("session.run", session_id=id, text="hi")["text"] for id in others))

    client.handlers["stock"] = ask_others
    client.call("session.run", session_id=(id := client.open(tools=[STOCK])), text="stock")
    assert last_call(client, id)["output"] == "Hello there. Hello there."
    assert "--store" in client.error("session.subscribe", session_id=id)["message"]


def test_they_last_through_a_handoff_and_a_sleep_and_are_given_to_reopen_again(client):
    client.handlers |= {"guard": lambda _: None, "stock": lambda _: text("3")}
    options = {"tools": [STOCK], "hooks": {"pre_tool_use": ["guard"]}}
    client.call("runtime.warm", agent="claude", cwd=".", only="open", options=options)
    id = client.open(**options)
    client.call("runtime.warm", agent="claude", size=0, cwd=".", only="open", options=options)
    client.call("session.run", session_id=id, text="stock")
    client.call("session.handoff", session_id=id, agent="pi")
    client.call("session.sleep", session_id=id)
    client.call("session.run", session_id=id, text="stock")
    client.call("session.close", session_id=id)
    assert client.error("runtime.reopen", session_id=id)["data"]["option"] == "hooks"
    client.call("runtime.reopen", session_id=id, options=options)
    client.call("session.run", session_id=id, text="stock")
    for method in ("hook.call", "tool.call"):
        assert [call["session_id"] for call in client.notified(method)] == [id] * 3


def test_each_job_of_a_batch_has_its_own_tools(client, tmp_path):
    client.handlers |= dict.fromkeys("ab", lambda _: text("3"))
    cwd = str(make_repository(tmp_path / "project"))
    jobs = [{"id": id, "prompt": "stock", "cwd": cwd, "options": {"tools": [STOCK | {"handler": id}]}} for id in "ab"]
    client.call("runtime.batch", jobs=jobs, agent="claude")
    client.until(lambda message: message.get("method") == "batch.ended")
    outcomes = [each["outcome"] for each in client.notified("batch.outcome")]
    called = {call["handler"]: call["session_id"] for call in client.notified("tool.call")}
    assert called == {outcome["job"]["id"]: outcome["session_id"] for outcome in outcomes}


def test_the_same_options_are_equal_for_a_warm_process_and_cannot_go_to_another_machine():
    def build(handler):
        return ClientTool.model_validate(STOCK | {"handler": handler}).build(None), ClientHooks(stop=[handler]).build(
            None
        )

    assert build("a") == build("a")
    for one, other in zip(build("a"), build("b"), strict=True):
        assert one != other
        with pytest.raises(TypeError, match="sidecar's client"):
            pickle.dumps(one)


def test_generate_takes_neither(client):
    for name, value in (("tools", [STOCK]), ("hooks", {"stop": ["a"]})):
        assert client.error("runtime.generate", prompt="hi", options={name: value})["data"]["option"] == name
