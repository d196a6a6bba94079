"""Play one turn on the terminal."""

from __future__ import annotations

import anyio

from teamster.cli.asking import ask, can_ask
from teamster.cli.render import Renderer
from teamster.cli.terminal import literal
from teamster.engine.session import Session
from teamster.model.events import RequestOpened
from teamster.model.requests import Answer, Request, Withdraw
from teamster.model.turns import TurnResult

_CANCEL_SECONDS = 3


async def play_turn(session: Session, prompt: str, renderer: Renderer, unasked: Answer, why: str) -> TurnResult:
    """Show a turn of a session opened with `on_request="manual"`, and ask about its requests.

    With no terminal, each request gets `unasked`, and `why` is shown.
    """

    async def settle(request: Request) -> None:
        if request not in session.requests:
            return
        renderer.show_request(request.tool)
        answer: Answer | None
        if can_ask():
            answer = await ask(renderer.screen, request, lambda: request in session.requests)
        else:
            renderer.lines([literal(f"  {why}", "yellow")])
            answer = unasked if unasked.kind in request.options else Withdraw()
        if answer and request in session.requests:
            await session.answer(request.id, answer)

    try:
        async with session.stream(prompt) as turn:
            try:
                async for event in turn:
                    renderer.show(event)
                    if isinstance(event, RequestOpened):
                        await settle(event.request)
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
