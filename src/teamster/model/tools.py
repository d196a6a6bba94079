"""A tool call, as the same snapshot on every agent."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal


class ToolKind(StrEnum):
    READ = "read"
    SEARCH = "search"
    EDIT = "edit"
    DELETE = "delete"
    MOVE = "move"
    EXECUTE = "execute"
    FETCH = "fetch"
    MCP = "mcp"
    SUBAGENT = "subagent"
    OTHER = "other"


ToolKindName = Literal["read", "search", "edit", "delete", "move", "execute", "fetch", "mcp", "subagent", "other"]


class ToolStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    BACKGROUND = "background"
    """Still going, and may outlive its turn."""
    COMPLETED = "completed"
    FAILED = "failed"
    DENIED = "denied"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self not in (ToolStatus.PENDING, ToolStatus.RUNNING, ToolStatus.BACKGROUND)


@dataclass(frozen=True, slots=True)
class FileDiff:
    """A change to one file: the whole text, or the changed part where the agent gives only that."""

    path: str
    old_text: str | None
    """None for a new file, or when the agent does not say."""
    new_text: str

    def unified(self) -> str:
        """The change as a unified diff."""
        from difflib import unified_diff

        before = "/dev/null" if self.old_text is None else self.path
        lines = unified_diff(_lines(self.old_text or ""), _lines(self.new_text), before, self.path)
        return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str) -> list[str]:
    # str.splitlines also splits at form feeds and the like, which diff tools do not.
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


@dataclass(frozen=True, slots=True)
class ToolCall:
    """All that is known of one call so far."""

    id: str
    kind: ToolKind = ToolKind.OTHER
    title: str = ""
    status: ToolStatus = ToolStatus.PENDING
    name: str | None = None
    """The agent's own name for the tool."""
    input: dict[str, Any] = field(default_factory=dict)
    command: str | None = None
    paths: tuple[str, ...] = ()
    output: str | None = None
    diffs: tuple[FileDiff, ...] = ()


class StepStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"


@dataclass(frozen=True, slots=True)
class PlanStep:
    """One entry of the agent's task list."""

    text: str
    status: StepStatus = StepStatus.PENDING


EDITS = (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)


def edited_paths(call: ToolCall) -> tuple[str, ...]:
    """The files that an edit, a delete or a move names."""
    return (*call.paths, *(diff.path for diff in call.diffs)) if call.kind in EDITS else ()
