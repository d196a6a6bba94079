"""An HTTP proxy on loopback, like an office network's. It forwards only to the model's port, and logs each target."""

import contextlib
import select
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

_CHUNK_BYTES = 1 << 16


class Proxy(ThreadingTCPServer):
    """Starts serving as soon as it is made, and stops at `close`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, model_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model_port = model_port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.targets: list[tuple[str, int]] = []
        """The host and port of each connection that a client asked for."""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            head = self.request.recv(_CHUNK_BYTES)
            method, target, _ = head.split(b" ", 2)
            url = urlsplit(f"//{target.decode()}" if method == b"CONNECT" else target.decode())
            self.server.targets.append((url.hostname or "", url.port or 80))
            if url.port != self.server.model_port:
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                return
            with socket.create_connection(("127.0.0.1", url.port)) as model:
                if method == b"CONNECT":
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    model.sendall(head)
                _relay(self.request, model)


def _relay(one: socket.socket, other: socket.socket) -> None:
    peers = {one: other, other: one}
    for each in peers:
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    while True:
        for readable in select.select(list(peers), [], [])[0]:
            if not (chunk := readable.recv(_CHUNK_BYTES)):
                return
            peers[readable].sendall(chunk)
