"""Ask the person at the terminal about a permission."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import anyio
from rich.text import Text

from teamster.cli.terminal import Screen
from teamster.model.requests import Allow, Answer, Deny, Request, Withdraw

_POLL_SECONDS = 0.03
_CHOICES: dict[str, Answer] = {"yes": Allow(), "always": Allow(always=True), "no": Deny("The user did not allow this.")}

if sys.platform == "win32":
    import msvcrt

    def _has_typed() -> bool:
        return msvcrt.kbhit()

    def _forget_typing() -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

else:
    import select
    import termios

    def _has_typed() -> bool:
        return bool(select.select([sys.stdin], [], [], 0)[0])

    def _forget_typing() -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def can_ask() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


async def ask(screen: Screen, request: Request, is_open: Callable[[], bool]) -> Answer | None:
    """The person's answer, or None if the request closed first. Enter alone, or the end of input, denies."""
    choices = {word: answer for word, answer in _CHOICES.items() if answer.kind in request.options}
    question = Text.assemble(
        ("  Allow? ", "bold yellow"), " / ".join(f"[{word[0]}]{word[1:]}" for word in choices), ": "
    )
    _forget_typing()  # a key pressed before the question was on screen is no answer to it
    while True:
        screen.print(question, end="")
        line = ""
        try:
            # Polled, because a thread that is blocked on the terminal could not be cancelled.
            while not _has_typed():
                if not is_open():
                    return None
                await anyio.sleep(_POLL_SECONDS)
            line = os.read(0, 4096).decode(errors="replace")
        finally:
            if not line.endswith("\n"):
                screen.print()
        typed = line.strip().lower()
        if not typed:
            return choices.get("no", Withdraw())
        for word, answer in choices.items():
            if typed in (word, word[0]):
                return answer
