"""What a Grok tool gave, from the structured result that comes beside the text for the model."""

import re
from dataclasses import replace
from pathlib import PurePath

from teamster.model.tools import ToolCall, ToolStatus
from teamster.wire.fields import count, get, mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_lines, with_slashes

_SEARCH_RESULT = re.compile(
    r"<workspace_result [^\n]*>\n(?:Found|No matches)[^\n]*\n(.*)</workspace_result>", re.DOTALL
)
_SEARCH_ROW = re.compile(r"\d+([:-])")
_IMAGE_LINE = re.compile(
    r"^(data:image/[\w.+-]+;base64,[\w+/=]+|\[image content will be provided separately\])$\n?", re.MULTILINE
)
_RIPGREP_FAILED = 2


def with_result(tool: ToolCall, result: Frame, cwd: PurePath) -> ToolCall:
    """`tool`, which has ended, with the facts in its `rawOutput`."""
    output = tool.output
    match result.get("type"):
        case "Bash":
            tool = replace(tool, exit_code=exit_code(result))
            if result.get("timed_out") or result.get("signal"):
                tool = replace(tool, status=ToolStatus.FAILED)
        case "ReadFile" if (unnumbered := maybe_text(result, "FileContent", "raw_output")) is not None:
            output = unnumbered
        case "GrepSearch":
            printed = _decoded(result, "stdout")
            if found := _SEARCH_RESULT.search(printed):
                output = _with_paths(found[1], cwd)
            elif result.get("exit_code") == _RIPGREP_FAILED:
                tool, output = replace(tool, status=ToolStatus.FAILED), _decoded(result, "stderr") or printed
        case "ListDir":
            output = text(result, "Content", "content") or output
        case "MCP":
            output = next((each for each in mapping(result, "output").values() if isinstance(each, str)), output)
            output = output and _IMAGE_LINE.sub("", output)
    return replace(tool, output=output and output.rstrip("\r\n"))


def exit_code(ended: Frame) -> int | None:
    """Grok gives -1 for a shell that was killed, which has no status."""
    return count(ended, "exit_code")


def _decoded(result: Frame, stream: str) -> str:
    try:
        return bytes(iter(get(result, stream))).decode(errors="replace")
    except (TypeError, ValueError):
        return ""


def _with_paths(listing: str, cwd: PurePath) -> str:
    """Grok puts each file's name above its rows. This puts it before each row, as grep does."""
    lines: list[str] = []
    path = ""
    for line in listing.split("\n"):
        if row := _SEARCH_ROW.match(line):
            if lines[-1:] == [path]:
                lines.pop()
            lines.append(f"{path}{row[1]}{line}")
        elif line == "--":
            lines.append(line)
        elif line:
            lines.append(path := with_slashes(relative_lines(line, cwd), cwd))
    return "\n".join(lines)
