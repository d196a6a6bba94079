"""The keywords of `open`, `generate` and `probe`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, TypedDict

from teamster.model.agents import Capability
from teamster.model.mcp import McpServer
from teamster.model.requests import RequestHandler
from teamster.model.tools import ToolKind
from teamster.model.usage import Price

StrPath = str | os.PathLike[str]


class Permissions(StrEnum):
    ASK = "ask"
    ACCEPT_EDITS = "accept_edits"
    ALLOW_ALL = "allow_all"


class ProcessOptions(TypedDict, total=False):
    """What `probe`, `generate` and `open` all take."""

    env: Mapping[str, str | None] | None
    inherit_env: bool
    args: Sequence[str] | None
    config_home: StrPath | None
    record_wire: StrPath | None
    handshake_timeout: float
    max_line_bytes: int


class GenerateOptions(ProcessOptions, total=False):
    model: str | None
    effort: str | None
    config: Mapping[str, str] | None
    instructions: str | None
    system_prompt: str | None


class OpenOptions(GenerateOptions, total=False):
    project_settings: bool
    resume: str | None
    fork_from: str | None
    fork_at: str | None
    require: Sequence[Capability | str] | None
    builtin_tools: Sequence[ToolKind | str] | None
    mcp_servers: Mapping[str, McpServer | Mapping[str, Any]] | None
    inherit_mcp: bool
    prices: Mapping[str, Price] | None
    permissions: Permissions | Literal["ask", "accept_edits", "allow_all"]
    on_request: RequestHandler | Literal["manual"] | None
    turn_timeout: float | None
    stall_after: float | None


class Purpose(StrEnum):
    SESSION = "session"
    GENERATE = "generate"
    """No tools, nothing saved, none of the project's hooks."""
    PROBE = "probe"
    """No model call, and none of the user's hooks or servers."""


@dataclass(frozen=True, slots=True)
class Options:
    """The keywords once checked, with their defaults."""

    cwd: Path
    purpose: Purpose = Purpose.SESSION
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    inherit_env: bool = True
    args: tuple[str, ...] = ()
    config_home: Path | None = None
    record_wire: Path | None = None
    handshake_timeout: float = 60.0
    max_line_bytes: int = 256 << 20
    model: str | None = None
    effort: str | None = None
    config: Mapping[str, str] = field(default_factory=dict)
    instructions: str | None = None
    system_prompt: str | None = None
    project_settings: bool = True
    resume: str | None = None
    fork_from: str | None = None
    fork_at: str | None = None
    require: frozenset[Capability] = frozenset()
    builtin_tools: frozenset[ToolKind] | None = None
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    inherit_mcp: bool = True
    prices: Mapping[str, Price] = field(default_factory=dict)
    permissions: Permissions = Permissions.ASK
    on_request: RequestHandler | Literal["manual"] | None = None
    turn_timeout: float | None = None
    stall_after: float | None = 120.0
