"""MCP servers that a session is given. Their `env` and `headers` stay out of argv, logs and recordings."""

from __future__ import annotations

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


@dataclass(frozen=True, slots=True)
class McpHttp:
    transport: ClassVar[str] = "http"
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class McpSse:
    transport: ClassVar[str] = "sse"
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


McpServer = McpStdio | McpHttp | McpSse
