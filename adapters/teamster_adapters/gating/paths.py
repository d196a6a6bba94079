"""The files of a tool call, as the agent will open them."""

from dataclasses import replace
from pathlib import PurePath

from teamster.model.tools import ToolCall


def with_absolute_paths(tool: ToolCall, folder: PurePath) -> ToolCall:
    """`tool` with its relative paths joined to `folder`. A `~` stays, since the agent's home is not known here."""

    def absolute(path: str) -> str:
        return path if path.startswith("~") or (path.startswith("/") and not folder.drive) else str(folder / path)

    diffs = tuple(replace(diff, path=absolute(diff.path)) for diff in tool.diffs)
    return replace(tool, paths=tuple(dict.fromkeys(map(absolute, tool.paths))), diffs=diffs)
