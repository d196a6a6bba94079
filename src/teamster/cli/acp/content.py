"""Text and tool calls in the protocol's form."""

import re
from pathlib import Path

from teamster import ToolCall, ToolKind, ToolStatus
from teamster.wire.framing import Frame

_KINDS = {ToolKind.MCP: "other", ToolKind.SUBAGENT: "think"}
_STATUSES = {
    ToolStatus.PENDING: "pending",
    ToolStatus.RUNNING: "in_progress",
    ToolStatus.BACKGROUND: "in_progress",
    ToolStatus.COMPLETED: "completed",
}
_NOT_RUN = {ToolStatus.DENIED: "Denied.", ToolStatus.CANCELLED: "Cancelled."}
"""The protocol has only `failed` for these."""


def fenced(text: str) -> str:
    """Editors show text as Markdown. In a fence it stays as it is."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return "\n".join([fence, text.removesuffix("\n"), fence])


def text_block(text: str) -> Frame:
    return {"type": "text", "text": text}


def tool_text(markdown: str) -> Frame:
    return {"type": "content", "content": text_block(markdown)}


def tool_id(call: ToolCall, turn_id: str | None) -> str:
    """An agent may use an id again in a later turn, and the editor would then overwrite the earlier call."""
    return f"{turn_id}/{call.id}" if turn_id else call.id


def tool_call(call: ToolCall, turn_id: str | None, cwd: Path, denial: str = "") -> Frame:
    """The call's whole state. `denial` is the reason for which it was denied."""
    status = _STATUSES.get(call.status, "failed")
    content: list[Frame] = [
        {"type": "diff", "path": str(cwd / diff.path), "oldText": diff.old_text, "newText": diff.new_text}
        for diff in (call.diffs if status != "failed" else ())
    ]
    if call.command and call.command != call.title and not call.status.final:
        content.append(tool_text(fenced(call.command)))  # the user must see all that they are asked to allow
    if output := denial or call.output or _NOT_RUN.get(call.status):
        content.append(tool_text(fenced(output)))
    frame = {
        "toolCallId": tool_id(call, turn_id),
        "title": call.title or call.name or call.kind,
        "kind": _KINDS.get(call.kind, call.kind),
        "status": status,
        "content": content,
        "locations": [{"path": str(cwd / path)} for path in call.paths],
        "rawInput": call.input | ({"command": call.command} if call.command else {}),
    }
    results = {"output": call.output, "exit_code": call.exit_code}
    optional = {"name": call.name, "rawOutput": {name: value for name, value in results.items() if value is not None}}
    return frame | {name: value for name, value in optional.items() if value}
