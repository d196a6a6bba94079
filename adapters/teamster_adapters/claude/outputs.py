"""What a tool gave, without the words that Claude Code puts round it for the model.

The frame's `tool_use_result` has the plain facts, but 2.1.358 leaves it out of most of a subagent's results.
"""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from teamster.model.patterns import lazy_pattern
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.fields import get, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_path, text_of, with_slashes

_SHELLS = ("Bash", "PowerShell")
_FAILED_COMMAND = lazy_pattern(r"Exit code (\d{1,10})(?:\n|\Z)")
_TASK_EXIT_CODE = lazy_pattern(r"(?:with exit code (\d{1,10})|\(exit code (\d{1,10})[^()\"]*\))\Z")
_CWD_RESET = lazy_pattern(r"\nShell cwd was reset to .*\Z")
_EXCUSED = lazy_pattern(r"\b([ef]?grep|rg|diff|test|find)\b|\[ ")
"""Commands whose status 1 counts as a success, and is only put into words."""
_PREVIEW = lazy_pattern(
    r"<persisted-output>\n.*?\nPreview \(.*?\):\n(.*?)(?:\n\.\.\.)?\n</persisted-output>", re.DOTALL
)
_SEARCH_NOTES = lazy_pattern(
    r"\A(No (matches|files) found|Found \d+ files?.*)$"
    r"|\n+(\[Showing results with pagination.*|Found \d+ total occurrences? .*|\(Results are truncated.*)\Z",
    re.MULTILINE,
)
_TOOL_ERROR = lazy_pattern(r"<tool_use_error>(.*)</tool_use_error>", re.DOTALL)
_NUMBERED = lazy_pattern(r"^ *\d+\t(.*)", re.MULTILINE)
_MATCH_IN_ONE_FILE = lazy_pattern(r"^(?=\d+([:-]))", re.MULTILINE)


def of_failure(tool: ToolCall, raw: str, ran: bool) -> tuple[str, int | None]:
    """The output and the exit code of a call whose result is an error."""
    if ran and tool.name in _SHELLS and (found := _FAILED_COMMAND.match(raw)):
        return raw[found.end() :], int(found[1])
    wrapped = _TOOL_ERROR.fullmatch(raw)
    return wrapped[1] if wrapped else raw, None


def of_success(tool: ToolCall, block: Frame, details: Any, cwd: Path) -> tuple[str | None, int | None]:
    """The output and the exit code. `block` is the `tool_result`, and `details` its frame's `tool_use_result`."""
    raw = text_of(block)
    if tool.name in _SHELLS:
        return _printed(raw, details), _exit_code(tool, details)
    if tool.name == "Read":
        return _read(raw, details), None
    if tool.kind == ToolKind.SEARCH:
        return _found(tool, maybe_text(details, "content") or raw, cwd), None
    if tool.kind == ToolKind.SUBAGENT:
        return text_of(details) or raw, None
    parts = details if isinstance(details, list) else mappings(block, "content")
    if tool.kind == ToolKind.MCP and parts:
        kept = [part for before, part in pairwise([None, *parts]) if not _is_caption(before, part)]
        return text_of({"content": kept}), None
    return raw, None


def exit_code_of_task(summary: str) -> int | None:
    found = _TASK_EXIT_CODE.search(summary)
    return int(found[1] or found[2]) if found else None


def _is_caption(before: Any, part: Any) -> bool:
    """Claude Code says after each image where it has saved a copy."""
    return text(before, "type") == "image" and text(part, "text").startswith("[Image: ")


def _printed(raw: str, details: Any) -> str:
    if (stdout := maybe_text(details, "stdout")) is None:
        preview = _PREVIEW.fullmatch(raw)
        return preview[1] if preview else _CWD_RESET.sub("", raw)
    return "\n".join(filter(None, (stdout, _CWD_RESET.sub("", text(details, "stderr")))))


def _exit_code(tool: ToolCall, details: Any) -> int | None:
    if get(details, "interrupted") or (details is None and _EXCUSED.search(tool.command or "")):
        return None
    if text(details, "returnCodeInterpretation"):
        return 1 if tool.name == "Bash" else None
    return 0


def _read(raw: str, details: Any) -> str | None:
    if text(details, "type") == "file_unchanged":  # the model is told to look at its earlier read
        return None
    if (content := maybe_text(details, "file", "content")) is not None:
        return content
    if raw.startswith("<system-reminder>Warning: the file exists but "):  # is empty, or shorter than the offset
        return ""
    return "\n".join(_NUMBERED.findall(raw)) if _NUMBERED.match(raw) else raw


def _found(tool: ToolCall, raw: str, cwd: Path) -> str:
    content = _SEARCH_NOTES.sub("", raw).lstrip("\n")
    if tool.input.get("output_mode") != "content":
        return with_slashes(content, cwd) if tool.name in ("Grep", "Glob") else content
    if tool.input.get("-n") is False:
        return content
    place = Path(os.path.normpath(tool.paths[0])) if tool.paths else cwd
    name, named = relative_path(place, cwd), with_slashes(content, cwd)
    if cwd.is_relative_to(place) or named.startswith(f"{name}/"):
        return named
    return _MATCH_IN_ONE_FILE.sub(lambda line: name + line[1], content)  # a search of one file does not name it
