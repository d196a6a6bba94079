"""The host's tools, as an MCP server whose messages travel on the control channel."""

from collections.abc import Iterator, Sequence
from functools import partial

import anyio

from teamster.model.host_tools import HOST_SERVER, Tool, mcp_listing
from teamster.wire.adapter import Link
from teamster.wire.fields import get, mapping, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import METHOD_NOT_FOUND
from teamster.wire.signals import Send, Signal
from teamster_adapters.claude import control

SERVER = {"type": "sdk", "name": HOST_SERVER, "timeout": control.LONGEST_MS}


class HostServer:
    def __init__(self, tools: Sequence[Tool], link: Link) -> None:
        self._tools = tools
        self._link = link
        self._running: dict[str, anyio.CancelScope] = {}

    def receive(self, id: str, request: Frame) -> Iterator[Signal]:
        """Serve an `mcp_message` request. Even an MCP notification needs a reply on the control channel."""
        message = mapping(request, "message")
        method, params = text(message, "method"), mapping(message, "params")
        body: Frame = {"result": {}}
        if method == "tools/call":
            scope = self._running[str(message.get("id"))] = anyio.CancelScope()
            self._link.spawn(partial(self._call, id, message, scope))
            return
        if method == "initialize":
            body["result"] = {
                "protocolVersion": text(params, "protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": HOST_SERVER, "version": "1"},
            }
        elif method == "tools/list":
            body["result"] = {"tools": [_listed(tool) for tool in self._tools]}
        elif method == "notifications/cancelled":
            if running := self._running.get(str(get(params, "requestId"))):
                running.cancel()
        elif method != "ping" and not method.startswith("notifications/"):
            body = {"error": {"code": METHOD_NOT_FOUND, "message": f"there is no method {method!r}"}}
        yield Send(_reply(id, message, body))

    async def _call(self, id: str, message: Frame, scope: anyio.CancelScope) -> None:
        params = mapping(message, "params")
        with scope:
            result = await self._link.call_tool(text(params, "name"), mapping(params, "arguments"))
            images = [{"type": "image", "data": each.base64, "mimeType": each.media_type} for each in result.images]
            content = [{"type": "text", "text": result.text}, *images] if result.text or not images else images
            self._link.send(_reply(id, message, {"result": {"content": content, "isError": result.failed}}))
        self._running.pop(str(message.get("id")), None)


def _reply(id: str, message: Frame, body: Frame) -> Frame:
    return control.response(id, {"mcp_response": {"jsonrpc": "2.0", "id": message.get("id", 0), **body}})


def _listed(tool: Tool) -> Frame:
    # Without these, the model must search for the tool, and gets a long result as a file to read.
    meta = {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 2 * tool.max_result_chars + 1000}
    return mcp_listing(tool) | {"_meta": meta}
