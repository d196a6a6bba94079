"""Codex's items, and the calls that its hook shows, as `ToolCall`s."""

import contextlib
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from teamster.model.patches import changes_in, hunks_in, parse_patch
from teamster.model.patterns import lazy_pattern
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import in_folder

_STATUSES = {"completed": ToolStatus.COMPLETED, "failed": ToolStatus.FAILED, "declined": ToolStatus.DENIED}
_PLAIN_ITEMS = {
    "webSearch": ToolKind.FETCH,
    "imageView": ToolKind.READ,
    "imageGeneration": ToolKind.OTHER,
    "dynamicToolCall": ToolKind.OTHER,
    "sleep": ToolKind.OTHER,
}
MCP_PREFIX = "mcp__"
_HOOKED_KINDS = {"view_image": ToolKind.READ, "read_mcp_resource": ToolKind.MCP}
# These tools touch only the conversation and its subagents. The hook joins namespace and name with no separator.
_ROUTINE = lazy_pattern(
    r"(multi_agent_v\d|collaboration|clock)?"
    r"((spawn|wait|close|resume|interrupt)_agent|send_(input|message)|followup_task|list_agents|sleep|curr_time)"
    r"|view_image|update_plan|tool_search|list_agent_models|(get|create|update)_goal"
    r"|request_user_input(_async)?|send_message_to_user_async|list_mcp_resource(s|_templates)"
)


def hooked_name(server: str, tool: str) -> str:
    return re.sub(r"\W", "_", f"{MCP_PREFIX}{server}__{tool}", flags=re.ASCII)


def is_routine(tool: ToolCall) -> bool:
    return tool.kind != ToolKind.MCP and bool(_ROUTINE.fullmatch(tool.name or ""))


def from_hook(call: Frame, cwd: Path, mcp_name: str | None = None) -> ToolCall:
    id, name, input = text(call, "tool_use_id"), text(call, "tool_name"), mapping(call, "tool_input")
    folder, body = text(call, "cwd") or str(cwd), text(input, "command")
    if name == "apply_patch":
        return replace(_patch(id, body, folder), input=input)
    if name == "Bash":
        command = body if Path(folder) == cwd else in_folder(folder, body)
        # Codex itself applies a patch that is given to its shell.
        patched = _patch(id, body, folder).paths if "*** Begin Patch" in body else ()
        diffs = tuple(FileDiff(path, None, "") for path in patched)
        input = mapping(call, "arguments") or input
        return ToolCall(id, ToolKind.EXECUTE, body, name="exec_command", input=input, command=command, diffs=diffs)
    if name.startswith(MCP_PREFIX):
        return ToolCall(id, ToolKind.MCP, mcp_name or name, name=mcp_name or name, input=input)
    kind = ToolKind.SUBAGENT if name.endswith("spawn_agent") else _HOOKED_KINDS.get(name, ToolKind.OTHER)
    paths = (os.path.join(folder, text(input, "path")),) if kind == ToolKind.READ else ()
    if kind == ToolKind.MCP:
        name = f"{text(input, 'server')}/{name}"
    return ToolCall(id, kind, name, name=name, input=input, paths=paths)


def hook_input(tool: ToolCall, input: Mapping[str, Any]) -> Frame | None:
    """What the hook must print for `input` to run. Of a command or a patch, Codex takes only the text."""
    if tool.name not in ("exec_command", "apply_patch"):
        return dict(input)
    changed = {key for key in {*input, *tool.input} if input.get(key) != tool.input.get(key)}
    body = input.get("cmd" if changed == {"cmd"} or "command" not in input else "command")
    return {"command": body} if isinstance(body, str) and changed <= {"cmd", "command"} else None


def _patch(id: str, body: str, folder: str) -> ToolCall:
    def absolute(path: str) -> str:
        return os.path.normpath(os.path.join(folder, path))  # Codex removes `..` without following links (0.177.3)

    paths, diffs = changes_in(body.replace("\r\n", "\n"))
    deletes = {section.action for section in parse_patch(body, strict=True)} == {"Delete File"}
    return _edit(id, list(map(absolute, paths)), [replace(diff, path=absolute(diff.path)) for diff in diffs], deletes)


def from_item(item: Frame, done: bool, known: ToolCall | None) -> ToolCall | None:
    """None if the item is no tool call. `known` is the snapshot before, which keeps what the hook showed."""
    id, kind = text(item, "id"), text(item, "type")
    status = _STATUSES.get(text(item, "status"), ToolStatus.COMPLETED) if done else ToolStatus.RUNNING
    output = None
    if kind == "commandExecution":
        command = text(item, "command")
        tool = known or ToolCall(id, ToolKind.EXECUTE, command, name="exec_command", command=command)
        code = get(item, "exitCode")
        ended = type(code) is int and code >= 0 and status != ToolStatus.DENIED  # -1 is Codex's own, for no status
        tool = replace(tool, exit_code=code if ended else None, diffs=())  # a patch in it was only text
        output = text(item, "aggregatedOutput") if ended else maybe_text(item, "aggregatedOutput")
    elif kind == "fileChange":
        tool = replace(_file_change(id, mappings(item, "changes")), input=known.input if known else {})
    elif kind == "mcpToolCall":
        name = f"{text(item, 'server')}/{text(item, 'tool')}"
        tool = ToolCall(id, ToolKind.MCP, name, name=name, input=mapping(item, "arguments"))
        parts = [text(block, "text") for block in mappings(item, "result", "content")]
        output = "\n".join(filter(None, parts)) if mapping(item, "result") else maybe_text(item, "error", "message")
    elif kind in _PLAIN_ITEMS:
        path = text(item, "path") or text(item, "savedPath")
        input = {key: item[key] for key in ("query", "action", "path", "arguments") if item.get(key)}
        title = text(item, "query") or path or text(item, "tool") or kind
        tool = ToolCall(id, _PLAIN_ITEMS[kind], title, name=kind, input=input, paths=(path,) if path else ())
    else:
        return None
    return replace(tool, status=status, output=output and output.rstrip("\r\n"))


def extensions(item: Frame) -> Frame:
    raw = item.get("aggregatedOutput") or item.get("result") or item.get("error")
    return {"raw_output": raw} if raw and item.get("type") in ("commandExecution", "mcpToolCall") else {}


def shell_text(wrapped: str) -> str | None:
    """The model's command, from the line in which Codex has given it to a shell."""
    with contextlib.suppress(ValueError, IndexError):
        return shlex.split(wrapped)[-1]
    return None


def with_command(tool: ToolCall, body: str) -> ToolCall:
    """`tool` running `body` in the same folder."""
    return replace(tool, title=body, command=(tool.command or "").removesuffix(tool.title) + body)


def is_item_of(tool: ToolCall, item: Frame) -> bool:
    """Whether an item with the id of this command or patch carries it out."""
    if item.get("type") == "commandExecution":
        return shell_text(text(item, "command")) == tool.title
    return item.get("type") == "fileChange" and tool.name == "apply_patch"


def _file_change(id: str, changes: list[Frame]) -> ToolCall:
    paths: list[str] = []
    diffs: list[FileDiff] = []
    for change in changes:
        path, diff, kind = text(change, "path"), text(change, "diff"), text(change, "kind", "type")
        moved_to = text(change, "kind", "move_path")
        paths += filter(None, [path, moved_to])
        if kind == "update":
            diffs += [FileDiff(path, None, "", deleted=True)] if moved_to else []
            diffs += hunks_in(paths[-1], diff.removesuffix(f"\n\nMoved to: {moved_to}").split("\n"))
        else:  # here `diff` is the file's whole text
            diffs.append(FileDiff(path, None, diff) if kind == "add" else FileDiff(path, diff, "", deleted=True))
    return _edit(id, paths, diffs, {text(change, "kind", "type") for change in changes} == {"delete"})


def _edit(id: str, paths: list[str], diffs: list[FileDiff], deletes: bool) -> ToolCall:
    kind = ToolKind.DELETE if deletes else ToolKind.EDIT
    title = f"{kind.capitalize()} {', '.join(paths)}"
    return ToolCall(id, kind, title, name="apply_patch", paths=tuple(paths), diffs=tuple(diffs))
