"""What a hook is given, and what it may return."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from teamster.model.requests import Request
from teamster.model.tools import ToolCall
from teamster.model.turns import TurnError
from teamster.model.values import as_mapping, suggestion


@dataclass(frozen=True, slots=True)
class Block:
    """A hook's result that refuses what is about to happen. From a `stop` hook, it keeps the agent working."""

    reason: str
    """Why. From a `stop` hook, this is the agent's next prompt."""


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A hook's or a command's result that replaces a prompt or a tool call's input."""

    value: str | Mapping[str, Any]
    """The new prompt, the new shell command, or the tool's whole new input."""


@dataclass(frozen=True, slots=True)
class AddContext:
    """A hook's result that gives the agent more information."""

    text: str
    """Text to send along with the next message to the agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HookContext:
    """The argument of every hook. Most hooks get a subclass with more fields."""

    hook: str
    """The hook's name, for a function that serves several hooks."""
    session_id: str
    """The session's id."""
    agent: str
    """The agent's id."""
    cwd: Path
    """The folder in which the agent works."""
    turn_id: str | None
    """The turn's id. None outside a turn."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PromptContext(HookContext):
    """The argument of a `user_prompt_submit` hook."""

    text: str
    """The prompt's text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolContext(HookContext):
    """The argument of the hooks about a tool call or a subagent."""

    tool: ToolCall
    """The call, in its latest state."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestContext(HookContext):
    """The argument of a `permission_request` hook."""

    request: Request
    """The request that the application is about to be asked."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FileContext(HookContext):
    """The argument of a `file_changed` hook."""

    path: str
    """The file that changed."""
    tool: ToolCall
    """The call that changed the file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CompactContext(HookContext):
    """The argument of a `pre_compact` or `post_compact` hook."""

    automatic: bool
    """True if the application did not ask for the compaction."""
    tokens_before: int | None = None
    """The context's size before the compaction, if known."""
    tokens_after: int | None = None
    """The context's size after the compaction, if known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NotificationContext(HookContext):
    """The argument of a `notification` hook."""

    message: str
    """A line to show to the user."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StopContext(HookContext):
    """The argument of a `stop` hook."""

    text: str
    """The agent's last message."""
    blocked: int
    """How many times a `stop` hook has already blocked in this turn."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorContext(HookContext):
    """The argument of an `error` hook."""

    error: TurnError
    """What went wrong."""


HookResult = Block | Rewrite | AddContext | None
"""What a hook may return. None lets the session go on unchanged."""

_Context = TypeVar("_Context", bound=HookContext)
_Hooks = Sequence[Callable[[_Context], HookResult | Awaitable[HookResult]]]


class Hooks(TypedDict, total=False):
    """The `hooks` option: for each moment, a list of plain or async functions, which run in order."""

    session_start: _Hooks[HookContext]
    """Before the agent starts. `Block` makes `open` raise `HookBlocked`."""
    session_end: _Hooks[HookContext]
    """When a session that had opened is closed."""
    user_prompt_submit: _Hooks[PromptContext]
    """Before a prompt is sent. May return `Block` or `Rewrite`."""
    pre_tool_use: _Hooks[ToolContext]
    """Before a tool call runs. May return `Block` or `Rewrite`."""
    post_tool_use: _Hooks[ToolContext]
    """After a tool call completed."""
    post_tool_use_failure: _Hooks[ToolContext]
    """After a tool call failed or was cancelled."""
    permission_request: _Hooks[RequestContext]
    """Before the application is asked about a request. `Block` denies the request."""
    permission_denied: _Hooks[ToolContext]
    """After a tool call was denied."""
    file_changed: _Hooks[FileContext]
    """After an edit, delete or move tool completed. Files that a shell command writes are not seen."""
    subagent_start: _Hooks[ToolContext]
    """When a subagent begins."""
    subagent_stop: _Hooks[ToolContext]
    """When a subagent ends."""
    pre_compact: _Hooks[CompactContext]
    """When a compaction begins."""
    post_compact: _Hooks[CompactContext]
    """When a compaction ends."""
    notification: _Hooks[NotificationContext]
    """On a request, a retry or a warning."""
    stop: _Hooks[StopContext]
    """When the agent has completed an answer. `Block` sends its reason as a further message of the turn."""
    error: _Hooks[ErrorContext]
    """When a turn failed, or the agent died."""


def as_hooks(value: object) -> dict[str, tuple[Callable[[Any], Any], ...]]:
    hooks, known = as_mapping(value), Hooks.__optional_keys__
    for name, functions in hooks.items():
        if name not in known:
            raise ValueError(f"unknown hook {name!r}{suggestion(str(name), known)}")
        if not isinstance(functions, Sequence) or not all(map(callable, functions)):
            raise TypeError(f"{name} takes a list of functions, not {functions!r}")
    return {name: tuple(functions) for name, functions in hooks.items() if functions}
