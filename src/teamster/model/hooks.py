"""What a hook is given, and what it may return."""

from __future__ import annotations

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
    """Refuse what is about to happen. From `stop`, keep the agent working, with `reason` as its next prompt."""

    reason: str


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Go on with another value: a prompt's text, a shell command, or a tool's whole input."""

    value: str | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class AddContext:
    """Tell the agent `text` along with the next message that it is sent."""

    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class HookContext:
    hook: str
    """The hook's name, for a function that serves several."""
    session_id: str
    agent: str
    cwd: Path
    turn_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PromptContext(HookContext):
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolContext(HookContext):
    tool: ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestContext(HookContext):
    request: Request


@dataclass(frozen=True, slots=True, kw_only=True)
class FileContext(HookContext):
    path: str
    tool: ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class CompactContext(HookContext):
    automatic: bool
    tokens_before: int | None = None
    tokens_after: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class NotificationContext(HookContext):
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class StopContext(HookContext):
    text: str
    """The agent's last message."""
    blocked: int
    """How often this turn's stop has been blocked already."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorContext(HookContext):
    error: TurnError


HookResult = Block | Rewrite | AddContext | None

_Context = TypeVar("_Context", bound=HookContext)
_Hooks = Sequence[Callable[[_Context], HookResult | Awaitable[HookResult]]]


class Hooks(TypedDict, total=False):
    """Plain or async functions, by the moment at which they are called."""

    session_start: _Hooks[HookContext]
    session_end: _Hooks[HookContext]
    user_prompt_submit: _Hooks[PromptContext]
    pre_tool_use: _Hooks[ToolContext]
    post_tool_use: _Hooks[ToolContext]
    post_tool_use_failure: _Hooks[ToolContext]
    permission_request: _Hooks[RequestContext]
    permission_denied: _Hooks[ToolContext]
    file_changed: _Hooks[FileContext]
    subagent_start: _Hooks[ToolContext]
    subagent_stop: _Hooks[ToolContext]
    pre_compact: _Hooks[CompactContext]
    post_compact: _Hooks[CompactContext]
    notification: _Hooks[NotificationContext]
    stop: _Hooks[StopContext]
    error: _Hooks[ErrorContext]


def as_hooks(value: object) -> dict[str, tuple[Callable[[Any], Any], ...]]:
    hooks, known = as_mapping(value), Hooks.__optional_keys__
    for name, functions in hooks.items():
        if name not in known:
            raise ValueError(f"unknown hook {name!r}{suggestion(str(name), known)}")
        if not isinstance(functions, Sequence) or not all(map(callable, functions)):
            raise TypeError(f"{name} takes a list of functions, not {functions!r}")
    return {name: tuple(functions) for name, functions in hooks.items() if functions}
