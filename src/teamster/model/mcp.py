"""MCP servers that a session is given. Their `env` and `headers` stay out of argv, logs and recordings.

Every value is taken literally, so a `$` in a secret is safe. Only a server that is given as a dict expands `${NAME}`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(frozen=True, slots=True)
class McpStdio:
    """A server that the agent starts."""

    transport: ClassVar[str] = "stdio"
    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | os.PathLike[str] | None = None
    """The folder in which the server starts, relative to the session's. An adapter finds it built into `command`."""
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


@dataclass(frozen=True, slots=True)
class McpHttp:
    """A server that speaks streamable HTTP."""

    transport: ClassVar[str] = "http"
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


@dataclass(frozen=True, slots=True)
class McpSse:
    """A server that speaks the older HTTP transport, with server-sent events."""

    transport: ClassVar[str] = "sse"
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None
    """The seconds that the agent waits for a tool call. With None, the agent's own limit applies."""


McpServer = McpStdio | McpHttp | McpSse


def timeout_milliseconds(server: McpServer) -> int | None:
    return None if server.timeout is None else max(1, round(server.timeout * 1000))
