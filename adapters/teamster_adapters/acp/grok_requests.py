"""Grok's own requests: its hook before a tool runs, its questions, and the approval of a plan."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from teamster.model.patches import parse_patch
from teamster.model.requests import Allow, Answer, Deny, Question, Reply
from teamster.model.tools import FileDiff, ToolCall, ToolKind
from teamster.wire import jsonrpc
from teamster.wire.fields import mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.questions import questions_from

GATED = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.MCP})

NAMES = {
    ToolKind.READ: ("read_file", "read", "hashline_read"),
    ToolKind.SEARCH: ("grep", "glob", "list_dir", "hashline_grep"),
    ToolKind.EDIT: ("write", "search_replace", "edit", "apply_patch", "hashline_edit"),
    ToolKind.EXECUTE: ("run_terminal_command", "run_terminal_cmd", "bash", "monitor"),
    ToolKind.FETCH: ("web_fetch", "web_search"),
    ToolKind.SUBAGENT: ("spawn_subagent", "task", "workflow"),
}
_KINDS = {name: kind for kind, names in NAMES.items() for name in names}
_PATH_KEYS = ("target_file", "target_directory", "file_path", "filePath", "path")


def described(tool: ToolCall, name: str, input: Frame) -> ToolCall:
    """What follows from a call's name and input, which are all that the hook is told."""
    # MCP tools are called through `use_tool`. The hook is told the inner name, with the outer input.
    if name == "use_tool" or ("__" in name and input.get("tool_name") == name):
        name, input = text(input, "tool_name") or tool.name or name, mapping(input, "tool_input")
        return replace(tool, kind=ToolKind.MCP, name=name.replace("__", "/", 1), input=input)
    if "__" in name:
        return replace(tool, kind=ToolKind.MCP, name=name.replace("__", "/", 1), input=input)
    tool = replace(tool, kind=_KINDS.get(name, tool.kind), name=name, input=input)
    if tool.kind == ToolKind.EXECUTE:
        return replace(tool, command=maybe_text(input, "command"))
    if tool.kind == ToolKind.EDIT and not tool.diffs and (path := _as_grok_reads(text(input, "file_path"))):
        diff = FileDiff(path, maybe_text(input, "old_string"), text(input, "content") or text(input, "new_string"))
        return replace(tool, paths=(path,), diffs=(diff,))
    if name == "apply_patch":
        return replace(tool, paths=tuple(_as_grok_reads(each.path) for each in parse_patch(text(input, "patch"))))
    if tool.kind in (ToolKind.READ, ToolKind.SEARCH):
        paths = (_as_grok_reads(text(input, key)) for key in _PATH_KEYS)
        return replace(tool, paths=tuple(filter(None, paths)) or tool.paths)
    return tool


def _as_grok_reads(path: str) -> str:
    """It takes blanks and quotes off both ends (1.0.41), and the rules must judge the file that it then opens."""
    return re.sub(r"""^[\s"']+|(?<![\s"'])[\s"']+$""", "", path)


@dataclass(frozen=True, slots=True)
class Hook:
    """An open `_x.ai/hooks/run`. It can only deny the call or leave it to Grok's own checks."""

    wire_id: Any
    tool_id: str = ""
    routine: bool = False

    def response(self, answer: Answer) -> Frame:
        if isinstance(answer, Allow):
            return jsonrpc.response(self.wire_id, {"decision": "continue"})
        reason = answer.message if isinstance(answer, Deny) else ""
        return jsonrpc.response(self.wire_id, {"decision": "deny", "systemMessage": reason or "The user refused."})


@dataclass(frozen=True, slots=True)
class Questions:
    wire_id: Any
    params: Frame

    @property
    def questions(self) -> tuple[Question, ...]:
        return questions_from(mappings(self.params, "questions"))

    def response(self, answer: Answer) -> Frame:
        if not isinstance(answer, Reply):
            return jsonrpc.response(self.wire_id, {"outcome": "cancelled"})
        answers = {each.text: list(chosen) for each, chosen in zip(self.questions, answer.answers, strict=True)}
        return jsonrpc.response(self.wire_id, {"outcome": "accepted", "answers": answers})


@dataclass(frozen=True, slots=True)
class PlanApproval:
    wire_id: Any

    def response(self, answer: Answer) -> Frame:
        feedback = {"feedback": answer.message} if isinstance(answer, Deny) and answer.message else {}
        outcome = "approved" if isinstance(answer, Allow) else "cancelled"
        return jsonrpc.response(self.wire_id, {"outcome": outcome, **feedback})
