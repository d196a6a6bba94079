import contextlib
import functools
import itertools
import json
import subprocess
import sys
import tempfile

import jsonschema
import pytest

from teamster.cli.serve.schema import protocol_schema

CALLBACKS = ("tool.call", "hook.call")
SCRIPT = {
    "": "Hello there.",
    "write": [{"type": "write_file", "path": "a.txt", "content": "a\n"}, "Written."],
    "remove": [{"type": "run_command", "command": "rm a.txt"}, "Tried."],
    "ask": [{"type": "ask", "question": "Which?", "choices": ["Red", "Blue"]}, "Noted."],
    "hold": ["Waiting.", {"type": "pause"}],
    "fail": ["Partly.", {"type": "fail", "status": 429}],
    "spend": [{"type": "use", "input_tokens": 90, "output_tokens": 20, "cost_usd": 0.5}, "Spent."],
    "stock": [{"type": "call_mcp", "server": "host", "tool": "stock", "input": {"item": "tea"}}, "Counted."],
    "delegate": [{"type": "subagent", "prompt": "Look.", "steps": ["Seen."]}, "Back."],
    "count": [{"type": "say_json", "value": {"n": 3}}],
}


@functools.cache
def validator(*path):
    definitions = schema()["$defs"]
    return jsonschema.Draft202012Validator({"$defs": definitions, "$ref": "/".join(["#/$defs", *path])})


schema = functools.cache(protocol_schema)


class Client:
    """Talks to the real command, and holds every line that it reads against the schema."""

    def __init__(self, *args):
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (an unread pipe would fill, on Windows at 4 KiB)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._stderr}
        self.process = subprocess.Popen([sys.executable, "-m", "teamster", "serve", *map(str, args)], **pipes)
        self.ids, self.methods, self.seen = itertools.count(1), {}, []
        self.handlers = {}
        self.hello = self.read()

    def stderr(self):
        self._stderr.seek(0)  # reading to the end puts the shared position back
        return self._stderr.read().decode(errors="replace")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.stderr()
        (message,) = map(json.loads, line.decode().splitlines())
        method = message.get("method")
        validator("Callback" if method in CALLBACKS else "Notification" if method else "Response").validate(message)
        if "result" in message and (method := self.methods.get(message["id"])):
            validator("Methods/properties", method, "properties/result").validate(message["result"])
        self.seen.append(message)
        if method in CALLBACKS and (handler := self.handlers.get(message["params"]["handler"])):
            self.answer(message, handler(message["params"]))
        return message

    def answer(self, callback, result):
        answer = {"jsonrpc": "2.0", "id": callback["id"], "result": result}
        validator("CallbackResponse").validate(answer)
        validator("Callbacks/properties", callback["method"], "properties/result").validate(result)
        self.write(json.dumps(answer).encode() + b"\n")

    def callback(self, handler):
        """The first callback for `handler`. One that is not in `handlers` is the test's to answer."""
        return self.until(lambda message: message.get("params", {}).get("handler") == handler)

    def notified(self, method):
        return [message["params"] for message in self.seen if message.get("method") == method]

    def send(self, method, /, **params):
        id = next(self.ids)
        self.methods[id] = method
        self.last_request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        self.write(json.dumps(self.last_request).encode() + b"\n")
        return id

    def until(self, wanted):
        def messages():
            for index in itertools.count():
                if index == len(self.seen):
                    self.read()  # a handler that makes a call reads further lines
                yield self.seen[index]

        return next(filter(wanted, messages()))

    def reply(self, id):
        return self.until(lambda message: message.get("id") == id)

    def call(self, method, /, **params):
        reply = self.reply(self.send(method, **params))
        assert "result" in reply, reply
        validator("Request").validate(self.last_request)
        return reply["result"]

    def error(self, method, /, **params):
        return self.reply(self.send(method, **params))["error"]

    def open(self, agent="claude", cwd=".", **options):
        return self.call("runtime.open", agent=agent, cwd=str(cwd), options=options)["session_id"]

    def events(self, session_id):
        return [event for event in self.notified("session.event") if event["session_id"] == session_id]

    def event(self, session_id, type):
        def wanted(message):
            return {"session_id": session_id, "type": type}.items() <= message.get("params", {}).items()

        return self.until(wanted)["params"]

    def close(self):
        self.process.kill()
        # On Windows, a broken pipe is a plain OSError.
        with contextlib.suppress(OSError), contextlib.closing(self._stderr), self.process:
            pass


@pytest.fixture(scope="session")
def script_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "script.json"
    path.write_text(json.dumps(SCRIPT).replace(", ", ",\r\n"), encoding="utf-8-sig")
    return path


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(contextlib.closing(Client(*args)))


@pytest.fixture(scope="session")
def running():
    clients = []
    yield clients
    for client in clients:
        client.close()


@pytest.fixture
def client(running, script_file):
    """One mock server with a store for all tests, since a start takes a second. It starts in a test's sealed world."""
    if not running:
        running.append(Client("--mock", script_file, "--store", script_file.with_name("sessions.sqlite3")))
    running[0].seen.clear()
    running[0].handlers.clear()
    return running[0]
