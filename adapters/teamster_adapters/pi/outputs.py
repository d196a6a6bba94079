"""What a tool gave, without the words that pi puts round it for the model."""

import os
import re
from pathlib import Path

from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.fields import count, mapping, maybe_text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_path, text_of

_NOTHING = {"grep": "No matches found", "find": "No files found matching pattern", "ls": "(empty directory)"}
_STOPPED = re.compile(r"(\A|\n\n)Command (aborted|timed out after .*|terminated without an exit code)\Z")
_LAST_NOTE = re.compile(r"\n\n\[[^\n]*\]\Z")
_MORE_LINES = re.compile(r"\n\n\[\d+ more lines in file\. Use offset=\d+ to continue\.\]\Z")
_GREP_LINE = re.compile(r"^(.+?)(:\d+:|-\d+-) ", re.MULTILINE)


def unwrapped(tool: ToolCall, result: Frame, failed: bool, cwd: Path) -> tuple[str, int | None]:
    """The call's output and exit code."""
    output = text_of(result)
    if tool.kind == ToolKind.EXECUTE:
        if (printed := maybe_text(result, "structuredContent", "output")) is None:
            printed = _STOPPED.sub("", output) if failed else output
        return printed, count(result, "structuredContent", "exit_code")
    if failed or tool.kind not in (ToolKind.READ, ToolKind.SEARCH):
        return output, None
    if tool.kind == ToolKind.SEARCH or mapping(result, "details", "truncation"):
        output = _LAST_NOTE.sub("", output)
    elif "limit" in tool.input:
        output = _MORE_LINES.sub("", output)
    if output == _NOTHING.get(tool.name or ""):
        return "", None
    # pi gives paths from the place that was searched, and only the name of a single file.
    place = cwd / tool.paths[0] if tool.paths else cwd
    if tool.name == "grep":
        output = _GREP_LINE.sub(lambda line: _from(cwd, place, line[1], may_be_place=True) + line[2], output)
    elif tool.name == "find":
        output = "\n".join(_from(cwd, place, name, may_be_place=False) for name in output.split("\n"))
    return output, None


def _from(cwd: Path, place: Path, name: str, may_be_place: bool) -> str:
    path = os.path.normpath(place if may_be_place and name == place.name and place != cwd else place / name)
    return relative_path(path, cwd) + ("/" if name.endswith("/") else "")
