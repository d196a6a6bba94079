"""A small MCP server for the scenarios, with the standard library alone. Run as a script, it serves stdio.

Its one tool, `echo`, answers with its text and with the secret that the server was given.
"""

import contextlib
import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

_ECHO = {
    "name": "echo",
    "description": "Repeats the text.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def respond(line: str | bytes, secret: str) -> bytes | None:
    message = json.loads(line)
    if "id" not in message or "method" not in message:
        return None
    params = message.get("params") or {}
    said = f"{params.get('arguments', {}).get('text')} with {secret}"
    results: dict[str, Any] = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "scenario", "version": "1"},
        },
        "ping": {},
        "tools/list": {"tools": [_ECHO]},
        "tools/call": {"content": [{"type": "text", "text": said}]},
    }
    result = results.get(message["method"])
    body = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}).encode()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.streams: list[queue.SimpleQueue[bytes | None]] = []


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the output clean."""

    def _begin(self, status: int, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def do_GET(self) -> None:
        if self.path != "/sse":
            return self._begin(405 if self.path == "/mcp" else 404)
        stream: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.server.streams.append(stream)
        self._begin(200, "text/event-stream")
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"event: endpoint\ndata: /messages/%d\n\n" % self.server.streams.index(stream))
            for reply in iter(stream.get, None):
                self.wfile.write(b"event: message\ndata: %b\n\n" % reply)
        return None

    def do_POST(self) -> None:
        reply = respond(self.rfile.read(int(self.headers["Content-Length"])), self.headers.get("X-Secret", ""))
        if self.path == "/mcp":
            self._begin(200 if reply else 202)
            self.wfile.write(reply or b"")
        elif self.path.startswith("/messages/"):
            self._begin(202)
            if reply:
                self.server.streams[int(self.path.rpartition("/")[2])].put(reply)
        else:
            self._begin(405)


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Yields the base URL of a server that has HTTP at `/mcp` and SSE at `/sse`."""
    with _Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            for stream in server.streams:
                stream.put(None)


if __name__ == "__main__":
    for request in sys.stdin:
        if response := respond(request, os.environ.get("SECRET", "")):
            print(response.decode(), flush=True)
