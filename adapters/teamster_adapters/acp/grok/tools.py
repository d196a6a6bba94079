"""Grok's tools as `ToolCall`s."""

import re
from dataclasses import replace

from teamster.model.patches import parse_patch
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.fields import mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import diff_of, kinds_by_name

NAMES = {
    ToolKind.READ: ("read_file", "read", "hashline_read"),
    ToolKind.SEARCH: ("grep", "glob", "list_dir", "hashline_grep"),
    ToolKind.EDIT: ("write", "search_replace", "edit", "apply_patch", "hashline_edit"),
    ToolKind.EXECUTE: ("run_terminal_command", "run_terminal_cmd", "bash", "monitor"),
    ToolKind.FETCH: ("web_fetch", "web_search"),
    ToolKind.SUBAGENT: ("spawn_subagent", "task", "workflow"),
}
_KINDS = kinds_by_name(NAMES)
_PATH_KEYS = ("target_file", "target_directory", "file_path", "filePath", "path")


def described(tool: ToolCall, name: str, input: Frame) -> ToolCall:
    """`tool` with the details that follow from its name and input, which are all that the hook is told."""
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
        return replace(tool, paths=(path,), diffs=(diff_of(path, input),))
    if name == "apply_patch":
        return replace(tool, paths=tuple(_as_grok_reads(each.path) for each in parse_patch(text(input, "patch"))))
    if tool.kind in (ToolKind.READ, ToolKind.SEARCH):
        paths = (_as_grok_reads(text(input, key)) for key in _PATH_KEYS)
        return replace(tool, paths=tuple(filter(None, paths)) or tool.paths)
    return tool


def _as_grok_reads(path: str) -> str:
    """Grok 1.0.41 strips blanks and quotes from a path, and the rules must judge the file that Grok then opens."""
    return re.sub(r"""^[\s"']+|(?<![\s"'])[\s"']+$""", "", path)
