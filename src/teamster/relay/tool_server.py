"""Serves host tools over MCP's streamable HTTP on loopback, for agents whose protocol cannot carry them.

The server keeps no state, and takes one request on each connection. Each request needs its bearer token. It does
without the `mcp` package, whose import takes longer than most agents take to start.
"""

import contextlib
import hmac
import json
import math
import os
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import anyio.abc
import h11

from teamster.model.host_tools import HOST_SERVER, STRUCTURED_HEADER, Tool, mcp_listing
from teamster.model.mcp import McpHttp
from teamster.process import sockets
from teamster.relay.downstream import HUNG_UP, Downstream, Refused
from teamster.wire import jsonrpc
from teamster.wire.adapter import ToolResult
from teamster.wire.fields import get, mapping, text
from teamster.wire.framing import Frame

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_ENVELOPE_VERSION = "2026-07-28"
"""This version has no handshake. Each request names it, and each result says what kind it is."""
_INVALID_PARAMS, _UNSUPPORTED_VERSION = -32602, -32022
_ABOUT = {"name": HOST_SERVER, "version": "1"}
_STRANGER_SECONDS = 30
_KEEP_ALIVE_SECONDS = 15
"""HTTP clients give up on a response that is silent for minutes, and a call may wait for a person."""
_LAST_WORD_SECONDS = 1
_CLOSE = (b"connection", b"close")


class ToolServer:
    def __init__(self, tools: Sequence[Tool], call: Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]) -> None:
        """`call` runs in a task of its own, which is cancelled if the agent stops waiting."""
        self._tools, self._call = tools, call
        self._bearer = f"Bearer {os.urandom(32).hex()}"
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        self._answering: set[anyio.Event] = set()

    def address(self, port: int) -> McpHttp:
        """The server's entry for an agent that reaches it at `port`."""
        return McpHttp(f"http://127.0.0.1:{port}/mcp", {"Authorization": self._bearer})

    async def serve(self) -> None:
        try:
            with self._scope:
                await sockets.serve(self._socket, self._serve_connection)
        finally:
            self._ended.set()

    async def aclose(self) -> None:
        """Calls that have just been cancelled may still say so."""
        try:
            with anyio.move_on_after(_LAST_WORD_SECONDS):
                for answered in list(self._answering):
                    await answered.wait()
        finally:
            self._scope.cancel()
        await self._ended.wait()

    async def _serve_connection(self, stream: anyio.abc.SocketStream) -> None:
        agent = Downstream(stream)
        with contextlib.suppress(Refused), anyio.move_on_after(_STRANGER_SECONDS) as stranger:
            request = await agent.request()
            if not hmac.compare_digest(dict(request.headers).get(b"authorization", b""), self._bearer.encode()):
                await agent.respond(403, [_CLOSE], b"")  # a 401 would start an agent's OAuth flow
            elif request.method != b"POST":  # nothing is ever pushed, so no stream is offered
                await agent.respond(405, [_CLOSE, (b"allow", b"POST")], b"")
            else:
                stranger.deadline = math.inf
                await self._serve_request(agent, request)
            await agent.next_cycle()

    async def _serve_request(self, agent: Downstream, request: h11.Request) -> None:
        body = bytearray()
        while piece := await agent.read():
            body += piece
        try:
            message = json.loads(body)  # orjson would round a large integer
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            return await _respond(agent, 400, jsonrpc.error(None, jsonrpc.PARSE_ERROR, "The request could not be read"))
        if "id" not in message or "method" not in message:
            return await agent.respond(202, [_CLOSE], b"")
        if (version := _envelope_version(message)) not in (None, _ENVELOPE_VERSION):
            refusal = jsonrpc.error(message["id"], _UNSUPPORTED_VERSION, "Unsupported protocol version")
            refusal["error"]["data"] = {"supported": [_ENVELOPE_VERSION], "requested": version}
            return await _respond(agent, 400, refusal)
        if message["method"] != "tools/call":
            return await _respond(agent, 200, self._reply(message))
        if not isinstance(get(message, "params", "arguments"), dict | None):
            return await _respond(agent, 200, jsonrpc.error(message["id"], _INVALID_PARAMS, "arguments: not an object"))
        return await self._serve_call(agent, message, STRUCTURED_HEADER.lower().encode() in dict(request.headers))

    def _reply(self, message: Frame) -> Frame:
        uncached = {"ttlMs": 0, "cacheScope": "private"} if _envelope_version(message) else {}
        offers: Frame = {"capabilities": {"tools": {}}}
        match message["method"]:
            case "initialize":
                asked = text(message, "params", "protocolVersion")
                version = asked if asked in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[-1]
                return _response(message, offers | {"protocolVersion": version, "serverInfo": _ABOUT})
            case "server/discover":
                return _response(message, offers | uncached | {"supportedVersions": [_ENVELOPE_VERSION]})
            case "tools/list":
                return _response(message, uncached | {"tools": [mcp_listing(tool) for tool in self._tools]})
            case "ping":
                return _response(message, {})
        return jsonrpc.refusal(message["id"], text(message, "method"))

    async def _serve_call(self, agent: Downstream, message: Frame, structured: bool) -> None:
        reply: Frame = {}
        returned, answered = anyio.Event(), anyio.Event()

        async def call() -> None:
            result = await self._call(text(message, "params", "name"), mapping(message, "params", "arguments"))
            images = [{"type": "image", "data": each.base64, "mimeType": each.media_type} for each in result.images]
            said = {"content": [{"type": "text", "text": result.text}, *images], "isError": result.failed}
            reply.update(_response(message, said | ({"structuredContent": {}} if structured else {})))
            returned.set()

        async def hang_up_with_agent() -> None:
            await agent.wait_for_hangup()
            group.cancel_scope.cancel()

        await agent.begin(200, [_CLOSE, (b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")])
        self._answering.add(answered)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(call)
                group.start_soon(hang_up_with_agent)
                with contextlib.suppress(*HUNG_UP):
                    while not returned.is_set():
                        with anyio.move_on_after(_KEEP_ALIVE_SECONDS) as silence:
                            await returned.wait()
                        if silence.cancelled_caught:
                            await agent.write(b": waiting\n\n")
                    await agent.end(b"event: message\ndata: %b\n\n" % json.dumps(reply).encode())
                group.cancel_scope.cancel()
        finally:
            self._answering.remove(answered)
            answered.set()


def _envelope_version(message: Frame) -> Any:
    return get(message, "params", "_meta", "io.modelcontextprotocol/protocolVersion")


def _response(message: Frame, result: Frame) -> Frame:
    if _envelope_version(message):
        result = result | {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": _ABOUT}}
    return jsonrpc.response(message["id"], result)


async def _respond(agent: Downstream, status: int, reply: Frame) -> None:
    await agent.respond(status, [_CLOSE, (b"content-type", b"application/json")], json.dumps(reply).encode())
