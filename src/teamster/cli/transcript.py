"""A whole conversation on one screen: prompts, answers as Markdown, and tools."""

from collections.abc import Iterable
from pathlib import Path

from rich.text import Text

from teamster import Role, StopReason
from teamster.cli import markdown, notices, past
from teamster.cli.render import Renderer
from teamster.cli.terminal import Screen, literal, plain
from teamster.model import events

_MARGIN = "  "
_MAX_WIDTH = 120
_PREVIEW_CHARS = 8000
_CHANGES = {
    events.HistoryChange.CLEAR: "A new conversation begins here.",
    events.HistoryChange.LOADED: "The history was replaced.",
    events.HistoryChange.ROLLBACK: "Rolled back.",
}


class TranscriptRenderer(Renderer):
    """Prints an answer a Markdown block at a time. `preview` gives the block that is still unfinished."""

    def __init__(self, cwd: Path, screen: Screen) -> None:
        super().__init__(cwd, show_usage=False)
        self.screen = screen
        self._shares_terminal = True
        self._unfinished = ""
        self._split_at = 0
        """The length at which `_unfinished` is next parsed. For a huge block, each frame would be too often."""
        self._source = ("message", "")
        self._printed = 0
        self._preview: tuple[object, list[Text]] = (None, [])

    def show(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted(prompt) if prompt and prompt.request_id:
                self.note(past.LATE_ANSWER)
            case events.TurnStarted(prompt) if prompt:
                self.show_prompt(prompt.text)
            case events.UserMessage(prompt) if prompt.id != event.turn_id:
                self.show_prompt(prompt.text)
            case events.TextDelta(text, id, parent_tool_id=None):
                self._add_text("message", id, text)
            case events.ReasoningDelta(text, id, parent_tool_id=None):
                self._add_text("thought", id, text)
            case events.MessageEnded(id, discarded, parent_tool_id=None):
                if discarded and id == self._source[1]:
                    self._unfinished = ""
                self._end_answer_line()
                super().show(event)
            case events.CommandOutput(text, parent_tool_id=None):
                self._start_block("command", str(event.sequence))
                self.lines(Text.assemble(_MARGIN, literal(line)) for line in plain(text).rstrip().split("\n"))
            case events.HistoryChanged(events.HistoryChange.HANDOFF, agent=agent, error=error):
                self.note(f"Handed over to {agent}{f': {error.message}' if error else '.'}", "magenta")
            case events.HistoryChanged(change) if change in _CHANGES:
                self.note(_CHANGES[change], "magenta")
            case events.TurnEnded(stop, error=error) if stop != StopReason.COMPLETED:
                self.finish()
                label = "Cancelled." if stop == StopReason.CANCELLED else f"The turn stopped: {stop}."
                self.note(f"✗ {error.message}" if error else label, "red" if error else "yellow")
            case _:
                super().show(event)

    def show_history(self, messages: Iterable[past.Entry]) -> None:
        for number, message in enumerate(messages):
            if isinstance(message, str):
                self.finish()
                self.note(message)
            elif message.role == Role.USER:
                self.finish()
                self.show_prompt(message.text)
            elif message.tool:
                self._tool(message.tool, nested=False)
            else:
                if message.role == Role.SUMMARY:
                    self.note("The conversation so far was compacted to this:", "magenta")
                self._add_text("message", f"history {number}", message.text)
        self.finish()

    def show_block(self, lines: Iterable[Text]) -> None:
        """Prints lines after a blank line, ahead of any unfinished block."""
        self._printed += 1
        super()._start_block("block", str(self._printed))
        self.lines(lines)

    def show_prompt(self, text: str) -> None:
        first, *rest = literal(plain(text).strip(), "bold").wrap(self.screen, self._width)
        self.show_block([Text.assemble(("> ", "bold magenta"), first), *_indented(rest)])

    def show_plan(self, plan: str) -> None:
        if self._start_block("plan", "") or plan != self._plan:
            self._plan = plan
            body = markdown.render(plan, self._width - 2)
            self.lines([notices.heading("Plan"), *(Text.assemble(("  │ ", "dim"), line) for line in body)])

    def note(self, text: str, style: str = "dim") -> None:
        self.show_block(_indented(literal(text, style).wrap(self.screen, self._width)))

    def preview(self, height: int) -> list[Text]:
        """Prints the finished blocks, and returns the last `height` lines of the unfinished one."""
        if self._preview[0] != (self._unfinished, self._width):
            if len(self._unfinished) >= self._split_at:
                settled, self._unfinished = markdown.split_settled(self._unfinished)
                self._split_at = len(self._unfinished) * 5 // 4 if len(self._unfinished) > _PREVIEW_CHARS else 0
                self._print(settled)
            # A huge block is drawn in full only once, when it has settled.
            tail = self._unfinished[-_PREVIEW_CHARS:]
            lines = self._draw(tail) if tail == self._unfinished else _indented(literal(tail).split("\n"))
            self._preview = ((self._unfinished, self._width), lines)
        return self._preview[1][-height:]

    @property
    def _width(self) -> int:
        return max(min(self.screen.width, _MAX_WIDTH) - 2 * len(_MARGIN), 10)

    def _add_text(self, kind: str, id: str, text: str) -> None:
        if self._source != (kind, id):
            self._end_answer_line()
            self._source = (kind, id)
        self._unfinished += plain(text)

    def _draw(self, text: str) -> list[Text]:
        lines = _indented(markdown.render(text, self._width))
        if self._source[0] == "thought":
            for line in lines:
                line.stylize("dim italic")
        return lines

    def _print(self, text: str) -> None:
        if text and (lines := self._draw(text)):
            self.show_block(lines)
            if self._source[0] == "message":
                self._written = self._source[1]

    def _end_answer_line(self) -> None:
        text, self._unfinished, self._split_at = self._unfinished, "", 0
        self._print(text)

    def _start_block(self, kind: str, id: str) -> bool:
        self._end_answer_line()  # what was said comes before the tool that follows it
        return super()._start_block(kind, id)


def _indented(lines: Iterable[Text]) -> list[Text]:
    return [Text.assemble(_MARGIN, line) if line else Text() for line in lines]
