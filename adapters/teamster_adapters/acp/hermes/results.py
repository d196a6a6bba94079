"""What a Hermes tool gave, from the JSON that the tool returns to Hermes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import count, mapping, mappings, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_path

_LINE_NUMBER = re.compile(r"^\d+\|", re.MULTILINE)
_GROUPED_ROW = re.compile(r"  (\d+): ?(.*)")
_TIMED_OUT = re.compile(r"\[?Command timed out after [^\n]*\Z")
_TIMEOUT_STATUS = 124


def with_result(tool: ToolCall, raw: str, cwd: PurePath) -> ToolCall:
    """`tool`, which has ended, with the facts in its result."""
    result = _parsed(raw)
    error = text(result, "error")
    output = error or raw
    if tool.name in ("terminal", "execute_code") and "output" in result:
        output, code = text(result, "output"), count(result, "exit_code")
        if "session_id" in result or (code == _TIMEOUT_STATUS and _TIMED_OUT.search(output or error)):
            code = None  # Hermes makes these up, for a command that goes on in the background or that it has stopped
        tool = replace(tool, exit_code=code)
        output = output or (error if code is None else "")
        error = error or ("failed" if result.get("exit_code") else "")
    elif error:
        pass
    elif tool.kind == ToolKind.MCP and "result" in result:
        output = result["result"] if isinstance(result["result"], str) else json.dumps(result["result"])
    elif tool.name == "process" and (printed := text(result, "output") or text(result, "output_preview")):
        output = printed
    elif tool.name == "read_file" and text(result, "status") == "unchanged":
        return replace(tool, output=None)  # the model is told to look at its earlier read
    elif tool.name == "read_file" and (content := maybe_text(result, "content")) is not None:
        output = _LINE_NUMBER.sub("", content)
    elif tool.name == "search_files" and "total_count" in result:
        output = "\n".join(f"{relative_path(path, cwd)}{rest}" for path, rest in _matches(result))
    elif tool.kind == ToolKind.SUBAGENT and (reports := mappings(result, "results")):
        output = "\n\n".join(text(each, "summary") or text(each, "error") for each in reports)
    elif tool.kind == ToolKind.EDIT and result:
        output = ""  # a receipt, and the diff says the rest
    status = ToolStatus.FAILED if error and tool.status == ToolStatus.COMPLETED else tool.status
    return replace(tool, status=status, output=output.rstrip("\r\n"))


def _parsed(raw: str) -> Frame:
    """Hermes may add a hint for the model after the JSON."""
    try:
        return mapping(json.JSONDecoder().raw_decode(raw)[0])
    except (ValueError, RecursionError):
        return {}


def _matches(result: Frame) -> Iterator[tuple[str, str]]:
    """Each path, with what follows it on its line. Five matches or more come as text, grouped by file."""
    for match in mappings(result, "matches"):
        yield text(match, "path"), f":{match.get('line')}:{text(match, 'content')}"
    path = ""
    for line in text(result, "matches_text").split("\n"):
        if row := _GROUPED_ROW.fullmatch(line):
            yield path, f":{row[1]}:{row[2]}"
        else:
            path = line
    yield from ((path, "") for path in texts(result, "files"))
    yield from ((path, f":{number}") for path, number in mapping(result, "counts").items())
