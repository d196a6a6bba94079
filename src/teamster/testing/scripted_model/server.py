"""The HTTP side of the scripted model."""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from itertools import chain, islice
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from teamster.testing.scripted_model.agents.client import Client
from teamster.testing.scripted_model.player import Caller, Player
from teamster.testing.scripted_model.reply import HttpError, Reply
from teamster.testing.scripted_model.request import Json

KEY = "scripted-model-dummy-key"
_KEY_HEADERS = ("Authorization", "X-Api-Key", "X-Goog-Api-Key")
_SHUTDOWN_POLL_SECONDS = 0.02
# Google's client sees an error in a stream only if it comes in a read of its own.
_ERROR_GAP_SECONDS = 0.2


class Server(ThreadingTCPServer):
    """Starts serving as soon as it is made. `HTTPServer` is avoided because it looks up the host's name at start."""

    request_queue_size = 128
    daemon_threads = os.name == "nt"  # there, a shutdown does not end the read of a connection that the client keeps

    def __init__(self, player: Player) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.player = player
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.callers: dict[str, Caller] = {}
        self._connections: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True)
        self._thread.start()

    def url_for(self, caller: Caller) -> str:
        """A base URL whose path identifies `caller` to the server."""
        with self._lock:
            prefix = next((prefix for prefix, known in self.callers.items() if known == caller), None)
            prefix = prefix or f"{caller.client.id}-{len(self.callers)}"
            self.callers[prefix] = caller
        return f"{self.url}/{prefix}"

    def close(self) -> None:
        self.shutdown()
        self._thread.join()
        self.player.stop()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # An agent hangs up whenever a turn is cancelled.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the test's output clean."""

    def do_GET(self) -> None:
        prefix, _, rest = urlsplit(self.path).path.removeprefix("/").partition("/")
        caller = self.server.callers.get(prefix)
        if caller and caller.client.listed_models and rest == "v1/models":
            self._send_json(200, {"object": "list", "data": [{"id": id} for id in caller.client.listed_models]})
        else:
            self._send_json(404, {"error": {"message": f"the scripted model does not serve {self.path}"}})

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        prefix, _, rest = urlsplit(self.path).path.removeprefix("/").partition("/")
        caller = self.server.callers.get(prefix)
        if caller is None or not caller.client.api.paths.fullmatch(f"/{rest}"):
            self.do_GET()
            return
        api = caller.client.api
        try:
            if not any(KEY in self.headers.get(name, "") for name in _KEY_HEADERS):
                raise HttpError(401, "the request does not carry the scripted model's API key")
            try:
                conversation = api.read(f"/{rest}", json.loads(content))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise HttpError(400, f"the scripted model cannot read the request: {error!r}") from error
            session = self.headers.get(caller.client.session_header, "")
            reply = self.server.player.answer(caller, session, conversation)
            if conversation.streamed:
                self._send_stream(caller.client, conversation.model, reply)
            else:
                self._send_json(200, conversation.token_count or api.response(conversation.model, reply))
        except HttpError as failure:
            self._send_json(failure.status, api.error(failure))

    def _send_json(self, status: int, body: Json) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status >= 400 and not self.server.player.retries:
            # An agent whose retries cannot be turned off then gets through them at once.
            self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def _send_stream(self, client: Client, model: str, reply: Reply) -> None:
        # The status line waits for the first piece, so that a failure before it is a plain HTTP error.
        pieces = iter(reply.pieces)
        first = list(islice(pieces, 1))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        for name, value in client.response_headers:
            self.send_header(name, value)
        self.end_headers()
        try:
            for event in client.api.stream(model, replace(reply, pieces=chain(first, pieces))):
                self._send_chunk(event)
        except HttpError as failure:
            time.sleep(_ERROR_GAP_SECONDS)
            self._send_chunk(client.api.stream_error(failure))
        self._send_chunk("")

    def _send_chunk(self, text: str) -> None:
        content = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))
