"""The gate: a plugin whose one hook asks this session before each tool runs.

Copilot's own asking is skipped by the user's saved approvals and by their hooks. A hook cannot hand the question to
the ACP client either: there, its verdict "ask" is a denial.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import secrets
import shlex
import sys
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from teamster.wire import jsonrpc
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame, encode, parse
from teamster_adapters.acp import copilot_hook_main

PLUGIN = "teamster"
CALLED = "teamster/preToolUse"
_TIMEOUT_SECONDS = 2_000_000  # a person may take any time to answer; in milliseconds, this still fits 32 bits
_HUNG_UP = (anyio.EndOfStream, anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError)


class Hook:
    def __init__(self, link: Link, max_bytes: int) -> None:
        self._link = link
        self._max_bytes = max_bytes
        self._token = secrets.token_hex(16)
        self._ids = map("hook{}".format, itertools.count(1))
        self._waiting: dict[str, SocketStream] = {}

    async def install(self) -> Path:
        """Listen, and return the plugin's folder."""
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")

        async def serve() -> None:
            async with listener:
                await listener.serve(self._serve)

        self._link.spawn(serve)
        port, token = listener.extra(SocketAttribute.local_port), self._link.private_file("hook-token", self._token)
        words = [os.path.realpath(sys.executable), "-I", "-S", copilot_hook_main.__file__, str(port), str(token)]
        handler = {
            "type": "command",
            "bash": f"{shlex.join(words)} || exit 2",
            "powershell": " ".join(["&", *("'" + word.replace("'", "''") + "'" for word in words)]),
            "timeoutSec": _TIMEOUT_SECONDS,
        }
        self._link.private_file("plugin/hooks.json", json.dumps({"version": 1, "hooks": {"preToolUse": [handler]}}))
        return self._link.private_file("plugin/plugin.json", json.dumps({"name": PLUGIN, "hooks": "hooks.json"})).parent

    def reply(self, id: str, verdict: Frame) -> None:
        # Copilot ignores this. It puts the verdict into the recording of the wire, whose replay waits for it.
        self._link.send(jsonrpc.notification("_teamster/verdict", {"id": id, **verdict}))
        if stream := self._waiting.pop(id, None):
            self._link.spawn(partial(_send, stream, verdict))

    async def _serve(self, stream: SocketStream) -> None:
        id, token = next(self._ids), self._token.encode()
        async with stream:
            with contextlib.suppress(*_HUNG_UP):
                reader = BufferedByteReceiveStream(stream)
                if not secrets.compare_digest(await reader.receive_exactly(len(token)), token):
                    return
                if call := parse(await reader.receive_until(b"\n", self._max_bytes)):
                    self._waiting[id] = stream
                    self._link.overhear({"id": id, "method": CALLED, "params": call})
                    await stream.receive()  # ends when the hook does
        if self._waiting.pop(id, None):
            self._link.overhear(jsonrpc.notification("$/cancel_request", {"requestId": id}))


async def _send(stream: SocketStream, verdict: Frame) -> None:
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        await stream.send(encode(verdict))
