"""opencode's tools as `ToolCall`s."""

import re
from collections.abc import Iterable
from dataclasses import replace

from teamster.model.patches import parse_patch
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import mapping, mappings, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import diff_side, kinds_by_name, split_mcp_name

_NAMES = {
    ToolKind.READ: ("read",),
    ToolKind.SEARCH: ("glob", "grep", "lsp"),
    ToolKind.EDIT: ("edit", "write", "apply_patch"),
    ToolKind.EXECUTE: ("bash",),
    ToolKind.FETCH: ("webfetch", "websearch"),
    ToolKind.SUBAGENT: ("task",),
}
_KINDS = kinds_by_name(_NAMES)
_STATUSES = {"running": ToolStatus.RUNNING, "completed": ToolStatus.COMPLETED, "error": ToolStatus.FAILED}


def named(tool: ToolCall, name: str, servers: Iterable[str]) -> ToolCall:
    """`tool` with its name and kind. An MCP tool is called `server_tool`, and both halves may hold underscores."""
    mcp_name = split_mcp_name(name, servers, lambda server: re.sub(r"[^a-zA-Z0-9_-]", "_", server) + "_")
    if mcp_name and name not in _KINDS:
        return replace(tool, kind=ToolKind.MCP, name=mcp_name)
    return replace(tool, kind=_KINDS.get(name, ToolKind.OTHER), name=name)


def with_input(tool: ToolCall, input: Frame) -> ToolCall:
    path, new_text = text(input, "filePath"), maybe_text(input, "newString" if "newString" in input else "content")
    stated = (FileDiff(path, maybe_text(input, "oldString"), new_text),) if path and new_text is not None else ()
    paths = [path or text(input, "path")]
    if tool.name == "apply_patch":
        paths = [section.path.strip() for section in parse_patch(text(input, "patchText"))]
    about_files = tool.kind in (ToolKind.READ, ToolKind.SEARCH, ToolKind.EDIT)
    return replace(
        tool,
        input=input,
        command=maybe_text(input, "command") if tool.kind == ToolKind.EXECUTE else None,
        paths=tool.paths or tuple(filter(None, paths if about_files else ())),
        diffs=tool.diffs or (stated if about_files else ()),
    )


def from_part(tool: ToolCall, part: Frame) -> ToolCall:
    """A subagent's call, which ACP does not show."""
    state = mapping(part, "state")
    return replace(
        with_input(tool, mapping(state, "input") or tool.input),
        title=text(state, "title") or tool.title or text(part, "tool"),
        status=_STATUSES.get(text(state, "status"), ToolStatus.PENDING),
        output=maybe_text(state, "output") or maybe_text(state, "error") or maybe_text(state, "metadata", "output"),
    )


def from_request(tool: ToolCall, request: Frame) -> ToolCall:
    """A subagent's permission request may come before its call's input does."""
    about = mapping(request, "metadata")
    tool = replace(tool, status=ToolStatus.PENDING)
    if tool.kind == ToolKind.EXECUTE:
        return replace(tool, command=tool.command or text(about, "command") or "\n".join(texts(request, "patterns")))
    if request.get("permission") != "edit":
        return tool
    files = mappings(about, "files") or [{"filePath": about.get("filepath"), "patch": about.get("diff")}]
    paths = (text(file, key) for file in files for key in ("filePath", "movePath"))
    diffs = tool.diffs or tuple(_changed_part(text(file, "filePath"), text(file, "patch")) for file in files)
    return replace(tool, paths=tuple(dict.fromkeys(filter(None, paths))), diffs=diffs)


def _changed_part(path: str, patch: str) -> FileDiff:
    lines = patch.partition("\n@@")[2].split("\n")[1:]
    return FileDiff(path, diff_side(lines, "-") or None, diff_side(lines, "+"))
