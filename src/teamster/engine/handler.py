"""Ask the application's `on_request`."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable

from teamster.model.requests import Answer, Request, RequestHandler
from teamster.process.pipes import in_thread


async def consult(handler: RequestHandler, request: Request) -> Answer:
    """A plain function runs in a thread, since it may well block on a person."""
    answer: Answer | Awaitable[Answer]
    answer = handler(request) if inspect.iscoroutinefunction(handler) else await in_thread(lambda: handler(request))
    if inspect.isawaitable(answer):
        answer = await answer
    if not isinstance(answer, Answer):
        raise TypeError(f"it returned {answer!r}, which is not an answer")
    return answer
