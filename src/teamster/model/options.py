"""The keywords of `open`, `generate` and `probe`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from teamster.model.agents import Agent, Capability
from teamster.model.mcp import McpServer
from teamster.model.requests import RequestHandler
from teamster.model.tools import ToolKind
from teamster.model.usage import Price

if TYPE_CHECKING:
    from teamster.control.skills import Skill
    from teamster.model.budget import Budget
    from teamster.model.commands import Command
    from teamster.model.hooks import Hooks
    from teamster.model.host_tools import Tool
    from teamster.model.launcher import Launcher
    from teamster.model.policy import PolicyLike
    from teamster.store.base import SessionStore

StrPath = str | os.PathLike[str]
SCRATCH_ELSEWHERE = Path()
"""As `cwd`, it stands for a scratch folder that has yet to be made behind the launcher."""


class Permissions(StrEnum):
    ASK = "ask"
    ACCEPT_EDITS = "accept_edits"
    ALLOW_ALL = "allow_all"
    READ_ONLY = "read_only"
    PLAN = "plan"
    """Read-only until the proposed plan is approved."""

    @property
    def forbids_changes(self) -> bool:
        return self in (Permissions.READ_ONLY, Permissions.PLAN)


class ProcessOptions(TypedDict, total=False):
    """What `probe`, `generate` and `open` all take."""

    env: Mapping[str, str | None] | None
    inherit_env: bool
    args: Sequence[str] | None
    config_home: StrPath | None
    launcher: Launcher | None
    record_wire: StrPath | None
    handshake_timeout: float
    max_line_bytes: int


class GenerateOptions(ProcessOptions, total=False):
    model: str | None
    effort: str | None
    config: Mapping[str, str] | None
    instructions: str | None
    system_prompt: str | None
    prices: Mapping[str, Price] | None
    budget: Budget | None


class AgentOptions(ProcessOptions, total=False):
    """What `handoff` and a `fallback` entry take: the options that belong to one agent."""

    model: str | None
    effort: str | None
    config: Mapping[str, str] | None
    instructions: str | None
    system_prompt: str | None
    project_settings: bool
    builtin_tools: Sequence[ToolKind | str] | None
    mcp_servers: Mapping[str, McpServer | Mapping[str, Any]] | None
    inherit_mcp: bool


class OpenOptions(AgentOptions, total=False):
    resume: str | None
    fork_from: str | None
    fork_at: str | None
    require: Sequence[Capability | str] | None
    store: SessionStore | None
    session_id: str | None
    checkpoints: bool | StrPath
    auto_compact: float | None
    context_limit: int | None
    fallback: Sequence[Agent | str | tuple[Agent | str, AgentOptions]] | None
    prices: Mapping[str, Price] | None
    budget: Budget | None
    max_steps: int | None
    tools: Sequence[Tool] | None
    skills: bool | Sequence[Skill]
    memory: bool
    commands: Sequence[Command] | None
    policy: PolicyLike | None
    hooks: Hooks | None
    hook_timeout: float
    permissions: Permissions | Literal["ask", "accept_edits", "allow_all", "read_only", "plan"]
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
    launcher: Launcher | None = None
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
    store: SessionStore | None = None
    session_id: str | None = None
    checkpoints: bool | Path = False
    auto_compact: float | None = None
    context_limit: int | None = None
    fallback: tuple[tuple[Agent | str, Mapping[str, Any]], ...] = field(default=(), repr=False)
    budget: Budget | None = None
    max_steps: int | None = None
    tools: tuple[Tool, ...] = ()
    """An adapter sees them only if its profile has `hosts_tools`. Otherwise they are among `mcp_servers`."""
    skills: bool | tuple[Skill, ...] = False
    memory: bool = False
    commands: tuple[Command, ...] = ()
    policy: PolicyLike | None = None
    hooks: Mapping[str, tuple[Callable[[Any], Any], ...]] = field(default_factory=dict)
    hook_timeout: float = 60.0
    output_schema: Mapping[str, Any] | None = None
    """In `generate`, the schema that its one message will carry, for an agent that takes it only at launch."""
    project_rules: bool = False
    """The project's instructions and deny rules apply although `project_settings` is False.

    It is no keyword. It is True when a guard, and not the caller, turned `project_settings` off.
    """
    mcp_secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that were expanded in `mcp_servers`, by name."""
    mcp_unset: tuple[str, ...] = ()
    """A message for each variable in `mcp_servers` that is not set, and so stays as written."""
    mcp_auto_approve: tuple[str, ...] = ()
    """The servers whose entries ask for their tools to run unasked, which only a policy can grant."""
    max_result_chars: int = 0
    """The largest `max_result_chars` of the host tools, to which an agent's own limit on results must be lifted."""

    @property
    def max_result_bytes(self) -> int:
        """`max_result_chars` in UTF-8, with room for the note about a cut and for an agent's wrapping."""
        return 4 * self.max_result_chars + 1000

    @property
    def hides_project(self) -> bool:
        """Not even the project's instructions may reach the model."""
        return not (self.project_settings or self.project_rules)

    def redact(self, text: str) -> str:
        """`text` with `${NAME}` in the place of each of `mcp_secrets`."""
        for name, secret in sorted(self.mcp_secrets.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(secret, f"${{{name}}}")
        return text

    @property
    def guarded(self) -> bool:
        """The agent must show us every call that it can, whatever the user's own settings allow."""
        return bool(self.policy or self.permissions.forbids_changes or self.hooks.get("pre_tool_use"))
