"""ACP's partial tool updates, merged into `ToolCall` snapshots."""

from dataclasses import replace

from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame

_KINDS = {kind.value: kind for kind in ToolKind}
_NOT_IN_ACP = (ToolKind.MCP, ToolKind.SUBAGENT)  # ACP has no such kinds, so a later update must not undo them
_STATUSES = {
    "pending": ToolStatus.PENDING,
    "in_progress": ToolStatus.RUNNING,
    "completed": ToolStatus.COMPLETED,
    "failed": ToolStatus.FAILED,
}


def merged(tool: ToolCall, update: Frame) -> ToolCall:
    """A field that the update leaves out keeps its value; `content` replaces, it does not append."""
    kind = tool.kind if tool.kind in _NOT_IN_ACP else _KINDS.get(text(update, "kind"), tool.kind)
    input = mapping(update, "rawInput") or tool.input
    content = mappings(update, "content")
    diffs = tuple(_diff(part) for part in content if part.get("type") == "diff") or tool.diffs
    words = [text(part, "content", "text") for part in content if text(part, "content", "type") == "text"]
    located = [text(place, "path") for place in mappings(update, "locations")] or tool.paths
    return replace(
        tool,
        kind=kind,
        title=text(update, "title") or tool.title,
        status=_STATUSES.get(text(update, "status"), tool.status),
        name=tool.name if tool.kind == ToolKind.MCP else maybe_text(update, "name") or tool.name,
        input=input,
        command=maybe_text(input, "command") if kind == ToolKind.EXECUTE else None,
        paths=tuple(dict.fromkeys(filter(None, [*located, *(diff.path for diff in diffs)]))),
        output="\n".join(words) if words else maybe_text(update, "rawOutput") or tool.output,
        diffs=diffs,
    )


def _diff(part: Frame) -> FileDiff:
    return FileDiff(text(part, "path"), maybe_text(part, "oldText"), text(part, "newText"))
