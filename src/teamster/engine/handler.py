"""Ask the application's `on_request`."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable

from teamster.model.checks import check_answer
from teamster.model.requests import Answer, Request, RequestHandler
from teamster.process.pipes import in_thread


async def consult(handler: RequestHandler, request: Request) -> Answer:
    """A plain function runs in a thread, since it may well block on a person."""
    answer: Answer | Awaitable[Answer]
    if inspect.iscoroutinefunction(handler):
        answer = handler(request)
    else:  # in a list, since trio refuses a coroutine as a thread's result
        [answer] = await in_thread(lambda: [handler(request)])
    if inspect.isawaitable(answer):
        answer = await answer
    return check_answer(answer)
