"""MCP servers that a session is given. Their `env` and `headers` stay out of argv, logs and recordings.

Every value is taken literally, so a `$` in a secret is safe. Only a server that is given as a dict expands `${NAME}`.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import ClassVar

from teamster.model.dataclass import dataclass


@dataclass(frozen=True, slots=True)
class McpStdio:
    """An MCP server that the agent starts, and talks to over stdin and stdout."""

    transport: ClassVar[str] = "stdio"
    """The transport's name in MCP settings files."""
    command: str
    """The server's executable."""
    args: Sequence[str] = ()
    """The server's arguments."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Environment variables for the server. They stay out of command lines, logs and recordings."""
    cwd: str | os.PathLike[str] | None = None
    """The folder in which the server starts, relative to the session's. Not supported on Windows."""
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


@dataclass(frozen=True, slots=True)
class McpHttp:
    """An MCP server that speaks streamable HTTP."""

    transport: ClassVar[str] = "http"
    """The transport's name in MCP settings files."""
    url: str
    """The server's address, beginning with `http://` or `https://`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Headers for every request. They stay out of command lines, logs and recordings."""
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


@dataclass(frozen=True, slots=True)
class McpSse:
    """An MCP server that speaks the older HTTP transport, with server-sent events."""

    transport: ClassVar[str] = "sse"
    """The transport's name in MCP settings files."""
    url: str
    """The server's address, beginning with `http://` or `https://`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Headers for every request. They stay out of command lines, logs and recordings."""
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


McpServer = McpStdio | McpHttp | McpSse
"""A value in the `mcp_servers` option. Its fields are taken literally: `${NAME}` is not expanded."""


def timeout_milliseconds(server: McpServer) -> int | None:
    return None if server.timeout is None else max(1, round(server.timeout * 1000))
