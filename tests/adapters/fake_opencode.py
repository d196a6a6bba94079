"""Speaks ACP and serves HTTP as opencode does. Each prompt is a JSON list of what to do, on which wire."""

import base64
import json
import os
import queue
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

EVENTS = queue.Queue()
CHANGES = queue.Queue()
LOGIN = "Basic " + base64.b64encode(f"opencode:{os.environ['OPENCODE_SERVER_PASSWORD']}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200 if self.headers["Authorization"] == LOGIN else 401)
        self.end_headers()
        if self.path == "/event":
            event = {"type": "server.connected"}
            while event:
                self.wfile.write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())
                event = EVENTS.get()
            return
        if self.command != "GET":
            with open("changes.jsonl", "a", encoding="utf-8") as log:
                print(json.dumps([self.command, self.path, json.loads(body or "null")]), file=log)
            CHANGES.put(self.path)
        self.wfile.write(b"{}")

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(fields):
    send(method="session/update", params={"sessionId": "s", "update": fields})


def play(id, steps):
    for action, value in steps:
        if action == "event":
            EVENTS.put(value)
        elif action == "update":
            update(value)
        elif action == "sleep":
            time.sleep(value)
        elif action == "await change":
            CHANGES.get()
        elif action == "await prompt":
            steer = json.loads(sys.stdin.readline())
        elif action == "answer steer":
            send(id=steer["id"], **value)
        else:
            send(id=id, **value)


def main():
    # HTTPServer would look up the host's name, which can take half a minute on macOS.
    ThreadingTCPServer.daemon_threads = ThreadingTCPServer.allow_reuse_address = True
    server = ThreadingTCPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for frame in map(json.loads, sys.stdin):
        if frame.get("method") == "initialize":
            send(id=frame["id"], result={"protocolVersion": 1})
        elif frame.get("method") == "session/new":
            update({"sessionUpdate": "available_commands_update", "availableCommands": []})
            send(id=frame["id"], result={"sessionId": "s"})
        elif frame.get("method") == "session/prompt":
            play(frame["id"], json.loads(frame["params"]["prompt"][0]["text"]))


if __name__ == "__main__":
    main()
