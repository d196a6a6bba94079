"""The requests that teamster answers without asking the application."""

from __future__ import annotations

import os
from collections.abc import Hashable
from pathlib import Path

from teamster.model.options import Options, Permissions, Purpose
from teamster.model.requests import Allow, Answer, AnswerKind, Deny, QuestionRequest, Request
from teamster.model.tools import ToolCall, ToolKind

_EDITS = (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)


class Gate:
    """The agent always runs in its asking mode, and the modes live here. That is why `allow_all` works as root."""

    def __init__(self, options: Options) -> None:
        self.mode = options.permissions
        self._cwd = options.cwd
        self._tools_are_off = options.purpose != Purpose.SESSION
        self._always: set[Hashable] = set()

    def decide(self, request: Request) -> Answer | None:
        """The answer, or None if someone must be asked."""
        if self._tools_are_off:
            return Deny("Tools are off for this request. Answer in text.")
        if isinstance(request, QuestionRequest) or request.plan is not None or AnswerKind.ALLOW not in request.options:
            return None
        tool = request.tool
        if self.mode == Permissions.ALLOW_ALL or _sameness(tool) in self._always:
            return Allow()
        if self.mode == Permissions.ACCEPT_EDITS and tool.kind in _EDITS and self._stays_in_project(tool):
            return Allow()
        return None

    def remember(self, request: Request) -> None:
        if request.tool:
            self._always.add(_sameness(request.tool))

    def _stays_in_project(self, tool: ToolCall) -> bool:
        paths = (*tool.paths, *(diff.path for diff in tool.diffs))
        if any(path.startswith("~") for path in paths):  # the agent may read it as a home folder
            return False
        try:
            places = [Path(os.path.realpath(self._cwd / path)).relative_to(self._cwd) for path in paths]
        except ValueError:
            return False
        # Git runs what its folder holds, so an edit there is as good as a command.
        return bool(places) and not any(part.lower() == ".git" for place in places for part in place.parts)


def _sameness(tool: ToolCall) -> Hashable:
    """What "always" covers: the same command, the same files, the same MCP tool, or else the very same call."""
    if tool.kind == ToolKind.EXECUTE and tool.command:
        return tool.kind, tool.command
    if tool.kind in (*_EDITS, ToolKind.READ) and tool.paths:
        return tool.kind, tool.paths
    if tool.kind == ToolKind.MCP and tool.name:
        return tool.kind, tool.name
    return tool.kind, tool.name, tool.title, repr(tool.input)
