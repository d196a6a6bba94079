"""MCP servers as ACP lists them."""

from collections.abc import Mapping

from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpServer, McpStdio, timeout_milliseconds
from teamster.wire.framing import Frame

_LONGEST_MILLISECONDS = 2_000_000_000


def listed(servers: Mapping[str, McpServer]) -> list[Frame]:
    return [{"name": name, **_described(server)} for name, server in servers.items()]


def timeouts(servers: Mapping[str, McpServer]) -> dict[str, int]:
    """Each server's timeout in milliseconds, if it has one. ACP has no field for this, so each adapter passes it on.

    The server of the host tools gets the longest time that a timer takes, since a tool may wait for a person.
    """
    given = {name: timeout_milliseconds(server) for name, server in servers.items()}
    given |= {HOST_SERVER: _LONGEST_MILLISECONDS} if HOST_SERVER in servers and not given[HOST_SERVER] else {}
    return {name: timeout for name, timeout in given.items() if timeout}


def _described(server: McpServer) -> Frame:
    if isinstance(server, McpStdio):
        return {"command": server.command, "args": list(server.args), "env": _pairs(server.env)}
    return {"type": server.transport, "url": server.url, "headers": _pairs(server.headers)}


def _pairs(values: Mapping[str, str]) -> list[Frame]:
    return [{"name": name, "value": value} for name, value in values.items()]
