"""A tool call, as the same snapshot on every agent."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal


class ToolKind(StrEnum):
    """What a tool does, in the same terms for every agent."""

    READ = "read"
    """Reads files."""
    SEARCH = "search"
    """Searches for files, or in them."""
    EDIT = "edit"
    """Creates or changes files."""
    DELETE = "delete"
    """Deletes files."""
    MOVE = "move"
    """Moves or renames files."""
    EXECUTE = "execute"
    """Runs a command."""
    FETCH = "fetch"
    """Fetches from the web."""
    MCP = "mcp"
    """Calls an MCP server's tool, or a host tool."""
    SUBAGENT = "subagent"
    """Starts a subagent."""
    OTHER = "other"
    """Anything else."""


ToolKindName = Literal["read", "search", "edit", "delete", "move", "execute", "fetch", "mcp", "subagent", "other"]


class ToolStatus(StrEnum):
    """How far a tool call has got."""

    PENDING = "pending"
    """Announced, and not yet running."""
    RUNNING = "running"
    """Running now."""
    BACKGROUND = "background"
    """Still running, and may outlive its turn."""
    COMPLETED = "completed"
    """Finished successfully."""
    FAILED = "failed"
    """Finished with an error."""
    DENIED = "denied"
    """Refused, so it did not run."""
    CANCELLED = "cancelled"
    """Stopped or withdrawn before it finished."""

    @property
    def final(self) -> bool:
        """True if the call is over: completed, failed, denied or cancelled."""
        return self not in (ToolStatus.PENDING, ToolStatus.RUNNING, ToolStatus.BACKGROUND)


@dataclass(frozen=True, slots=True)
class FileDiff:
    """A change to one file: the whole text, or the changed part where the agent gives only that."""

    path: str
    """The file's path."""
    old_text: str | None
    """The text before the change. None for a new file, or if the agent does not say."""
    new_text: str
    """The text after the change."""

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
    """A snapshot of all that is known so far about one tool call."""

    id: str
    """The call's id, which is the same in all of its snapshots."""
    kind: ToolKind = ToolKind.OTHER
    """What the tool does."""
    title: str = ""
    """A short description to display."""
    status: ToolStatus = ToolStatus.PENDING
    """How far the call has got."""
    name: str | None = None
    """The agent's own name for the tool. For an MCP call, `server/tool`."""
    input: dict[str, Any] = field(default_factory=dict)
    """The call's arguments, in the agent's own form."""
    command: str | None = None
    """The shell command, if the call runs one."""
    paths: tuple[str, ...] = ()
    """The files that the call names."""
    output: str | None = None
    """The tool's result as text, once there is one."""
    diffs: tuple[FileDiff, ...] = ()
    """The changes to files that the agent reports for the call."""


class StepStatus(StrEnum):
    """How far a `PlanStep` has got."""

    PENDING = "pending"
    """Not started."""
    IN_PROGRESS = "in_progress"
    """Being worked on."""
    COMPLETED = "completed"
    """Done."""


@dataclass(frozen=True, slots=True)
class PlanStep:
    """One entry of the agent's task list."""

    text: str
    """What is to be done."""
    status: StepStatus = StepStatus.PENDING
    """How far the step has got."""


EDITS = (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)


def edited_paths(call: ToolCall) -> tuple[str, ...]:
    """The files that an edit, a delete or a move names."""
    return (*call.paths, *(diff.path for diff in call.diffs)) if call.kind in EDITS else ()
