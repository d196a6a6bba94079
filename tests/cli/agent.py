"""An ACP agent for the command line's tests. The prompt names what it does."""

import json
import os
import subprocess
import sys
from pathlib import Path

NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m[bold red]markup[/] [/oops] :smile:"


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def receive():
    return json.loads(sys.stdin.buffer.readline() or sys.exit())


def update(what, **fields):
    send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": what, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def request(id, text):
    diff = {"type": "diff", "path": str(Path("note.txt").absolute()), "oldText": None, "newText": text}
    call = {"toolCallId": id, "kind": "edit", "title": "Write", "content": [diff], "locations": [diff]}
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    send(id=id, method="session/request_permission", params={"sessionId": "s1", "toolCall": call, "options": options})


def write(id, text):
    request(id, text)
    while "method" in (reply := receive()):
        Path("cancelled").touch()
    if reply["result"]["outcome"].get("optionId") == "allow_once":
        Path("note.txt").write_text(text, encoding="utf-8")
        update("tool_call_update", toolCallId=id, status="completed")


def wait_for_file(name):
    subprocess.run(["sh", "-c", f"until [ -e {name} ]; do sleep 0.02; done"], check=True)


def play(prompt):
    Path("pids").write_text(str(os.getpid()))
    match prompt:
        case "write":
            write("first", "first\n")
        case "write twice":
            write("first", "first\n")
            write("second", "second\n")
        case "write when told":
            say("waiting")
            wait_for_file("go")
            write("first", "first\n")
        case "ask and die":
            request("first", "first\n")
            wait_for_file("go")
            sys.exit("out of luck")
        case "hang":
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            Path("pids").write_text(f"{os.getpid()} {child.pid}")
            say("waiting")
            assert receive()["method"] == "session/cancel"
            Path("cancelled").touch()
            return "cancelled"
        case "flood":
            for _ in range(2000):
                say("word " * 100 + "\n")
        case "nasty":
            update("agent_thought_chunk", content={"type": "text", "text": NASTY})
            for character in NASTY:
                say(character)
            output = [{"type": "content", "content": {"type": "text", "text": NASTY}}]
            update("tool_call", toolCallId="t", kind="execute", title=NASTY, status="failed", content=output)
            write("first", NASTY)
            sys.exit(NASTY)
        case "refuse":
            return "refusal"
        case _:
            say(prompt)
    return "end_turn"


while True:
    match receive():
        case {"method": "initialize", "id": id}:
            hello = {"agentCapabilities": {"loadSession": True}, "agentInfo": {"name": "test", "version": "9.8.7"}}
            send(id=id, result={"protocolVersion": 1, **hello})
        case {"method": "session/new", "id": id} if os.environ.get("LOGGED_OUT"):
            send(id=id, error={"code": -32000, "message": "log in"})
        case {"method": "session/new", "id": id}:
            send(id=id, result={"sessionId": "s1"})
        case {"method": "session/load", "id": id}:
            send(id=id, error={"code": -32002, "message": "no such conversation"})
        case {"method": "session/prompt", "id": id, "params": {"prompt": [{"text": prompt}]}}:
            send(id=id, result={"stopReason": play(prompt)})
        case {"method": _, "id": id}:
            send(id=id, error={"code": -32601, "message": "unknown"})
