"""Cursor, Kiro and Antigravity as their documentation describes them. The variable PLAYS chooses which.

A prompt is a JSON list of frames to send. Each answer that the client gives comes back as a line of the turn's text.
"""

import json
import os
import sys
import threading
from pathlib import Path

SESSION = "s1"


def send(**frame):
    os.write(1, json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")


def update(kind, /, **fields):
    return {"method": "session/update", "params": {"sessionId": SESSION, "update": {"sessionUpdate": kind, **fields}}}


def chunk(words):
    return update("agent_message_chunk", content={"type": "text", "text": words})


def compaction(status, **more):
    return {
        "method": "_kiro.dev/compaction/status",
        "params": {"sessionId": SESSION, "status": {"type": status, **more}},
    }


class Agent:
    login_method = None
    modes = ()

    def __init__(self):
        self.authenticated = self.login_method is None

    def serve(self):
        Path("argv").write_text(json.dumps(sys.argv[1:]))
        for frame in map(json.loads, sys.stdin):
            with open("heard", "a") as heard:
                print(frame.get("method"), file=heard)
            if "id" in frame:
                self.call(frame["id"], frame["method"], frame["params"])

    def call(self, id, method, params):
        if method == "initialize":
            send(id=id, result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
        elif method == "authenticate":
            self.authenticated = params["methodId"] == self.login_method
            send(id=id, result={})
        elif not self.authenticated:
            send(id=id, error={"code": -32000, "message": "Authentication required"})
        elif method in ("session/new", "session/load"):
            modes = {"currentModeId": self.modes[0], "availableModes": [{"id": m, "name": m} for m in self.modes]}
            send(id=id, result={"sessionId": SESSION, "modes": modes})
            self.opened()
        elif method == "session/prompt":
            self.prompt(id, params["prompt"][0]["text"])
        else:
            send(id=id, result={})

    def opened(self):
        pass

    def prompt(self, id, words):
        for frame in json.loads(words):
            send(**frame)
            if "id" in frame:
                send(**chunk(json.dumps(json.loads(sys.stdin.readline())["result"]["outcome"]) + "\n"))
        send(id=id, result={"stopReason": "end_turn"})


class Cursor(Agent):
    login_method = "cursor_login"
    modes = ("agent", "plan", "ask")

    def serve(self):
        if sys.argv[1:] == ["about", "--format", "json"]:
            print(json.dumps({"userEmail": os.environ.get("ACCOUNT")}, indent=2))
        else:
            super().serve()


class Kiro(Agent):
    modes = ("kiro_default",)
    compacting = False

    def opened(self):
        commands = [{"name": "/compact", "description": "Compact the conversation"}]
        send(method="_kiro.dev/commands/available", params={"sessionId": SESSION, "commands": commands})

    def prompt(self, id, words):
        if self.compacting:
            return  # never answered
        if words != "/compact":
            super().prompt(id, words)
        elif os.environ.get("COMPACTION") == "refused":
            super().prompt(id, json.dumps([chunk("Conversation too short")]))
        else:
            self.compacting = True
            send(**compaction("started"))
            send(id=id, result={"stopReason": "end_turn"})
            threading.Thread(target=self.finish_compacting, daemon=True).start()

    def finish_compacting(self):
        while True:
            threading.Event().wait(0.05)
            if not Path("keep-compacting").exists():
                break
        self.compacting = False
        send(**(compaction("failed", error="no room") if os.environ.get("COMPACTION") else compaction("completed")))


class Antigravity(Agent):
    login_method = "gemini-api-key"
    modes = ("accept-edits", "default", "plan")


if __name__ == "__main__":
    {"cursor": Cursor, "kiro": Kiro, "antigravity": Antigravity}[os.environ["PLAYS"]]().serve()
