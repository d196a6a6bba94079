"""The further frames that the unruly agent needs, one class for each wire."""

import json
import os
import queue
import sys

import synthetic_agent as synthetic

KNOWN_SESSION = "11111111-1111-4111-8111-111111111111"
START = os.environ.get("UNRULY_START", "")


def refuses(session):
    return session != KNOWN_SESSION and START != "resume-any"


class Claude(synthetic.Claude):
    def __init__(self):
        super().__init__()
        self.answers = queue.SimpleQueue()
        self.turns = 0
        flags = dict(arg.split("=", 1) for arg in sys.argv if "=" in arg)
        self.resumed = flags.get("--resume")
        self.session = self.resumed or flags["--session-id"]
        if self.resumed and refuses(self.resumed):
            refusal = self.frame("result", subtype="error_during_execution", is_error=True, errors=["no such session"])
            os.write(1, synthetic.encode(refusal))
            sys.exit(1)

    def receive(self, frame):
        if frame["type"] == "control_response":
            self.answers.put(frame["response"])
        return super().receive(frame)

    def request(self, **request):
        return self.frame("control_request", request_id="a1", request=request)

    def strange_request(self):
        return self.request(subtype="from_the_future")

    def permission(self, kinds):
        return self.request(subtype="can_use_tool", tool_name="Bash", tool_use_id="tool_1", input={"command": "make"})

    def meaning(self, answer):
        if answer["subtype"] == "error":
            return "error"
        scope = "always" if "updatedPermissions" in answer["response"] else "once"
        return {"allow": "allow_", "deny": "reject_"}[answer["response"]["behavior"]] + scope

    def subagent(self):
        use = {"type": "tool_use", "id": "sub", "name": "Agent", "input": {}}
        words = self.message({"type": "text", "text": "child"})
        return [
            self.frame("assistant", message=self.message(use), parent_tool_use_id=None),
            self.frame("assistant", message=words, parent_tool_use_id="sub"),
            self.event("message_stop") | {"parent_tool_use_id": "sub"},
        ]

    def retry(self):
        return [self.frame("system", subtype="api_retry", attempt=1, max_retries=3, retry_delay_ms=1, error_status=529)]

    def failed(self, ending, words):
        return [f | {"is_error": True, "result": words} if f["type"] == "result" else f for f in ending]

    def counted(self, ending):
        """One message in three frames, and session totals that run on from turn to turn."""
        self.turns += 1
        usage = {"input_tokens": 100, "output_tokens": 10}
        same = self.frame("assistant", message=self.message() | {"usage": usage}, parent_tool_use_id=None)
        totals = {synthetic.MODEL: {"inputTokens": 100 * self.turns, "outputTokens": 10 * self.turns}}
        ending = [f | {"usage": usage, "modelUsage": totals} if f["type"] == "result" else f for f in ending]
        return [same, same, same, *ending]


class Acp(synthetic.Acp):
    def __init__(self):
        super().__init__()
        self.answers = queue.SimpleQueue()
        self.resumed = None
        self.kinds = []

    def receive(self, frame):
        method = frame.get("method")
        replies, prompt, cancel = super().receive(frame)
        if method is None:
            self.answers.put(frame)
        elif method == "initialize":
            replies[0]["result"]["agentCapabilities"] = {"loadSession": True}
        elif method == "session/load":
            self.resumed = self.session = frame["params"]["sessionId"]
            if refuses(self.resumed):
                replies = [self.error(frame["id"], "no such session")]
            else:
                novel = self.update("tool_call", toolCallId="old", kind="teleport", status="from_the_future")
                replies = [self.delta("history"), *self.tool("history"), novel, *replies]
        return replies, prompt, cancel

    def error(self, id, words):
        return {"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": "Internal error", "data": words}}

    def request(self, method, **params):
        # The same number as the client's first prompt: each side counts its own requests.
        return {"jsonrpc": "2.0", "id": 3, "method": method, "params": {"sessionId": self.session, **params}}

    def strange_request(self):
        return self.request("from/the_future")

    def permission(self, kinds):
        self.kinds = kinds
        options = [{"optionId": str(index), "name": "?", "kind": kind} for index, kind in enumerate(kinds)]
        call = {"toolCallId": "tool_1", "title": "make", "kind": "execute", "rawInput": {"command": "make"}}
        return self.request("session/request_permission", toolCall=call, options=options)

    def meaning(self, answer):
        if "error" in answer:
            return "error"
        outcome = answer["result"]["outcome"]
        return self.kinds[int(outcome["optionId"])] if "optionId" in outcome else "cancelled"

    def subagent(self):
        frame = self.delta("child")
        frame["params"]["sessionId"] = "another"
        return [frame, {"jsonrpc": "2.0", "id": 999, "result": {"stopReason": "end_turn"}}]

    def retry(self):
        return [self.update("notice", severity="warning", title="overloaded, trying again")]

    def failed(self, ending, words):
        return [self.error(ending[0]["id"], words)]

    def counted(self, ending):
        ending[0]["result"]["usage"] = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
        return [self.update("usage_update", used=used, size=1000) for used in (100, 250)] + ending


class Pi(synthetic.Pi):
    """Its token is a file, which is written only where the session is to be resumable."""

    def __init__(self):
        super().__init__()
        self.answers = queue.SimpleQueue()
        self.resumed = sys.argv[sys.argv.index("--session") + 1] if "--session" in sys.argv else None
        self.session = self.resumed or os.path.abspath(f"{self.session}.jsonl")
        if START == "resume-any":
            with open(self.session, "w") as file:
                json.dump({"type": "session", "cwd": os.getcwd()}, file)

    def receive(self, frame):
        if frame["type"] == "extension_ui_response":
            self.answers.put(frame)
        return super().receive(frame)

    def strange_request(self):
        return self.ui("from_the_future") | {"id": "strange"}

    def permission(self, kinds):
        call = {"id": "tool_1", "name": "bash", "input": {"command": "make"}}
        return self.ui("input", title="teamster:permission", placeholder=json.dumps(call))

    def meaning(self, answer):
        if answer.get("cancelled"):  # the only refusal that this wire has
            return "error" if answer["id"] == "strange" else "cancelled"
        return "allow_once" if json.loads(answer["value"]).get("allow") else "reject_once"

    def subagent(self):
        """It has none, but a script's calls are nested in the same way."""
        script = {"type": "tool_execution_start", "toolCallId": "sub", "toolName": "codemode", "args": {}}
        return [script, *(frame | {"parentToolCallId": "sub"} for frame in self.tool("child"))]

    def retry(self):
        retry = {"type": "auto_retry_start", "attempt": 1, "maxAttempts": 3, "delayMs": 1, "errorMessage": "529 busy"}
        return [*self.failed(self.end({}, "", False)[:2], "529 busy"), retry]

    def failed(self, ending, words):
        ending[0]["message"] |= {"stopReason": "error", "errorMessage": words}
        return ending

    def counted(self, ending):
        message = ending[0]["message"]
        message["usage"] = {"input": 100, "output": 10}
        return [ending[0], {"type": "turn_end", "message": message}, ending[1] | {"messages": [message]}, ending[2]]


class Codex(synthetic.Codex):
    """It loads no hook, so it asks by its own approval request."""

    def __init__(self):
        super().__init__()
        self.answers = queue.SimpleQueue()
        self.resumed = None
        self.turns = 0

    def receive(self, frame):
        if "method" not in frame:
            self.answers.put(frame)
        elif frame["method"] == "thread/resume":
            self.resumed = self.session = frame["params"]["threadId"]
            if refuses(self.resumed):
                return [{"id": frame["id"], "error": {"code": -32600, "message": "no such session"}}], None, False
            frame = frame | {"method": "thread/start"}
        return super().receive(frame)

    def strange_request(self):
        return self.note("from/the_future") | {"id": 0}

    def permission(self, kinds):
        return self.note("item/commandExecution/requestApproval", itemId="tool_1", command="make") | {"id": 1}

    def meaning(self, answer):
        if "error" in answer:
            return "error"
        return {"accept": "allow_once", "decline": "reject_once"}[answer["result"]["decision"]]

    def subagent(self):
        child, turn = {"threadId": "another", "turnId": "theirs"}, {"id": "theirs", "status": "completed"}
        return [
            self.note("turn/started", **child, turn=turn | {"status": "inProgress"}),
            self.note("item/agentMessage/delta", **child, itemId="msg_1", delta="child"),
            self.note("turn/completed", **child, turn=turn),
        ]

    def retry(self):
        error = {"message": "Reconnecting... 1/3", "codexErrorInfo": "serverOverloaded"}
        return [self.note("error", error=error, willRetry=True)]

    def failed(self, ending, words):
        ending[-1]["params"]["turn"] |= {"status": "failed", "error": {"message": words}}
        return [self.note("error", error={"message": words}, willRetry=False), *ending]

    def counted(self, ending):
        """The thread's totals run on from turn to turn, and each is reported twice."""
        self.turns += 1
        total = {"inputTokens": 100 * self.turns, "outputTokens": 10 * self.turns}
        report = {"total": total, "last": {"inputTokens": 100, "outputTokens": 10}}
        return [self.note("thread/tokenUsage/updated", tokenUsage=report)] * 2 + ending


def dialect_for(argv):
    if "app-server" in argv:
        return Codex()
    if "rpc" in argv:
        return Pi()
    return Claude() if any("stream-json" in arg for arg in argv) else Acp()
