"""Runs one turn on the terminal."""

from collections.abc import Sequence
from pathlib import Path

import anyio

from teamster import Answer, Deny, QuestionRequest, Request, RequestOpened, Session, TurnResult, Withdraw
from teamster.cli.asking import ask_permission, ask_questions, can_ask
from teamster.cli.render import Renderer
from teamster.cli.terminal import literal

_CANCEL_SECONDS = 3
_NO_REPLY: Answer = Deny("There is nobody to answer this.")


async def play_turn(
    session: Session,
    prompt: str,
    renderer: Renderer,
    unattended: Answer,
    why: str,
    attachments: Sequence[Path] = (),
    literal_prompt: bool = False,
) -> TurnResult:
    """Show a turn of a session opened with `on_request="manual"`, and ask about its requests.

    With no terminal, a question is declined, and a permission gets `unattended`, with `why` shown.
    """

    async def decide(request: Request) -> Answer | None:
        if isinstance(request, QuestionRequest):
            if can_ask():
                return await ask_questions(renderer, request, lambda: request in session.requests)
            for question in request.questions:
                renderer.show_question(question)
            answer, note = _NO_REPLY, "No terminal to ask at, so the question is declined."
        else:
            if request.plan is None:
                renderer.show_request(request.tool)
            else:
                renderer.show_plan(request.plan)
            if can_ask():
                return await ask_permission(renderer.screen, request, lambda: request in session.requests)
            answer, note = unattended, why
        renderer.lines([literal(f"  {note}", "yellow")])
        return answer if answer.kind in request.options else Withdraw()

    async def handle(request: Request) -> None:
        if request in session.requests and (answer := await decide(request)):
            await session.answer(request.id, answer)

    try:
        async with session.stream(prompt, attachments, literal=literal_prompt) as turn:
            try:
                async for event in turn:
                    renderer.show(event)
                    if isinstance(event, RequestOpened):
                        await handle(event.request)
            except anyio.get_cancelled_exc_class():
                # Ctrl-C. The agent gets a moment to stop its tools and save the conversation.
                if not session.closed:
                    with anyio.move_on_after(_CANCEL_SECONDS, shield=True):
                        await session.cancel()
                for event in aiter(turn).take_ready():
                    renderer.show(event)
                raise
            return turn.result
    finally:
        renderer.finish()
