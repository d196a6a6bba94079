import inspect

import jsonschema
import pytest

import teamster
from teamster import AttachedSession, Runtime, Session, SessionStore
from teamster.cli.serve import options
from teamster.cli.serve.methods import METHODS
from teamster.cli.serve.schema import protocol_schema
from teamster.model import options as python_options
from tests.platforms import needs_bytes_in_names

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_the_greeting_has_the_version_and_the_methods(client):
    assert client.hello["method"] == "hello"
    assert client.hello["params"] == {
        "protocol": 1,
        "version": teamster.__version__,
        "methods": list(METHODS),
        "max_line_bytes": 32 << 20,
    }


def test_the_schema_is_one():
    jsonschema.Draft202012Validator.check_schema(protocol_schema())


@pytest.mark.parametrize("name", ["ProcessOptions", "GenerateOptions", "AgentOptions", "OpenOptions", "ReopenOptions"])
def test_every_option_is_offered_or_explained(name):
    in_python = getattr(python_options, name).__optional_keys__
    assert set(getattr(options, name).model_fields) == in_python - options.NOT_JSON.keys()


@pytest.mark.parametrize(
    ("kind", "prefix", "absent"),
    [
        (Runtime, "runtime", {"aclose"}),
        (Session, "session", {"aclose", "stream"}),
        (AttachedSession, "attached", set()),
        (SessionStore, "store", {"aclose", "append", "claim", "scoped"}),
    ],
)
def test_every_call_is_a_method_with_the_same_arguments(kind, prefix, absent):
    for name, function in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") and name not in absent:
            offered = inspect.signature(METHODS[f"{prefix}.{name}"].function).parameters
            for each in list(inspect.signature(function).parameters.values())[1:]:
                if each.name == "store":  # the flag --store gives it
                    continue
                twin = offered["session_id" if (prefix, each.name) == ("store", "id") else each.name]
                assert each.name == "options" or twin.default == each.default, (name, each)


def test_run_replies_after_its_events(client):
    id = client.open()
    result = client.call("session.run", session_id=id, text="hi")
    events = client.events(id)
    assert (result["text"], result["stop"]) == ("Hello there.", "completed")
    assert "".join(event["text"] for event in events if event["type"] == "text_delta") == "Hello there."
    assert "turn_ended" in [event["type"] for event in events]
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))

    assert client.call("session.close", session_id=id) is True
    assert client.seen[-2]["params"] == {"session_id": id, "error": None, "worktree": None}
    assert client.call("session.close", session_id=id) is False
    assert client.error("session.get", session_id=id)["data"] == {"type": "SessionClosed"}


@pytest.mark.parametrize(
    ("text", "answer"), [("write", {"type": "allow", "always": True}), ("ask", {"type": "reply", "answers": [["Red"]]})]
)
def test_a_request_is_answered_while_run_waits(client, text, answer):
    id = client.open(on_request="manual")
    running = client.send("session.run", session_id=id, text=text)
    request = client.event(id, "request_opened")["request"]
    assert client.call("session.get", session_id=id)["requests"] == [request]
    assert client.call("session.answer", session_id=id, request_id=request["id"], answer=answer) is True
    assert client.reply(running)["result"]["denied"] == []
    assert client.event(id, "request_closed")["answer"] == answer


def test_prompts_keep_their_order_and_can_be_dropped_and_cancelled(client):
    id = client.open()
    sent = [client.send("session.prompt", session_id=id, text=text, when_busy="queue") for text in ("hold", "b", "c")]
    assert [client.reply(each)["result"]["kind"] for each in sent] == ["started", "queued", "queued"]
    assert [prompt["text"] for prompt in client.call("session.dequeue", session_id=id)] == ["b", "c"]
    client.call("session.cancel", session_id=id)
    assert client.event(id, "turn_ended")["stop"] == "cancelled"


def test_a_cancelled_call_stops_its_turn(client):
    id = client.open()
    running = client.send("session.run", session_id=id, text="hold")
    client.event(id, "text_delta")
    assert client.call("call.cancel", id=running) is True
    assert client.reply(running)["error"]["code"] == -32800
    assert client.event(id, "turn_ended")["stop"] == "cancelled"
    assert client.call("call.cancel", id=running) is False


def test_a_failed_turn_is_an_error_with_its_facts(client):
    error = client.error("session.run", session_id=client.open(), text="fail")
    data = error["data"]
    assert (error["code"], data["type"], data["status"]) == (-32000, "RateLimited", 429)
    assert data["result"]["text"] == "Partly."


def test_a_policy_decides(client):
    policy = {"allow": ["edit"], "deny": ["execute(rm *)"]}
    id = client.open(policy=policy)
    assert client.call("session.run", session_id=id, text="write")["denied"] == []
    client.call("session.configure", session_id=id, id="permissions", value="allow_all")
    assert client.call("session.get", session_id=id)["permissions"] == "allow_all"
    (denied,) = client.call("session.run", session_id=id, text="remove")["denied"]
    for tool in (denied, "execute(rm x)"):
        assert client.call("policy.check", policy=policy, tool=tool)["rule"] == "execute(rm *)"


def test_a_budget_is_shared_by_its_id(client):
    budget = client.call("budget.create", usd=0.4)
    first, second, apart = client.open(budget=budget), client.open(budget=budget), client.open(budget={"tokens": 100})
    for id in (first, apart):
        client.call("session.run", session_id=id, text="spend")
    state = client.call("budget.get", budget_id=budget)
    assert (state["spent_usd"], state["exhausted"]) == (0.5, True)
    assert [client.call("session.run", session_id=id, text="hi")["stop"] for id in (second, apart)] == ["limit"] * 2


def test_the_calls_without_a_session(client):
    agent = client.call("runtime.discover")["agents"][0]
    assert "resume" in client.call("runtime.probe", agent=agent)["capabilities"]["native"]
    assert client.call("runtime.probe_auth", agent="codex")["logged_in"] is True
    assert (
        client.call("runtime.plan_usage", agent="claude").keys() == client.call("runtime.plan_usage_all")["pi"].keys()
    )
    client.call("runtime.warm", agent="claude", only="generate")
    assert client.call("runtime.generate", prompt="hi", agent=["claude", agent]) == "Hello there."
    assert client.call("runtime.generate", prompt="count", output=COUNT) == {"n": 3}


def test_options_that_hold_objects_reach_the_library(client):
    id = client.open(
        skills=[{"name": "tally", "body": "count $1"}],
        prices={"mock": {"input": 1, "output": 2}},
        mcp_servers={"a": {"command": "server"}, "b": {"type": "sse", "url": "http://127.0.0.1/"}},
        fallback=["pi", {"agent": "codex", "options": {"instructions": "Be brief."}}],
        builtin_tools=["read"],
        provider={"url": "http://127.0.0.1:9"},
        sandbox=True,
        stall_after=None,
    )
    assert client.call("session.run", session_id=id, text="/tally sheep", output=COUNT)["output"] == {"n": 3}
    assert client.call("session.run", session_id=id, text="hi")["text"] == "Hello there."
    client.send("session.run", session_id=id, text="fail")
    assert client.event(id, "history_changed")["agent"] == "pi"


def test_a_provider_and_a_sandbox_keep_every_field():
    server = {"url": "http://a", "key": "k", "apis": ["gemini"], "headers": {"A": "b"}}
    rules = {"write": ["a"], "hide": ["b"], "read": ["c"], "network": ["d"]}
    given = options.OpenOptions.model_validate({"provider": server, "sandbox": rules})
    assert given.keywords(None) == {"provider": teamster.Provider(**server), "sandbox": teamster.Sandbox(**rules)}


def test_history_is_changed(client):
    id = client.open()

    def texts():
        return [message["text"] for message in client.call("session.history", session_id=id)]

    for text in ("one", "two"):
        client.call("session.run", session_id=id, text=text)
    client.call("session.rollback", session_id=id)
    assert texts() == ["one", "Hello there."]
    client.call("session.compact", session_id=id)
    client.event(id, "context_compacted")
    client.call("session.handoff", session_id=id, agent="codex")
    assert client.call("session.get", session_id=id)["info"]["agent"]["id"] == "codex"
    client.call("session.clear", session_id=id, history=[{"role": "user", "text": "earlier"}])
    assert texts() == ["earlier"]


def test_a_checkpoint_gives_a_diff(client, tmp_path):
    id = client.open(cwd=tmp_path, checkpoints=True)
    client.call("session.prompt", session_id=id, text="hold")
    client.event(id, "text_delta")
    (tmp_path / "new.txt").write_text("made in the turn\n")
    client.call("session.cancel", session_id=id)
    assert "+made in the turn" in client.call("session.diff", session_id=id)


@needs_bytes_in_names
def test_a_conflict_over_a_name_that_is_not_unicode_is_reported_and_can_be_forced(client, tmp_path):
    id, file = client.open(cwd=tmp_path, checkpoints=True), tmp_path / "caf\udce9.txt"
    client.call("session.prompt", session_id=id, text="hold")
    client.event(id, "text_delta")
    file.write_text("the turn's")
    client.call("session.cancel", session_id=id)
    file.write_text("mine")
    assert client.error("session.rollback", session_id=id, files=True)["data"]["paths"] == ["caf?.txt"]
    backup = client.call("session.rollback", session_id=id, files=True, force=True)
    assert (file.exists(), client.call("session.backups", session_id=id)) == (False, [backup])
    client.call("session.restore_backup", session_id=id)
    assert file.read_text() == "mine"


def test_no_reader_finds_a_line_break_inside_a_message(client):
    text = "a\x85b\u2028c\\\u2029d\r\n\x0c"
    client.call("memory.write", key="breaks", text=text)
    assert client.call("memory.read", key="breaks") == text  # the client checks each line
    client.call("memory.delete", key="breaks")


def test_the_store(client):
    id = client.open(session_id="kept")
    client.call("session.run", session_id=id, text="a needle")
    assert client.error("store.remove", session_id=id)["data"]["type"] == "SessionBusy"
    client.call("session.close", session_id=id)
    client.call("store.rename", session_id=id, title="Sewing")

    loaded = client.call("store.load", session_id=id)
    record = loaded["session"]
    assert (record["title"], loaded["events"]) == ("Sewing", client.events(id))
    assert client.call("store.events", session_id=id, after=1, limit=2) == loaded["events"][1:3]
    assert client.call("store.search", text="NEEDLE") == [client.call("store.get", session_id=id)] == [record]
    assert client.call("store.find", resume_token="no such token") is None

    copy = client.call("store.fork", session_id=id, new_id="copy")
    assert client.call("store.list", limit=1, before=copy) == [record]
    assert client.call("store.history", session_id="copy")[0]["text"] == "a needle"
    assert client.call("store.export", session_id="copy", format="atif")["steps"][0]["message"] == "a needle"
    assert "atif" in client.error("store.export", session_id="copy", format="csv")["message"]
    assert client.call("store.remove", session_id="copy") is True
    assert client.call("session.history", session_id=client.open(session_id="kept"))[0]["text"] == "a needle"

    client.call("memory.write", key="style", text="Terse.")
    assert client.call("memory.read", key="style") == client.call("memory.list")[0]["text"] == "Terse."
    assert [client.call("memory.delete", key="style") for _ in range(2)] == [True, False]


def test_saved_conversations_are_listed_and_read(client):
    state = client.call("runtime.open", agent="codex", cwd=".")
    client.call("session.run", session_id=state["session_id"], text="hi")
    [saved] = client.call("runtime.conversations", cwd=".", limit=1)
    assert (saved["agent"], saved["title"], saved["resume_token"]) == ("codex", "hi", state["info"]["resume_token"])
    assert client.call("runtime.conversations", agent="codex", cwd="/") == []
    messages = client.call("runtime.read_conversation", agent="codex", resume_token=saved["resume_token"])
    assert [(each["role"], each["text"]) for each in messages] == [("user", "hi"), ("assistant", "Hello there.")]
