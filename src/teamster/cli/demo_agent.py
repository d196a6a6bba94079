"""The scripted ACP agent of `teamster demo`. It runs as a program of its own, on the standard library alone."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

FILE = "greet.py"
BEFORE = 'def greet(name):\n    """Say hello to someone."""\n    return "Hello, {name}!"\n'
AFTER = BEFORE.replace('return "', 'return f"')

_SESSION = "demo"
_WORD_SECONDS = 0.012
_METHOD_NOT_FOUND = -32601


def send(**frame: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def receive() -> dict[str, Any]:
    frame: dict[str, Any] = json.loads(sys.stdin.buffer.readline() or sys.exit())
    return frame


def update(what: str, /, **fields: Any) -> None:
    send(method="session/update", params={"sessionId": _SESSION, "update": {"sessionUpdate": what, **fields}})


def say(text: str) -> None:
    for word in re.findall(r"\S+\s*", text):
        update("agent_message_chunk", content={"type": "text", "text": word})
        time.sleep(_WORD_SECONDS)


def ask(call: dict[str, Any]) -> str | None:
    """The id of the chosen option, or None if the turn was cancelled."""
    options = [
        {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
        {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
    ]
    params = {"sessionId": _SESSION, "toolCall": call, "options": options}
    send(id="permission", method="session/request_permission", params=params)
    while "method" in (reply := receive()):
        pass  # a session/cancel, after which the client still answers the request
    chosen: str | None = reply.get("result", {}).get("outcome", {}).get("optionId")
    return chosen


def play(file: Path) -> str:
    """One turn. Returns its stop reason."""
    locations = [{"path": str(file)}]
    say("Let me look at the file.")
    update("tool_call", toolCallId="read", kind="read", title=f"Read {FILE}", locations=locations, status="in_progress")
    before = file.read_text()
    update("tool_call_update", toolCallId="read", status="completed")

    say("The string has no f prefix, so {name} is never filled in.")
    diff = {"type": "diff", "path": str(file), "oldText": before, "newText": AFTER}
    edit = {"toolCallId": "edit", "kind": "edit", "title": f"Edit {FILE}", "locations": locations, "content": [diff]}
    update("tool_call", status="pending", **edit)
    chosen = ask(edit)
    if chosen is None:
        return "cancelled"
    if chosen == "allow":
        file.write_text(AFTER)
        update("tool_call_update", toolCallId="edit", status="completed")
        say('Fixed. greet("Ada") now returns "Hello, Ada!".')
    else:
        update("tool_call_update", toolCallId="edit", status="failed")
        say("All right, I have left the file as it was.")
    return "end_turn"


def main() -> None:
    folder = Path()
    while True:
        match receive():
            case {"method": "initialize", "id": id}:
                about = {"name": "teamster-demo", "version": "1"}
                send(id=id, result={"protocolVersion": 1, "agentCapabilities": {}, "agentInfo": about})
            case {"method": "session/new", "id": id, "params": {"cwd": cwd}}:
                folder = Path(cwd)
                send(id=id, result={"sessionId": _SESSION})
            case {"method": "session/prompt", "id": id}:
                send(id=id, result={"stopReason": play(folder / FILE)})
            case {"method": method, "id": id}:
                send(id=id, error={"code": _METHOD_NOT_FOUND, "message": f"the demo has no {method}"})


if __name__ == "__main__":
    main()
