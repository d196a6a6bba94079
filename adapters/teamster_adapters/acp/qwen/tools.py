"""Qwen Code's tools as `ToolCall`s."""

from dataclasses import replace

from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.fields import maybe_text, text
from teamster_adapters.tool_calls import as_mcp, diff_of, in_folder, kinds_by_name

NAMES = {
    ToolKind.READ: ("read_file", "zoom_image"),
    ToolKind.SEARCH: ("grep_search", "glob", "list_directory"),
    ToolKind.EDIT: ("write_file", "edit", "notebook_edit"),
    ToolKind.EXECUTE: ("run_shell_command", "monitor"),
    ToolKind.FETCH: ("web_fetch", "web_search"),
}
"""A tool's kind decides whether it runs unasked, which rules apply to it, and whether `builtin_tools` turns it off."""
HARMLESS = frozenset({"todo_write", "tool_search", "enter_plan_mode", "get_goal", "list_agents", "cron_list"})
"""These tools touch only the conversation. Any other tool of no known kind is asked about."""

_KINDS = kinds_by_name(NAMES)


def described(tool: ToolCall, name: str) -> ToolCall:
    """`tool` with the details that follow from its name and input, which are all that the guard is told."""
    if name.startswith("mcp__"):
        return as_mcp(tool, name)
    kind, input = _KINDS.get(name, ToolKind.OTHER), tool.input
    path = text(input, "file_path") or text(input, "notebook_path") or text(input, "path")
    command = maybe_text(input, "command") if kind == ToolKind.EXECUTE else None
    if command and (folder := text(input, "directory")):
        command = in_folder(folder, command)
    tool = replace(tool, kind=kind, name=name, command=command, paths=(path,) if path else tool.paths)
    if name in ("write_file", "edit") and path and not tool.diffs:
        return replace(tool, diffs=(diff_of(path, input),))
    return tool
