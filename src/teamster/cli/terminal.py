"""Output that is safe to show. Whatever came from an agent goes through `plain` or `literal`."""

import json
import sys
from typing import Any

from rich.console import Console
from rich.text import Text

# Each control character is replaced alone, which also disables a sequence that is split between two deltas.
_CONTROLS: dict[int, str] = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"},
    0x7F: "\N{SYMBOL FOR DELETE}",
    **dict.fromkeys(range(0x80, 0xA0), "\N{REPLACEMENT CHARACTER}"),
}
_REORDERING = {code: f"<U+{code:04X}>" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))}
_PROSE = {**_CONTROLS, ord("\r"): ""}
_EXACT = {**_CONTROLS, **_REORDERING}


def plain(text: str) -> str:
    """Prose, with its control characters made visible."""
    return text.translate(_PROSE)


def literal(text: str, style: str = "") -> Text:
    """Text for a command, path or diff, with every character escaped that could hide or reorder the rest."""
    return Text(text.translate(_EXACT), style)


def one_line(text: str, style: str = "") -> Text:
    """Like `literal`, on one line, so that a title or label cannot pose as further lines."""
    return literal(" ".join(text.split()), style)


class Screen(Console):
    """A console that does not interpret markup, and leaves long lines unwrapped for copying."""

    def __init__(self, *, stderr: bool = False, **settings: Any) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, **settings)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit from here, with the agent still running


def warn(text: str) -> None:
    Screen(stderr=True).print(literal(f"warning: {text}", "yellow"))


def write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def write_json(data: object, indent: int | None = None) -> None:
    """Writes JSON as ASCII, which holds no control character and is valid in any encoding."""
    write(json.dumps(data, indent=indent) + "\n")
