"""Ask the person at the terminal about a permission or a question."""

import os
import sys
from collections.abc import Callable

import anyio
from rich.text import Text

from teamster.cli.render import Renderer
from teamster.cli.terminal import Screen
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, Question, QuestionRequest, Reply, Withdraw

_POLL_SECONDS = 0.03
_CHOICES: dict[str, Answer] = {"yes": Allow(), "always": Allow(always=True), "no": Deny("The user did not allow this.")}

if sys.platform == "win32":
    import msvcrt

    def _has_typed() -> bool:
        return msvcrt.kbhit()

    def _discard_typing() -> None:
        while msvcrt.kbhit():
            msvcrt.getwch()

else:
    import select
    import termios

    def _has_typed() -> bool:
        return bool(select.select([sys.stdin], [], [], 0)[0])

    def _discard_typing() -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def can_ask() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


async def ask_permission(screen: Screen, request: PermissionRequest, is_open: Callable[[], bool]) -> Answer | None:
    """The person's answer, or None if the request closed first. Enter alone, or the end of input, denies."""
    question = "Allow?" if request.plan is None else "Carry out this plan?"
    prompt = Text.assemble(
        (f"  {question} ", "bold yellow"), " / ".join(f"[{word[0]}]{word[1:]}" for word in offered(request)), ": "
    )
    _discard_typing()  # keys pressed before the question appeared must not answer it
    while (typed := await _read_line(screen, prompt, is_open)) is not None:
        if answer := permission(request, typed):
            return answer
    return None


def offered(request: PermissionRequest) -> dict[str, Answer]:
    return {word: answer for word, answer in _CHOICES.items() if answer.kind in request.options}


def refusal(request: PermissionRequest) -> Answer:
    return offered(request).get("no", Withdraw())


def permission(request: PermissionRequest, typed: str) -> Answer | None:
    """The answer that `typed` names, or None if it names none. Empty input denies."""
    if not typed:
        return refusal(request)
    return next((answer for word, answer in offered(request).items() if typed.lower() in (word, word[0])), None)


async def ask_questions(renderer: Renderer, request: QuestionRequest, is_open: Callable[[], bool]) -> Answer | None:
    """The person's reply, or None if the request closed first. Enter alone, or the end of input, declines all."""
    answers = []
    for question in request.questions:
        _discard_typing()
        renderer.show_question(question)
        prompt = Text(f"  {how_to_answer(question)}: ", "bold yellow")
        typed = await _read_line(renderer.screen, prompt, is_open)
        if typed is None:
            return None
        if not typed:
            return declined(request)
        answers.append(chosen(question, typed))
    return Reply(*answers)


def how_to_answer(question: Question) -> str:
    if not question.choices:
        return "Your answer"
    return "Numbers with commas, or your own answer" if question.multiple else "A number, or your own answer"


def declined(request: QuestionRequest) -> Answer:
    return Deny("The user chose not to answer.") if Deny.kind in request.options else Withdraw()


def chosen(question: Question, typed: str) -> list[str]:
    """The labels that `typed` picks by number. Anything else is the person's own answer."""
    labels = {str(number): label for number, label in enumerate(question.choices, 1)}
    picks = typed.replace(",", " ").split() if question.multiple else [typed]
    if picks and all(pick in labels for pick in picks):
        return [labels[pick] for pick in dict.fromkeys(picks)]
    return [typed]


async def _read_line(screen: Screen, prompt: Text, is_open: Callable[[], bool]) -> str | None:
    screen.print(prompt, end="")
    line = ""
    try:
        # Polled, because a thread that is blocked on the terminal could not be cancelled.
        while not _has_typed():
            if not is_open():
                return None
            await anyio.sleep(_POLL_SECONDS)
        code_page = os.device_encoding(0) if os.name == "nt" else None  # a console's is seldom UTF-8
        line = os.read(0, 4096).decode(code_page or "utf-8", errors="replace")
    finally:
        if not line.endswith("\n"):
            screen.print()
    return line.strip()
