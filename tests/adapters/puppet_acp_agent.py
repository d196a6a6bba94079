"""An ACP agent that does what each prompt says, as a JSON list of steps. It logs each frame that it gets to LOG.

SETUP is a JSON object with the response to each method, as {"result": ...} or {"error": ...}, and "before": the
updates that precede it. The response for a later page is under its cursor.
In a step's parameters, "$terminal" stands for the latest terminal's id.
"""

import json
import os
import sys
import time

SETUP = json.loads(os.environ.get("SETUP", "{}"))
DEFAULTS = {"initialize": {"protocolVersion": 1}, "session/new": {"sessionId": "s"}}
state = {"terminal": "", "id": 0, "cancelled": False}


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}).replace("$terminal", state["terminal"]), flush=True)


def update(fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})


def receive():
    if not (line := sys.stdin.buffer.readline().decode()):
        sys.exit()
    with open(os.environ["LOG"], "a", encoding="utf-8") as log:
        log.write(line)
    frame = json.loads(line)
    if frame.get("method") == "session/cancel":
        state["cancelled"] = True
    elif frame.get("method") not in (None, "session/prompt"):
        given = dict(SETUP.get(frame.get("params", {}).get("cursor") or frame["method"], {}))
        for each in given.pop("before", ()):
            update(each)
        if "error" not in given:
            given = {"result": DEFAULTS.get(frame["method"], {}) | given.get("result", {})}
        send(id=frame["id"], **given)
    return frame


def play(id, steps):
    state["cancelled"], answered = False, False
    for verb, value, *rest in steps:
        if verb == "update":
            update(value)
        elif verb == "end":
            send(id=id, result={"stopReason": "end_turn", **value})
            answered = True
        elif verb == "await":
            while receive().get("method") != value:
                pass
        elif verb == "await_file":
            while not os.path.exists(value):
                time.sleep(0.01)
        elif verb == "run":  # unasked and unreported
            os.system(f"({value}) >&2")
        elif verb == "exit":
            os._exit(value)
        else:
            state["id"] += 1
            send(id=state["id"], method=value, params={"sessionId": "s", **rest[0]})
            while "method" in (frame := receive()):
                pass
            state["terminal"] = frame.get("result", {}).get("terminalId", state["terminal"])
    if not answered:
        send(id=id, result={"stopReason": "cancelled" if state["cancelled"] else "end_turn"})


if sys.argv[1:]:
    with open(os.environ["LOG"], "a", encoding="utf-8") as log:
        print(json.dumps({"method": "argv", "params": sys.argv[1:]}), file=log)
while True:
    if (frame := receive()).get("method") == "session/prompt":
        play(frame["id"], json.loads(frame["params"]["prompt"][0]["text"]))
