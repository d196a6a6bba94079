import pytest

from teamster.cli import main

CALL = b'{"jsonrpc": "2.0", "id": "x", "method": "memory.read", '


@pytest.mark.parametrize(
    ("line", "id", "code", "words"),
    [
        (b"hello", None, -32700, "not valid JSON"),
        (b'"\xff"', None, -32700, "not valid JSON"),
        (b'"\\ud800"', None, -32600, "one JSON object"),
        (CALL + b'"params": {"key": "\xff"}}', "x", -32700, "not valid JSON"),
        (CALL + b'"params": {"key": NaN}}', "x", -32700, "not valid JSON"),
        (CALL + b'"params": {"key": "a', "x", -32700, "not valid JSON"),
        (b"[" * 5000, None, -32700, "not valid JSON"),
        (b"[]", None, -32600, "batches"),
        (b'{"jsonrpc": "2.0", "id": [], "method": "a"}', None, -32600, "an id is"),
        (b'{"id": "x", "method": "a"}', "x", -32600, '"jsonrpc": "2.0"'),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "session.rum"}', "x", -32601, "did you mean 'session.run'"),
        (CALL + b'"key": "a"}', "x", -32600, 'arguments go in "params"'),
        (CALL + b'"params": ["a"]}', "x", -32602, "must be an object"),
        (CALL + b'"params": {"key": 1}}', "x", -32602, "key: Input should be a valid string"),
        (CALL + b'"params": {"kee": "a"}}', "x", -32602, "did you mean 'key'"),
        (CALL + b'"params": {"key": ' + b"[" * 500 + b"]" * 500 + b"}}", "x", -32602, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_gets_an_error_and_the_loop_goes_on(client, line, id, code, words):
    client.write(line + b"\n")
    reply = client.until(lambda message: "error" in message)
    assert (reply["id"], reply["error"]["code"]) == (id, code)
    assert words in reply["error"]["message"]
    assert client.call("memory.read", key="absent") is None


def test_a_line_at_the_limit_is_taken_and_a_longer_one_is_skipped(client):
    line = (CALL + b'"params": {"key": "absent"}}').ljust(client.hello["params"]["max_line_bytes"])
    client.write(line.replace(b'"x"', b'"y"') + b" " * 10 + b"\n" + line + b"\n")
    assert client.reply("x")["result"] is None
    (refusal,) = [message for message in client.seen if "error" in message]
    assert (refusal["id"], "longer than" in refusal["error"]["message"]) == ("y", True)


def test_a_string_cut_inside_an_emoji_is_taken(client):
    text = rb"\ude9a \uD83D\uDE9A \\ud83d \ud83d\ud83d\ude9a \ud83d"
    client.write(CALL.replace(b"read", b"write") + b'"params": {"key": "a", "text": "%s"}}\n' % text)
    assert "error" not in client.reply("x")
    assert client.call("memory.read", key="a") == "\ufffd 🚚 \\ud83d \ufffd🚚 \ufffd"
    client.call("memory.delete", key="a")  # other tests share this sidecar


def test_a_bom_crlf_blank_lines_and_calls_without_an_id(client):
    client.write(b'\xef\xbb\xbf{"jsonrpc": "2.0", "method": "budget.create", "params": {"usd": 1}}\r\n\r\n')
    assert client.call("memory.read", key="absent") is None
    assert len([message for message in client.seen if "id" in message]) == 1


def test_the_id_of_a_running_call_is_refused(client):
    running = client.send("session.run", session_id=client.open(), text="hold")
    client.write(b'{"jsonrpc": "2.0", "id": %d, "method": "memory.list"}\n' % running)
    assert client.until(lambda message: "error" in message)["id"] is None
    client.call("call.cancel", id=running)
    assert client.reply(running)["error"]["data"] == {"type": "Cancelled"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"permisions": "ask"}, "did you mean 'permissions'"),
        ({"permissions": "yolo"}, "'accept_edits'"),
        ({"inherit_env": "false"}, "valid boolean"),
        ({"commands": []}, "use skills"),
        ({"tools": [{"name": "a b", "description": "", "schema": {"type": "object"}}]}, "a tool's name"),
        ({"tools": [{"name": "a", "description": "", "schema": {}}]}, '"type": "object"'),
        ({"tools": [{"name": "a", "description": "", "input_schema": {}}]}, "schema"),
        ({"tools": [{"name": "a", "description": "", "schema": {}, "readonly": True}]}, "did you mean 'read_only'"),
        ({"hooks": {"pre_tool": ["a"]}}, "did you mean 'pre_tool_use'"),
        ({"hooks": {"stop": "a"}}, "valid array"),
        ({"hook_timeout": 0}, "above 0"),
        ({"policy": {"denny": ["edit"]}}, "denny: unknown name"),
        ({"policy": {"deny": ["exec(rm"]}}, "exec(rm"),
        ({"budget": {}}, "needs usd, tokens or both"),
        ({"budget": "nobody's"}, "budget.create"),
        ({"prices": {"m": {"input": 1, "output": 1, "cache": 1}}}, "cache: unknown name"),
        ({"prices": {"m": {"input": -1, "output": 1}}}, "0 or above"),
        ({"mcp_servers": {"a": {"url": "http://localhost", "header": {}}}}, "unknown key 'header'"),
        ({"mcp_servers": {"a": {"command": "a", "arg": []}}}, "unknown key 'arg'"),
        ({"fallback": [{"agent": "codex", "option": {}}]}, "option: unknown name"),
        ({"launcher": {"command": []}}, "the command is empty"),
        ({"sandbox": {"writes": []}}, "writes: unknown name"),
        ({"sandbox": {"network": ["localhost"]}}, "needs a port"),
        ({"provider": {"url": "http://a", "apis": ["openai"]}}, "'openai_chat'"),
        ({"turn_timeout": -1}, "above 0"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(client, options, words):
    error = client.error("runtime.open", agent="claude", cwd=".", options=options)
    assert (error["data"]["type"], error["data"]["option"]) == ("InvalidConfiguration", *options)
    assert words in error["message"]


@pytest.mark.parametrize(
    "provider",
    [
        "SECRET",
        {"key": "SECRET"},
        {"url": "http://me:SECRET@a"},
        {"url": "http://a", "key": "SECRET\n1"},
        {"url": "http://a", "key": ["SECRET"]},
        {"url": "http://a", "api_key": "SECRET"},
        {"url": "http://a", "headers": {"A": "SECRET\n1"}},
    ],
    ids=str,
)
def test_an_error_never_repeats_a_key(client, provider):
    for options in ({"provider": provider}, {"fallback": [{"agent": "pi", "options": {"provider": provider}}]}):
        error = client.error("runtime.open", agent="claude", cwd=".", options=options)
        assert error["data"]["type"] == "InvalidConfiguration" and "SECRET" not in str(error)


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--mock", "absent.json"], 2, "cannot load the script absent.json"),
        (["--tenant", "acme"], 2, "--tenant needs --store"),
        (["--store", ""], 2, "--store: it is empty"),
        (["--store", "."], 2, "is a folder"),
        (["--store", __file__ + "/s.db"], 1, "error:"),
        (["--mock", "a.json", "--login-shell"], 2, "takes no --login-shell"),
    ],
)
def test_a_bad_flag_ends_it_before_the_greeting(capfd, monkeypatch, tmp_path, args, code, words):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(SystemExit) as exit:
        main(["serve", *args])
    out, err = capfd.readouterr()
    assert (exit.value.code, out) == (code, "")
    assert words in err


def test_servers_are_taken_as_readmes_give_them(client):
    servers = {
        "local": {"command": "a", "args": ["${NOT_SET}"], "timeout": 60, "description": "Notes"},
        "remote": {"type": "streamable-http", "url": "http://localhost", "autoApprove": []},
        "off": {"command": "b", "disabled": True},
    }
    id = client.open(mcp_servers=servers)
    client.call("session.run", session_id=id, text="hi")
    assert [event["code"] for event in client.events(id) if event["type"] == "diagnostic"] == ["mcp_variable_unset"]
