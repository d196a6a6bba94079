"""The deletes and moves inside a patch."""

import os
from collections.abc import Iterator

from teamster.model.patches import parse_patch
from teamster.model.tools import ToolCall, ToolKind


def deletes_and_moves(call: ToolCall) -> Iterator[tuple[ToolKind, str]]:
    """Only files that the call says it changes count, so a patch that is quoted in a file's text has no effect."""
    changed = {*call.paths, *(diff.path for diff in call.diffs)}
    for text in (call.command, *call.input.values()) if changed else ():
        previous = ""
        for action, path, _ in parse_patch(text) if isinstance(text, str) else ():
            named = {"Delete File": [path], "Move to": [previous, path], "Move File": path.split("->")}.get(action, [])
            names = {os.path.basename(each.strip()) for each in named}
            kind = ToolKind.DELETE if action == "Delete File" else ToolKind.MOVE
            yield from ((kind, file) for file in changed if os.path.basename(file) in names)
            previous = path
