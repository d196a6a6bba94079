"""The terminal: an input with live lines around it. All else is printed above, into the ordinary scrollback."""

import contextlib
import io
from collections.abc import Iterable
from typing import Protocol

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, Window as Pane
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.renderer import CPR_Support
from rich.text import Text

from teamster.cli.terminal import Screen, one_line

_INPUT_LINES = 8
_MENU_LINES = 6
_FRAME_SECONDS = 0.03
_TICK_SECONDS = 0.25
_PLACEHOLDER = "Type a message, or / for commands"


class Owner(Protocol):
    """What the window needs from the chat."""

    @property
    def asking(self) -> object | None:
        """Identifies the question on screen, or None."""

    def above(self, height: int) -> list[Text]: ...

    def below(self, width: int) -> Text: ...

    def entered(self, text: str, answers: object | None) -> None:
        """Handles a line. `answers` is the question that was on screen when the person began typing."""

    def interrupted(self) -> bool:
        """Handles Ctrl-C. Returns False if there was nothing to cancel."""


class Window:
    def __init__(self, owner: Owner, completer: Completer) -> None:
        self._owner = owner
        self._unprinted = io.StringIO()
        self.screen = Screen(file=self._unprinted, force_terminal=True, color_system=Screen().color_system)
        """What is printed here appears above the input."""
        self._input = Buffer(completer=completer, complete_while_typing=True, on_text_changed=self._edited)
        self._drawn_question: object | None = None
        self._question_at_first_key: object | None = None
        self._was_empty = True
        self._exit_armed = False
        self._above = self._below = ANSI("")
        placeholder = ConditionalProcessor(
            AfterInput(_PLACEHOLDER, "ansibrightblack"),
            Condition(lambda: not self._input.text and not self._drawn_question),
        )
        editor = Pane(
            BufferControl(self._input, [placeholder]),
            height=Dimension(1, _INPUT_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: "  " if line or wraps else [("bold ansimagenta", "> ")],
        )
        above = Pane(FormattedTextControl(lambda: self._above), dont_extend_height=True)
        below = Pane(FormattedTextControl(lambda: self._below), dont_extend_height=True)
        self._app: Application[None] = Application(
            Layout(HSplit([above, editor, below]), editor),
            key_bindings=self._keys(),
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS,
            refresh_interval=_TICK_SECONDS,
            before_render=self._prepare,
        )
        # The cursor's row would be out of date as soon as something is printed, and nothing here needs it.
        self._app.renderer.cpr_support = CPR_Support.NOT_SUPPORTED
        self._resize()

    async def run(self) -> None:
        """Runs until the person leaves or `close` is called."""
        self.flush()
        with contextlib.suppress(EOFError):  # the terminal has gone
            await self._app.run_async()

    def close(self) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit()

    def refresh(self) -> None:
        self._app.invalidate()

    def flush(self) -> None:
        self._app.output.write_raw(self._unprinted.getvalue())
        self._app.output.flush()
        self._unprinted.seek(0)
        self._unprinted.truncate()

    def _resize(self) -> None:
        size = self._app.output.get_size()
        self.screen.size = (size.columns, size.rows)

    def _prepare(self, _: Application[None]) -> None:
        self._resize()
        width, asking = self.screen.width, self._owner.asking
        rule = Text("─" * width, "yellow" if asking else "dim")
        status = Text("  Press Ctrl-C again to leave.", "yellow") if self._exit_armed else self._owner.below(width)
        room = max(self.screen.height - _INPUT_LINES - _MENU_LINES, 5)
        self._above = self._formatted([*self._owner.above(room), rule])
        self._below = self._formatted([rule, *(self._menu() or [status])])
        self._drawn_question = asking
        # Not through `run_in_terminal`: it leaves raw mode, so keys would echo and Ctrl-C would end the program.
        if self._unprinted.tell():
            self._app.renderer.erase()
            self.flush()

    def _formatted(self, lines: Iterable[Text]) -> ANSI:
        with self.screen.capture() as capture:
            for line in lines:
                fitted = line.copy()
                fitted.expand_tabs()
                fitted.truncate(self.screen.width, overflow="ellipsis")
                self.screen.print(fitted)
        return ANSI(capture.get().removesuffix("\n"))

    def _menu(self) -> list[Text]:
        if (state := self._input.complete_state) is None:
            return []
        first = max((state.complete_index or 0) - _MENU_LINES + 1, 0)
        width = max((len(each.text) for each in state.completions), default=0)
        return [
            Text.assemble(
                " ",
                (f" {each.text:{width}} ", "reverse cyan" if each is state.current_completion else "cyan"),
                " ",
                one_line(each.display_meta_text, "dim"),
            )
            for each in state.completions[first : first + _MENU_LINES]
        ]

    def _edited(self, _: Buffer) -> None:
        # A line that was begun before a question appeared must not answer it.
        if self._was_empty:
            self._question_at_first_key = self._drawn_question
        self._was_empty, self._exit_armed = not self._input.text, False

    def _clear(self, remember: bool = False) -> None:
        self._input.reset(append_to_history=remember)
        self._was_empty = True

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def send(_: KeyPressEvent) -> None:
            text = self._input.text
            answers = self._question_at_first_key if text else self._drawn_question
            self._clear(remember=answers is None)
            # A paste may hold bytes that are not UTF-8.
            self._owner.entered(text.encode(errors="replace").decode().strip(), answers)

        @keys.add("escape", "enter")
        def break_line(_: KeyPressEvent) -> None:
            self._input.insert_text("\n")

        @keys.add("c-c")
        @keys.add("<sigint>")
        def interrupt(_: KeyPressEvent) -> None:
            if self._owner.interrupted():
                return
            if self._exit_armed:
                self.close()
            self._exit_armed = not self._input.text
            self._clear()

        @keys.add("c-d", filter=Condition(lambda: not self._input.text))
        def leave(_: KeyPressEvent) -> None:
            self.close()

        return keys
