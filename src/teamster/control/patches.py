"""The deletes and moves inside a patch, which several agents' edit tools take in much the same form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from teamster.model.tools import ToolCall, ToolKind

_HEADER = re.compile(r"\*\*\*\s*(Add|Update|Delete|Move)\s+(File|to):([^\n]*)")


def deletes_and_moves(call: ToolCall) -> Iterator[tuple[ToolKind, str]]:
    """Only of files that the call says it changes, so that a file's text that quotes a patch counts for nothing."""
    changed = {*call.paths, *(diff.path for diff in call.diffs)}
    for text in (call.command, *call.input.values()) if changed else ():
        before = ""
        for verb, form, name in _HEADER.findall(text) if isinstance(text, str) else ():
            if verb in ("Delete", "Move"):
                named = [before, name] if form == "to" else name.split("->") if verb == "Move" else [name]
                ends = {os.path.basename(each.strip()) for each in named}
                yield from ((ToolKind(verb.lower()), path) for path in changed if os.path.basename(path) in ends)
            before = name
