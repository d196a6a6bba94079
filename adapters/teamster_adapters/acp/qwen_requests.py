"""Qwen Code's tools, and its own requests: the guard before a tool runs, and questions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from teamster.model.requests import Allow, Answer, Deny, Question, Reply
from teamster.model.tools import FileDiff, ToolCall, ToolKind
from teamster.wire import jsonrpc
from teamster.wire.fields import mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.permissions import Asking
from teamster_adapters.folders import in_folder
from teamster_adapters.questions import questions_from

GATED = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.FETCH, ToolKind.MCP})
"""The guard sees every call. These are the ones that become requests in a session that is not guarded."""

NAMES = {
    ToolKind.READ: ("read_file", "zoom_image"),
    ToolKind.SEARCH: ("grep_search", "glob", "list_directory"),
    ToolKind.EDIT: ("write_file", "edit", "notebook_edit"),
    ToolKind.EXECUTE: ("run_shell_command", "monitor"),
    ToolKind.FETCH: ("web_fetch", "web_search"),
}
HARMLESS = frozenset({"todo_write", "tool_search", "enter_plan_mode", "get_goal", "list_agents", "cron_list"})
"""They touch only the conversation. Any other tool of no known kind is asked about."""

_KINDS = {name: kind for kind, names in NAMES.items() for name in names}
_LONGEST_REASON = 250  # it takes 500 UTF-16 units


def described(tool: ToolCall, name: str) -> ToolCall:
    """What follows from a call's name and input, which are all that the guard is told."""
    if name.startswith("mcp__"):
        return replace(tool, kind=ToolKind.MCP, name=name.removeprefix("mcp__").replace("__", "/", 1))
    kind, input = _KINDS.get(name, ToolKind.OTHER), tool.input
    path = text(input, "file_path") or text(input, "notebook_path") or text(input, "path")
    command = maybe_text(input, "command") if kind == ToolKind.EXECUTE else None
    if command and (folder := text(input, "directory")):
        command = in_folder(folder, command)
    tool = replace(tool, kind=kind, name=name, command=command, paths=(path,) if path else tool.paths)
    if name in ("write_file", "edit") and path and not tool.diffs:
        diff = FileDiff(path, maybe_text(input, "old_string"), text(input, "content") or text(input, "new_string"))
        return replace(tool, diffs=(diff,))
    return tool


@dataclass(frozen=True, slots=True)
class Guard:
    """An open `external_tool_guard/prepare`."""

    wire_id: Any
    unreported: ToolCall | None = None
    """The call, if Qwen will not report its end."""

    def response(self, answer: Answer) -> Frame:
        if isinstance(answer, Allow):
            return jsonrpc.response(self.wire_id, {"allowed": True})
        message = answer.message if isinstance(answer, Deny) else ""
        reason = "".join(each if each.isprintable() else " " for each in message[:_LONGEST_REASON]).strip()
        return jsonrpc.response(self.wire_id, {"allowed": False, "reason": reason or "The user refused."})


@dataclass(frozen=True, slots=True)
class Approval(Asking):
    """Qwen's own request about a call, which the guard is asked about next."""

    tool: ToolCall

    def response(self, answer: Answer) -> Frame:
        # After a plan, the first option would restore whichever mode came before.
        once = [option for option in self.options if option.get("optionId") == "proceed_once"]
        return Asking(self.wire_id, once + self.options).response(answer)


@dataclass(frozen=True, slots=True)
class Questions(Approval):
    meta: Frame | None = None

    @property
    def questions(self) -> tuple[Question, ...]:
        return questions_from(mappings(self.meta, "qwenQuestions"))

    def response(self, answer: Answer) -> Frame:
        if not isinstance(answer, Reply):
            return Approval.response(self, answer)
        frame = Approval.response(self, Allow())
        frame["result"]["answers"] = {str(at): ", ".join(chosen) for at, chosen in enumerate(answer.answers)}
        return frame
