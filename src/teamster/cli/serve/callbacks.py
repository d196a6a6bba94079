"""Calls from the server to its client, and their answers."""

import contextvars
import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio

from teamster.cli.serve.messages import CallbackWithdrawn, notification
from teamster.cli.serve.stdio import Output
from teamster.engine.reentry import THREAD_GRACE_SECONDS
from teamster.engine.waiting import Outcome
from teamster.wire import fields, jsonrpc
from teamster.wire.framing import Frame, encode

_ID_PREFIX = "callback-"
_GONE = "the client has gone"
GRACE_SECONDS = 2 * THREAD_GRACE_SECONDS
"""Like a thread, the client gives no sign of what a callback waits for. It also has a pipe to cross."""


class ClientError(Exception):
    """The client answered with an error, or did not give a usable answer."""


def drop_client_traceback(record: logging.LogRecord) -> bool:
    """A logging filter. The traceback of a `ClientError` shows only teamster's code, where the fault is not."""
    if record.exc_info and isinstance(record.exc_info[1], ClientError):
        record.exc_info = None
    return True


@dataclass(frozen=True, slots=True)
class _Waiting:
    session_id: str
    answer: Outcome[Any] = field(default_factory=Outcome)
    context: contextvars.Context = field(default_factory=contextvars.copy_context)


class Callbacks:
    def __init__(self, output: Output) -> None:
        self.closed = False
        self._output = output
        self._numbers = itertools.count(1)
        self._waiting: dict[str, _Waiting] = {}

    async def call(self, method: str, params: Frame) -> Any:
        """The `result` of the client's answer. Raises `ClientError`. Cancelling this withdraws the call."""
        if self.closed:
            raise ClientError(_GONE)
        id = f"{_ID_PREFIX}{next(self._numbers)}"
        self._output.put(encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
        waiting = self._waiting[id] = _Waiting(params["session_id"])
        try:
            return await waiting.answer.get()
        finally:
            waiting.answer.fail(ClientError("withdrawn"))  # wakes `stay_unanswered`
            if self._waiting.pop(id, None):
                self._output.put(notification(CallbackWithdrawn(id)))

    def notify(self, method: str, params: Frame) -> None:
        self._output.put(encode(jsonrpc.notification(method, params)))

    def take_answer(self, message: Frame, problem: str | None = None) -> bool:
        """False if `message` is no answer to a callback. A late answer is dropped, since it may cross a withdrawal."""
        id = message.get("id")
        if "method" in message or not isinstance(id, str) or not id.startswith(_ID_PREFIX):
            return False
        if waiting := self._waiting.pop(id, None):
            if problem := problem or _problem_in(message):
                waiting.answer.fail(ClientError(problem))
            else:
                waiting.answer.succeed(message["result"])
        return True

    def close(self) -> None:
        """No answer can come any more."""
        self.closed = True
        for waiting in self._waiting.values():
            waiting.answer.fail(ClientError(_GONE))

    async def stay_unanswered(self, of_session: Callable[[str], bool]) -> bool:
        """Whether a callback that is open now outlasts the grace, and so is taken to be waiting for the caller."""
        answers = [each.answer for each in self._waiting.values() if of_session(each.session_id)]
        with anyio.move_on_after(GRACE_SECONDS) as grace:
            for answer in answers:
                await answer.wait()
        return grace.cancelled_caught

    def context_for(self, session_id: str | None, max_awake: int | None) -> contextvars.Context:
        """The context variables for a call that arrives now.

        If sessions that wait for the client hold every place under `max_awake`, a call about another session may be
        what they wait for. It then runs as if made inside a callback, which lets it go beyond the limit.
        """
        contexts = {each.session_id: each.context for each in self._waiting.values()}
        if max_awake and len(contexts) >= max_awake and session_id not in contexts:
            return contexts.popitem()[1]
        return contextvars.copy_context()


def _problem_in(answer: Frame) -> str | None:
    if (error := answer.get("error")) is not None:
        return fields.text(error, "message") or fields.text(error) or "the client answered with an error"
    if answer.get("jsonrpc") != "2.0" or "result" not in answer:
        return 'an answer has "jsonrpc": "2.0", and a "result" or an "error"'
    return None
