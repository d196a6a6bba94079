"""The options of `open`, `generate` and `probe`.

An option is a key in a `TypedDict`, which gives its type, its docstring and the calls that take it, and a field of
`Options`, which gives its check and its default. The blocking API, the sidecar and presets follow from those two.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from teamster.model.agents import Agent, Capability, CapabilityName
from teamster.model.dataclass import dataclass
from teamster.model.errors import InvalidConfiguration
from teamster.model.mcp import McpServer
from teamster.model.requests import RequestHandler
from teamster.model.tools import ToolKind, ToolKindName
from teamster.model.usage import Price, as_prices
from teamster.model.values import (
    as_context_share,
    as_count,
    as_environment,
    as_flag,
    as_flag_or,
    as_folder,
    as_instance,
    as_instances,
    as_json_object,
    as_list,
    as_member,
    as_members,
    as_name,
    as_path,
    as_positive,
    as_text,
    as_texts,
    as_words,
    suggestion,
)

if TYPE_CHECKING:
    from teamster.control.skills import Skill
    from teamster.model.budget import Budget
    from teamster.model.commands import Command
    from teamster.model.hooks import Hooks
    from teamster.model.host_tools import Tool
    from teamster.model.launcher import Launcher
    from teamster.model.policy import PolicyLike
    from teamster.model.provider import Provider
    from teamster.model.sandbox import Sandbox
    from teamster.store.base import SessionStore

StrPath = str | os.PathLike[str]
REMOTE_SCRATCH = Path()
"""A placeholder `cwd`, for a scratch folder that has yet to be made on a launcher's machine."""


class Permissions(StrEnum):
    """Which permission requests teamster answers by itself. The application answers the rest."""

    ASK = "ask"
    """Leaves every request to the application."""
    ACCEPT_EDITS = "accept_edits"
    """Allows edits, moves and deletions inside `cwd`, except of protected files."""
    ALLOW_ALL = "allow_all"
    """Allows every call, but still asks before a few destructive commands, such as `git push --force`."""
    READ_ONLY = "read_only"
    """Denies every call that could change something."""
    PLAN = "plan"
    """Read-only until the proposed plan is approved."""

    @property
    def forbids_changes(self) -> bool:
        """True for `read_only` and `plan`."""
        return self in (Permissions.READ_ONLY, Permissions.PLAN)


PermissionsName = Literal["ask", "accept_edits", "allow_all", "read_only", "plan"]


class ProcessOptions(TypedDict, total=False):
    """The options of every call that starts an agent. A bad value raises `InvalidConfiguration`."""

    launcher: Launcher | None
    """Runs the agent on another machine or in a container."""
    env: Mapping[str, str | None] | None
    """Environment variables to set for the agent. A value of None removes the variable."""
    inherit_env: bool
    """False passes on only basic variables of this process, such as `PATH`, `HOME` and `LANG`."""
    args: Sequence[str] | None
    """Extra arguments for the agent's command line."""
    config_home: StrPath | None
    """An existing folder for the agent's settings and login, in place of its usual one."""
    record_wire: StrPath | None
    """A file to which all traffic with the agent is appended. Keep it secret: it holds prompts and file contents."""
    handshake_timeout: float
    """Seconds for the agent to get ready, 60 by default. After that the call raises `HandshakeTimeout`."""
    max_line_bytes: int
    """The longest line accepted from the agent, 256 MiB by default."""
    provider: Provider | None
    """A model server to use in place of the agent's own service. The agent needs no login, and never gets the key."""
    sandbox: bool | Sandbox | None
    """Has the operating system confine the agent and all that it starts. True is `Sandbox()`."""


class _ModelOptions(ProcessOptions, total=False):
    model: str | None
    """The model, by the agent's name for it. `probe` lists the choices."""
    effort: str | None
    """How hard the model thinks, by the agent's name for the level. `probe` lists the choices."""
    config: Mapping[str, str] | None
    """Values for any other settings in `AgentDetails.config_options`, by id."""
    instructions: str | None
    """Text to add to the system prompt. For an agent with no way to do that, it precedes the first prompt."""
    system_prompt: str | None
    """Replaces the agent's own system prompt."""


class GenerateOptions(_ModelOptions, total=False):
    """The options of `generate`. One that the agent cannot honour raises `UnsupportedFeature`."""

    prices: Mapping[str, Price] | None
    """Prices by model, used to estimate a cost that the agent does not report."""
    budget: Budget | None
    """A limit on cost or tokens, which several calls may share. Reaching it ends the turn with `stop="limit"`."""


class AgentOptions(_ModelOptions, total=False):
    """The options that belong to one agent rather than to the session. `handoff` and a `fallback` entry take them."""

    project_settings: bool
    """False ignores the hooks, servers, rules and instructions in `cwd`. Use it in a repository that you do not trust.

    By default all of them apply. Under a policy, `read_only` or `plan`, only the instructions and deny rules do.
    """
    builtin_tools: Sequence[ToolKind | ToolKindName] | None
    """The kinds of the agent's own tools that stay on. By default, all."""
    mcp_servers: Mapping[str, McpServer | Mapping[str, Any]] | None
    """MCP servers to give the agent, by name. A server may be a dict, in the form that its README shows."""
    inherit_mcp: bool
    """False leaves out the MCP servers of the user's and the project's own settings."""


AgentWithOptions = tuple[Agent | str, AgentOptions]


class ReopenOptions(GenerateOptions, AgentOptions, total=False):
    """The options of `reopen`: those of `open`, but for the ones that choose the conversation."""

    require: Sequence[Capability | CapabilityName] | None
    """Capabilities that the agent must have, or else `open` raises `UnsupportedFeature`."""
    store: SessionStore | None
    """Where the session's events are saved. By default, the runtime's store."""
    checkpoints: bool | StrPath
    """Snapshots the project's files around each turn, for diffs and rollback. A path is the folder to keep them in."""
    auto_compact: float | None
    """Compacts before a turn once this share of the context window, between 0 and 1, is in use."""
    context_limit: int | None
    """The context window in tokens, for `auto_compact` and for replayed history. By default, the agent's figure."""
    fallback: Sequence[str | Agent | AgentWithOptions] | None
    """Agents that take over, in order, after a rate limit, an overload or a lost login."""
    max_steps: int | None
    """The most tool calls in one turn. A turn that goes beyond them ends with `stop="limit"`."""
    tools: Sequence[Tool] | None
    """Python functions that the agent may call. `@tool` makes a `Tool` of a function."""
    skills: bool | Sequence[Skill]
    """Prompt templates that run as `/name`. True loads the project's `.claude/skills` and `.agents/skills`."""
    memory: bool
    """Gives the agent the store's memory, and tools to change it. Needs a store."""
    commands: Sequence[Command] | None
    """Slash commands that the application carries out, such as `BUILTIN_COMMANDS`."""
    policy: PolicyLike | None
    """A `Policy`, whose rules allow, deny or ask about a call before the `permissions` mode is consulted."""
    hooks: Hooks | None
    """Functions to call at given moments of the session, such as before each tool call."""
    hook_timeout: float
    """Seconds after which a hook counts as failed, 60 by default."""
    permissions: Permissions | PermissionsName
    """Which permission requests teamster answers by itself. The default, `ask`, leaves all to the application."""
    on_request: RequestHandler | Literal["manual"] | None
    """The function that answers requests, or `"manual"` to answer with `Session.answer`.

    Without it, a request is denied in `run` and `stream`, and waits for `Session.answer` after `prompt`.
    """
    turn_timeout: float | None
    """Seconds after which a turn ends with `stop="limit"`. Time with a request open does not count."""
    stall_after: float | None
    """Seconds of silence from the agent before a `stalled` diagnostic, 120 by default. None turns it off."""
    sleep_after: float | None
    """Seconds after which an idle session gives up its agent's process, as with `Session.sleep`."""
    metadata: Mapping[str, Any] | None
    """The application's own JSON data about the session, for `StoredSession.metadata`. Needs a store."""
    worktree: bool
    """Works in a git worktree of its own, and leaves the work as one commit on a branch. See `Session.worktree`."""


class OpenOptions(ReopenOptions, total=False):
    """The options of `open`. One that the agent cannot honour raises `UnsupportedFeature`."""

    resume: str | None
    """An earlier session's `info.resume_token`, to continue its conversation. May raise `ResumeFailed`."""
    fork_from: str | None
    """An earlier session's `info.resume_token`, to continue a copy of its conversation."""
    fork_at: str | None
    """With `fork_from`, the `fork_point` of the last turn to copy."""
    session_id: str | None
    """The session's id in the store. A stored session with this id is reopened. Needs a store."""


class Purpose(StrEnum):
    """The kind of call for which an agent is started."""

    SESSION = "session"
    GENERATE = "generate"
    """No tools, nothing saved, none of the project's hooks."""
    PROBE = "probe"
    """No model call, and none of the user's hooks or servers."""


class OptionSpec(NamedTuple):
    """How one option is checked, and where it cannot be used."""

    check: Callable[[object], object]
    """Returns the value to keep, or raises `TypeError` or `ValueError`."""
    nullable: bool = False
    """None is a value of its own. For other options, None means the default."""
    path: bool = False
    """A string is a path. In a preset, a relative one starts from the preset's file."""
    needs_store: bool = False
    per_call: bool = False
    """The value differs from call to call, so `warm` refuses it."""
    no_preset: str = ""
    """Why a preset cannot hold the option."""
    no_json: str = ""
    """Why the sidecar does not take the option, and what to use instead."""


def _option(check: Callable[[object], object], default: object = None, *, repr: bool = True, **spec: Any) -> Any:
    """A field of `Options` that callers set. `spec` holds the other fields of `OptionSpec`."""
    metadata = {"spec": OptionSpec(check, **spec)}
    if default == {}:
        return field(default_factory=dict, repr=repr, metadata=metadata)
    return field(default=default, repr=repr, metadata=metadata)


def check_agent_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check that a handoff or a `fallback` entry names only `AgentOptions`. Their values are checked at launch."""
    known = AgentOptions.__optional_keys__
    for name in given.keys() - known - {"cwd"}:
        if name in SPECS:
            raise InvalidConfiguration(f"{name} belongs to the session, and stays as it is", option=name)
        raise InvalidConfiguration(f"unknown option {name!r}{suggestion(str(name), known)}", option=name)
    return dict(given)


def _as_fallback(value: object) -> object:
    entries = []
    for entry in as_list(value, object):
        match (entry, {}) if isinstance(entry, Agent | str) else entry:
            case [Agent() | str() as agent, Mapping() as options]:
                entries.append((agent, check_agent_options(options)))
            case _:
                raise TypeError("each entry is an agent, or a pair of an agent and a dict of its options")
    return tuple(entries)


def _as_mcp_servers(value: object) -> object:
    from teamster.model.mcp_entries import parse

    return parse(value)


def _as_hooks(value: object) -> object:
    from teamster.model.hooks import as_hooks

    return as_hooks(value)


def _as_sandbox(value: object) -> object:
    from teamster.model.sandbox import as_sandbox

    return as_sandbox(value)


def _as_handler(value: object) -> object:
    if value != "manual" and not callable(value):
        raise TypeError(f"expected a function or 'manual', not {value!r}")
    return value


def _as_tools(value: object) -> object:
    try:
        return as_instances("Tool")(value)
    except TypeError as error:
        raise TypeError(f"{error}; @tool makes one of a function, and builtin_tools chooses the agent's own") from None


_ONE_CONVERSATION = "it belongs to one conversation"
_NEEDS_CODE = "only a program can give it"


@dataclass(frozen=True, slots=True)
class Options:
    """The options as the engine and the adapters see them: checked, and with defaults filled in."""

    cwd: Path = field(metadata={"spec": OptionSpec(as_folder, path=True, no_preset=_ONE_CONVERSATION)})
    purpose: Purpose = Purpose.SESSION
    env: Mapping[str, str | None] = _option(as_environment, {}, repr=False)
    inherit_env: bool = _option(as_flag, True)
    args: tuple[str, ...] = _option(as_words, ())
    config_home: Path | None = _option(as_folder, path=True)
    launcher: Launcher | None = _option(as_instance("Launcher"), no_preset=_NEEDS_CODE)
    record_wire: Path | None = _option(as_path, path=True)
    handshake_timeout: float = _option(as_positive, 60.0)
    max_line_bytes: int = _option(as_positive, 256 << 20)
    model: str | None = _option(as_name)
    effort: str | None = _option(as_name)
    config: Mapping[str, str] = _option(as_texts, {})
    instructions: str | None = _option(as_text)
    system_prompt: str | None = _option(as_text)
    project_settings: bool = _option(as_flag, True)
    resume: str | None = _option(as_name, per_call=True, no_preset=_ONE_CONVERSATION)
    fork_from: str | None = _option(as_name, per_call=True, no_preset=_ONE_CONVERSATION)
    fork_at: str | None = _option(as_name, no_preset=_ONE_CONVERSATION)
    require: frozenset[Capability] = _option(as_members(Capability), frozenset())
    builtin_tools: frozenset[ToolKind] | None = _option(as_members(ToolKind))
    mcp_servers: Mapping[str, McpServer] = _option(_as_mcp_servers, {})
    inherit_mcp: bool = _option(as_flag, True)
    prices: Mapping[str, Price] = _option(as_prices, {})
    permissions: Permissions = _option(as_member(Permissions), Permissions.ASK)
    on_request: RequestHandler | Literal["manual"] | None = _option(_as_handler, no_preset=_NEEDS_CODE)
    turn_timeout: float | None = _option(as_positive)
    stall_after: float | None = _option(as_positive, 120.0, nullable=True)
    store: SessionStore | None = _option(
        as_instance("SessionStore"), no_preset=_NEEDS_CODE, no_json="give the store to the command, as --store"
    )
    session_id: str | None = _option(as_name, needs_store=True, per_call=True, no_preset=_ONE_CONVERSATION)
    checkpoints: bool | Path = _option(as_flag_or(as_path), False, path=True)
    auto_compact: float | None = _option(as_context_share)
    context_limit: int | None = _option(as_count)
    fallback: tuple[tuple[Agent | str, Mapping[str, Any]], ...] = _option(_as_fallback, (), repr=False)
    budget: Budget | None = _option(as_instance("Budget"))
    max_steps: int | None = _option(as_count)
    tools: tuple[Tool, ...] = _option(_as_tools, (), no_preset=_NEEDS_CODE)
    """An adapter sees these only if its profile has `hosts_tools`. Otherwise they are served among `mcp_servers`."""
    skills: bool | tuple[Skill, ...] = _option(as_flag_or(as_instances("Skill")), False)
    memory: bool = _option(as_flag, False, needs_store=True, per_call=True)
    commands: tuple[Command, ...] = _option(
        as_instances("Command"), (), no_preset=_NEEDS_CODE, no_json="commands are Python functions; use skills"
    )
    policy: PolicyLike | None = _option(as_instance("Policy"))
    hooks: Mapping[str, tuple[Callable[[Any], Any], ...]] = _option(_as_hooks, {}, no_preset=_NEEDS_CODE)
    hook_timeout: float = _option(as_positive, 60.0)
    output_schema: Mapping[str, Any] | None = None
    """In `generate`, the schema that its one message will carry, for an agent that takes it only at launch."""
    project_rules: bool = False
    """The project's instructions and deny rules apply although `project_settings` is False.

    True when a policy or a read-only mode, and not the caller, turned `project_settings` off.
    """
    mcp_secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that were expanded in `mcp_servers`, by name."""
    mcp_unset: tuple[str, ...] = ()
    """A message for each variable in `mcp_servers` that is not set, and so stays as written."""
    mcp_auto_approve: tuple[str, ...] = ()
    """The servers whose entries have `autoApprove`, which teamster reports and does not honour."""
    max_result_chars: int = 0
    """The largest `max_result_chars` of the host tools, to which an agent's own limit on results must be lifted."""
    provider: Provider | None = _option(as_instance("Provider"))
    """An adapter gets teamster's relay here, not the caller's server."""
    sandbox: Sandbox | None = _option(_as_sandbox)
    sleep_after: float | None = _option(as_positive)
    metadata: Mapping[str, Any] | None = _option(as_json_object, needs_store=True, per_call=True)
    worktree: bool = _option(as_flag, False, per_call=True)

    @property
    def max_result_bytes(self) -> int:
        """`max_result_chars` in UTF-8, with room for the note about a cut and for an agent's wrapping."""
        return 4 * self.max_result_chars + 1000

    @property
    def hides_project(self) -> bool:
        """Not even the project's instructions may reach the model."""
        return not (self.project_settings or self.project_rules)

    @property
    def has_read_only_sandbox(self) -> bool:
        """The operating system keeps the agent from changing `cwd`."""
        return bool(self.sandbox) and (self.permissions == Permissions.READ_ONLY or self.purpose != Purpose.SESSION)

    def redact(self, text: str) -> str:
        """`text` with `${NAME}` in the place of each of `mcp_secrets`."""
        for name, secret in sorted(self.mcp_secrets.items(), key=lambda pair: -len(pair[1])):
            text = text.replace(secret, f"${{{name}}}")
        return text

    @property
    def guarded(self) -> bool:
        """The agent must ask about every call that it can, whatever the user's own settings allow."""
        return bool(self.policy or self.permissions.forbids_changes or self.hooks.get("pre_tool_use"))


SPECS: dict[str, OptionSpec] = {each.name: each.metadata["spec"] for each in fields(Options) if each.metadata}
"""Every option that callers set, and `cwd`, by name."""
