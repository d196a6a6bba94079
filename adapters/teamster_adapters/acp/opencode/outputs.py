"""What opencode's tools gave, without the wrapping that it adds for the model (1.19.5)."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from teamster.model.tools import ToolCall, ToolStatus
from teamster.wire.fields import count, mapping, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster_adapters.tool_calls import relative_path

_NOTHING = "(no output)"
_STOPPED = re.compile(r"\n\n<shell_metadata>\n(?P<why>[^<]*)\n</shell_metadata>\Z")
_CUT = re.compile(r"\n\n\.\.\.\d+ \w+ truncated\.\.\.\n\nThe tool call succeeded but the output was truncated.*\n.*\Z")
_TASK = re.compile(r"<task id=[^\n]*\n(?:<summary>.*?</summary>\n)?<(task_\w+)>\n(.*)\n</\1>\n</task>", re.DOTALL)
_MATCH = re.compile(r"  Line (\d+): (.*)")


def finished(tool: ToolCall, state: Frame, cwd: PurePath, streamed: str | None) -> ToolCall:
    """`tool` with the result in `state`, which ACP gives as `rawOutput`. `streamed` is its output while it ran."""
    output, about = maybe_text(state, "output"), mapping(state, "metadata")
    if output is None:
        return tool
    if tool.name == "bash":
        return _command(tool, output, about, streamed)
    if about.get("truncated") and about.get("outputPath"):
        output = _CUT.sub("", output)
    if tool.name == "read" and (shown := mapping(about, "display")):
        output = text(shown, "text") or "\n".join(texts(shown, "entries"))
    elif tool.name == "grep" and "matches" in about:
        output = "\n".join(_matches(output, cwd))
    elif tool.name == "glob" and (found := count(about, "count")) is not None:
        output = "\n".join(relative_path(path, cwd) for path in output.split("\n")[:found])
    elif tool.name == "task" and (task := _TASK.fullmatch(output)):
        output = task[2]
    return replace(tool, output=output.rstrip("\r\n"))


def _command(tool: ToolCall, output: str, about: Frame, streamed: str | None) -> ToolCall:
    """opencode calls every command `completed`, also one that it has killed."""
    code, status = count(about, "exit"), tool.status
    if code is None and (stopped := _STOPPED.search(output)):
        output = output[: stopped.start()]
        status = ToolStatus.CANCELLED if "User aborted" in stopped["why"] else ToolStatus.FAILED
    if saved := text(about, "outputPath"):
        output = output.removeprefix(f"...output truncated...\n\nFull output saved to: {saved}\n\n")
    if output == _NOTHING != streamed:
        output = ""
    return replace(tool, status=status, exit_code=code, output=output.rstrip("\r\n"))


def _matches(output: str, cwd: PurePath) -> Iterator[str]:
    path = ""
    for line in output.split("\n"):
        if match := _MATCH.match(line):
            yield f"{path}:{match[1]}:{match[2]}".removesuffix("\r")
        elif line.endswith(":"):
            path = relative_path(line[:-1], cwd)
