"""A tool call, as the same snapshot on every agent."""

from dataclasses import field
from enum import StrEnum
from pathlib import PurePath
from typing import Any, Literal

from teamster.model.dataclass import dataclass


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


DENIAL = "teamster.denial"
"""In the `extensions` of the `ToolUpdated` that denies a call: the `Deny`'s message, which an agent may not repeat."""
STATED_INPUT = "teamster.stated_input"
"""In the `extensions` of the `ToolUpdated` for a hook's `Rewrite`: the input as the model gave it."""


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
    """A change to one file. The texts are the whole file's, or the agent's excerpts if teamster cannot read it."""

    path: str
    """The file's path."""
    old_text: str | None
    """The text before the change. None for a new file, or if the agent does not say."""
    new_text: str
    """The text after the change."""
    deleted: bool = False
    """True if the change removes the file. `new_text` is then empty."""
    root: str | None = field(default=None, compare=False)
    """The session's folder, in which `git apply` takes `unified()`."""

    def unified(self) -> str:
        """The change as a unified diff. A file in `root` is named as git names it, and any other by its `path`."""
        from teamster.model.unified_diff import unified_diff

        old_name, new_name = self._names()
        created = self.old_text is None
        if (created or self.deleted) and not (self.old_text or self.new_text):  # with no hunk, only git's header tells
            return f"diff --git {old_name} {new_name}\n{'deleted' if self.deleted else 'new'} file mode 100644\n"
        names = "/dev/null" if created else old_name, "/dev/null" if self.deleted else new_name
        lines = unified_diff(_lines(self.old_text or ""), _lines(self.new_text), *names)
        return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)

    def _names(self) -> tuple[str, str]:
        if self.root is None or not (path := PurePath(self.root, self.path)).is_relative_to(self.root):
            return _quoted(self.path), _quoted(self.path)
        inside = path.relative_to(self.root).as_posix()
        return _quoted(f"a/{inside}"), _quoted(f"b/{inside}")


def _quoted(name: str) -> str:
    """A name with a tab or a line break would end the diff's header early, unless it is quoted as git does."""
    if min(name, default=" ") >= " ":
        return name
    return '"' + "".join(f"\\{ord(char):03o}" if char < " " or char in '"\\' else char for char in name) + '"'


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
    """A short description to display. For commands, files, searches and MCP tools it is the same on every agent."""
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
    """What the tool gave, once it has, without the agent's wrapping or a final line break."""
    diffs: tuple[FileDiff, ...] = ()
    """The changes that the call makes to files, or would make."""
    exit_code: int | None = None
    """A command's exit status, if it is known. Any but 0 makes the call `failed`."""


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


@dataclass(frozen=True, slots=True)
class CompletedCommand:
    """The result of `Runtime.run_command`."""

    exit_code: int | None
    """The command's status, or None if it ran out of time."""
    output: str
    """The last MiB of its standard output and error, in the order written."""
