"""What a Copilot tool gave, without Copilot's notes to the model."""

import re
from dataclasses import replace
from pathlib import PurePath

from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import count, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_lines

_SHELL_NOTE = re.compile(r"<(shellId: \S+ completed|command (with shellId:|started in)) [^\n]*>\Z")
_IN_BACKGROUND = re.compile(r"<command (?:started in background )?with shellId: ([^\s>]+)[^\n]*>\Z")
_READ_NOTE = re.compile(r"\n\[Output truncated\. Use [^\n]*\]\Z")
_NOT_READ = re.compile(r"File too large to read at once \([^)]*\)\. [^\n]*")
_NOTHING_FOUND = ("No matches found.", "No files matched the pattern.")


def with_result(tool: ToolCall, result: Frame, cwd: PurePath) -> ToolCall:
    """`tool`, which has ended, with the facts in its `rawOutput`."""
    output = maybe_text(result, "content")
    if output is None:
        output = maybe_text(result, "message") or tool.output
    if output is None:
        return tool
    if tool.kind == ToolKind.MCP:
        if tool.status == ToolStatus.FAILED:
            output = output.removeprefix(f"MCP server '{(tool.name or '').partition('/')[0]}': ")
        elif blocks := mappings(result, "contents"):
            output = "\n".join(text(block, "text") for block in blocks if block.get("type") == "text")
    elif tool.status == ToolStatus.COMPLETED:
        ended = shell_exit(result)
        if ended or tool.kind == ToolKind.EXECUTE:
            # Long output is saved to a file, and the model is told of that file.
            output = text(ended, "outputPreview") if "outputFilePath" in ended else _SHELL_NOTE.sub("", output)
            tool = replace(tool, exit_code=count(ended, "exitCode") if tool.kind == ToolKind.EXECUTE else None)
        elif tool.kind == ToolKind.READ and _NOT_READ.fullmatch(output):
            tool = replace(tool, status=ToolStatus.FAILED)
        elif tool.kind == ToolKind.READ:
            # An empty file has no content, so 1.0.102 sends its empty diff instead.
            output = "" if output == result.get("detailedContent") and "\ndiff --git " in output else output
            output = _READ_NOTE.sub("", output)
        elif tool.kind == ToolKind.SEARCH:
            output = "" if output in _NOTHING_FOUND else relative_lines(output, cwd)
    return replace(tool, output=output.rstrip("\r\n"))


def shell_exit(result: Frame) -> Frame:
    """The report of a shell's end, or an empty frame."""
    return next((block for block in mappings(result, "contents") if block.get("type") == "shell_exit"), {})


def running_shell(result: Frame) -> str | None:
    """The id of the shell in which a command goes on after its call has returned."""
    found = None if shell_exit(result) else _IN_BACKGROUND.search(text(result, "content"))
    return found[1] if found else None
