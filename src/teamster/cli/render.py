"""Events for a person: the answer on stdout, and all else on stderr."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rich.text import Text

from teamster.cli import tools
from teamster.cli.terminal import Screen, literal, plain, write, write_json
from teamster.model import events
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.model.usage import Usage

_DIFF_LINES = 40
_OUTPUT_LINES = 6


@dataclass(slots=True)
class _Shown:
    diffs: set[FileDiff] = field(default_factory=set)
    ended: bool = False


class Renderer:
    """Shows any number of turns, and ignores the events that it does not know."""

    def __init__(self, cwd: Path, *, hidden_diagnostics: Collection[str] = (), show_usage: bool = True) -> None:
        self.screen = Screen(stderr=True)
        self._cwd = cwd
        self._hidden_diagnostics = hidden_diagnostics
        self._show_usage = show_usage
        self._shares_terminal = sys.stdout.isatty() and sys.stderr.isatty()
        self._shown: dict[str, _Shown] = {}
        self._block: tuple[str, str] | None = None
        """The message, thought or tool that was written last."""
        self._message: str | None = None
        self._answer_line_open = False
        self._cursor_in_line = False

    def show(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text, message_id, parent_tool_id=None):
                self._say(plain(text), message_id)
            case events.ReasoningDelta(text, message_id, parent_tool_id=None) if self.screen.is_terminal:
                self._think(plain(text), message_id)
            case events.MessageEnded(message_id, discarded, parent_tool_id=None):
                self._end_answer_line()
                if discarded and message_id == self._message:
                    self.note("The agent is trying again: disregard its last message.")
            case events.ToolUpdated(tool) if tool.status != ToolStatus.PENDING:
                self._tool(tool)
            case events.Diagnostic(code, message, events.DiagnosticLevel.WARNING):
                if code not in self._hidden_diagnostics:
                    self.note(f"warning: {message}", "yellow")
            case events.TurnEnded(usage=usage):
                self.finish()
                if self._show_usage and (spent := _spent(usage)):
                    self.note(spent)

    def show_request(self, tool: ToolCall) -> None:
        """All that the call would do, with nothing cut, since someone is about to decide on it."""
        self._enter("tool", tool.id)
        self._shown[tool.id] = _Shown(set(tool.diffs))
        self.lines(tools.heading(tool, self._cwd))
        for change in tool.diffs:
            self.lines(tools.diff(change, self._cwd))
        if not tool.diffs and not tool.command:
            self.lines(tools.arguments(tool))

    def note(self, text: str, style: str = "dim") -> None:
        self._enter("note", "")
        self.lines([literal(text, style)])

    def lines(self, lines: Iterable[Text]) -> None:
        """Add to whatever was written last on stderr."""
        self._break_line()
        for line in lines:
            self.screen.print(line)

    def finish(self) -> None:
        """The turn is over: leave no line open."""
        self._end_answer_line()
        self._break_line()
        self._shown.clear()

    def _say(self, text: str, message_id: str) -> None:
        if not text:
            return
        if self._message not in (None, message_id):
            self._end_answer_line()
            if not self._shares_terminal:  # there, `_enter` leaves the blank line
                write("\n")
        self._enter("message", message_id)
        self._message = message_id
        write(text)
        self._answer_line_open = not text.endswith("\n")
        self._cursor_in_line = self._answer_line_open and self._shares_terminal

    def _think(self, text: str, message_id: str) -> None:
        self._enter("thought", message_id)
        self.screen.print(text, style="dim italic", end="")
        self._cursor_in_line = not text.endswith("\n")

    def _tool(self, tool: ToolCall) -> None:
        known = tool.id in self._shown
        shown = self._shown.setdefault(tool.id, _Shown())
        if shown.ended:
            return
        # An agent may restate a change once it is made, as the whole file in place of the changed part.
        paths = {change.path for change in shown.diffs}
        changes = [change for change in tool.diffs if change.path not in paths]
        shown.diffs.update(changes)
        shown.ended = tool.status.final
        body = [line for change in changes for line in tools.shortened(tools.diff(change, self._cwd), _DIFF_LINES)]
        only_looked = tool.status == ToolStatus.COMPLETED and tool.kind in (ToolKind.READ, ToolKind.SEARCH)
        if shown.ended and not only_looked:
            if tool.status == ToolStatus.FAILED or (tool.command and tool.status == ToolStatus.COMPLETED):
                body += tools.shortened(tools.output(tool), _OUTPUT_LINES)
            body.append(tools.outcome(tool))
        if known and not body:
            return
        if self._enter("tool", tool.id):
            self.lines(tools.shortened(tools.heading(tool, self._cwd), _OUTPUT_LINES))
        self.lines(body)

    def _enter(self, kind: str, id: str) -> bool:
        """Start a block, unless it is the one being written."""
        before, self._block = self._block, (kind, id)
        if before == self._block:
            return False
        self._break_line()
        if before and self._shares_terminal and not before[0] == kind == "tool":
            self.screen.print()
        return True

    def _end_answer_line(self) -> None:
        if not self._answer_line_open:
            return
        self._answer_line_open = False
        if self._shares_terminal:
            self._break_line()
        else:
            write("\n")

    def _break_line(self) -> None:
        if self._cursor_in_line:
            self._cursor_in_line = False
            self.screen.print()


class JsonRenderer(Renderer):
    """One event per line on stdout. Questions and notes still go to stderr."""

    def show(self, event: events.Event) -> None:
        write_json(event.to_dict())


def _spent(usage: Usage) -> str:
    parts = []
    if usage.input_tokens is not None:
        cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
        parts.append(f"{usage.input_tokens + cached:,} tokens in")
    if usage.output_tokens is not None:
        parts.append(f"{usage.output_tokens:,} tokens out")
    if usage.cost_usd:
        parts.append(f"{'about ' if usage.cost_estimated else ''}${usage.cost_usd:.4f}")
    return " · ".join(parts)
