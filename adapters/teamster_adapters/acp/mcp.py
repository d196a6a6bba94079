"""MCP servers as ACP lists them."""

from __future__ import annotations

from collections.abc import Mapping

from teamster.model.mcp import McpServer, McpStdio
from teamster.wire.framing import Frame


def listed(servers: Mapping[str, McpServer]) -> list[Frame]:
    return [{"name": name, **_described(server)} for name, server in servers.items()]


def _described(server: McpServer) -> Frame:
    if isinstance(server, McpStdio):
        return {"command": server.command, "args": list(server.args), "env": _pairs(server.env)}
    return {"type": server.transport, "url": server.url, "headers": _pairs(server.headers)}


def _pairs(values: Mapping[str, str]) -> list[Frame]:
    return [{"name": name, "value": value} for name, value in values.items()]
