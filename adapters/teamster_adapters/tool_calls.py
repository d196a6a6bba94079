"""What several agents have in common when a tool's name, input and result are read."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from teamster.model.requests import Question
from teamster.model.tools import FileDiff, ToolCall, ToolKind
from teamster.wire.fields import is_too_deep, mappings, maybe_text, text
from teamster.wire.framing import Frame, encode, parse

_WINDOWS_PATH = r"(?:[A-Za-z]:)?[^:\n]*?(?=:|-\d+-|$)"  # up to a line's number, if there is one


def kinds_by_name(names: Mapping[ToolKind, Iterable[str]]) -> dict[str, ToolKind]:
    return {name: kind for kind, listed in names.items() for name in listed}


def as_mcp(tool: ToolCall, wire_name: str) -> ToolCall:
    """`tool` as an MCP call named `server/tool`, from `mcp__server__tool`."""
    return replace(tool, kind=ToolKind.MCP, name=wire_name.removeprefix("mcp__").replace("__", "/", 1))


def split_mcp_name(wire_name: str, servers: Iterable[str], prefix: Callable[[str], str]) -> str | None:
    """`server/tool`, if `wire_name` starts with a known server's `prefix`. Either half may hold the separator."""
    for server in sorted(servers, key=len, reverse=True):
        if wire_name.startswith(prefix(server)):
            return f"{server}/{wire_name.removeprefix(prefix(server))}"
    return None


def diff_of(path: str, input: Frame) -> FileDiff:
    """The change made by a write with `content`, or by an edit with `old_string` and `new_string`."""
    return FileDiff(path, maybe_text(input, "old_string"), text(input, "content") or text(input, "new_string"))


def in_folder(folder: str, command: str) -> str:
    """`command` after a `cd`, so that rules resolve its paths in `folder`. `&&` would not reach past a `&`."""
    return f"cd {shlex.quote(folder)}; {command}"


def run_in(tool: ToolCall, folder: str, cwd: Path) -> ToolCall:
    """`tool` with a `cd` before its command, unless `folder` is empty or is the session's `cwd`."""
    if tool.command and folder and cwd / folder != cwd:
        return replace(tool, command=in_folder(str(cwd / folder), tool.command))
    return tool


def relative_path(path: str | PurePath, cwd: PurePath) -> str:
    """A path as a search's output has it: from `cwd` if it is inside, and with forward slashes on Windows too."""
    whole = cwd / path
    return (whole.relative_to(cwd) if whole.is_relative_to(cwd) else whole).as_posix()


def relative_lines(listing: str, cwd: PurePath) -> str:
    """`listing` with the same done to each line that starts with `cwd` or `./`."""
    if not isinstance(cwd, PureWindowsPath):
        return re.sub(rf"(?m)^({re.escape(str(cwd))}|\.)/", "", listing)
    folder = r"[\\/]".join(map(re.escape, cwd.as_posix().rstrip("/").split("/")))
    return re.sub(rf"(?im)^(?:{folder}|\.)[\\/]({_WINDOWS_PATH})", lambda line: line[1].replace("\\", "/"), listing)


def with_slashes(listing: str, cwd: PurePath) -> str:
    """`listing`, of which each line starts with a path, with forward slashes in those paths."""
    if not isinstance(cwd, PureWindowsPath):
        return listing
    return re.sub(rf"(?m)^{_WINDOWS_PATH}", lambda path: path[0].replace("\\", "/"), listing)


def as_json(input: Mapping[str, Any]) -> Frame | None:
    """A rewritten input as the agent would read it, or None if the input cannot be sent as JSON."""
    try:
        plain = parse(encode(dict(input)))
    except TypeError:
        return None
    return None if is_too_deep(plain) else plain


def questions_from(
    entries: Iterable[Frame], multiple: str = "multiSelect", options: str = "options"
) -> tuple[Question, ...]:
    """The questions in a tool's input. `multiple` and `options` are the agent's keys for multi-select and choices."""
    return tuple(
        Question(
            text(each, "question"),
            {text(option, "label"): text(option, "description") for option in mappings(each, options)},
            each.get(multiple) is True,
            text(each, "header"),
        )
        for each in entries
    )


def text_of(holder: Any) -> str:
    """The `content` of a result or a message, which is a string or a list of blocks."""
    parts = (text(part, "text") for part in mappings(holder, "content") if part.get("type") == "text")
    return text(holder, "content") or "\n".join(parts)
