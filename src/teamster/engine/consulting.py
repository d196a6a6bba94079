"""Carries requests to the application's functions, and answers back to whoever asked."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from teamster.control.calling import CallbackFailed, call_back
from teamster.engine.asking import Pending
from teamster.engine.feature import Refused
from teamster.engine.reentry import calling
from teamster.engine.turn import Turn
from teamster.engine.waiting import Outcome
from teamster.engine.work import Call
from teamster.model.checks import check_answer
from teamster.model.errors import InvalidRequest
from teamster.model.events import Diagnostic
from teamster.model.requests import Answer, Deny, Request, Withdraw
from teamster.model.tools import ToolCall
from teamster.wire import signals

if TYPE_CHECKING:
    from teamster.engine.driver import Driver

_log = logging.getLogger("teamster")
_HANDLER_FAILED = Deny("Permission was not granted: the application's handler failed.")
_VETTING_HOOKS = ("pre_tool_use", "permission_request")
inside: ContextVar[object] = ContextVar("inside", default=None)
"""In a session's own tasks, and so in the application's functions that they call: that session's engine."""


class Consulting:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._scopes: dict[str, anyio.CancelScope] = {}
        self._own: dict[str, Outcome[Answer]] = {}
        self._rewritten: dict[str, ToolCall] = {}

    async def ask(self, asked: signals.Asked) -> tuple[Answer, ToolCall | None]:
        """Put a request of teamster's own. Returns the answer, and the call as the hooks left it."""
        request = asked.request
        answer = self._own[request.id] = Outcome()
        try:
            with self._driver.command() as rules:
                if rules.closed:
                    return Withdraw(), request.tool
                rules.asking.ask(asked, rules.turn, own=True)
            return await answer.get(), self._rewritten.get(request.id, request.tool)
        finally:
            self._driver.receive([signals.Retracted(request.id)])
            del self._own[request.id]
            self._rewritten.pop(request.id, None)

    def rewrite(self, request_id: str, tool: ToolCall, input: Mapping[str, Any]) -> ToolCall | None:
        if request_id not in self._own:
            return self._driver.adapter.rewrite(request_id, input)
        self._rewritten[request_id] = replace(tool, input=dict(input))
        return self._rewritten[request_id]

    def tell(self, request_id: str, answer: Answer) -> None:
        if own := self._own.get(request_id):
            own.succeed(answer)
        else:
            self._driver.adapter.answer(request_id, answer)

    def consult(self, request: Request) -> None:
        self._start(request, self._consult)

    def vet(self, request: Request) -> None:
        self._start(request, self._vet)

    def dismiss(self, request_id: str) -> None:
        if scope := self._scopes.pop(request_id, None):
            scope.cancel()

    def _start(self, request: Request, work: Callable[[Request], Awaitable[None]]) -> None:
        scope = self._scopes[request.id] = anyio.CancelScope()
        self._driver.spawn(partial(_within, scope, partial(work, request)))

    def _calling(self, functions: Iterable[object], pending: Pending | None) -> AbstractContextManager[None]:
        return calling(
            self._driver,
            functions,
            lambda _: bool(pending and self.holds_up_turn(pending.turn, pending.call, pending.parent)),
        )

    def holds_up_turn(self, turn: Turn | None, call: Call | None, parent: str | None) -> bool:
        """Whether the running turn waits for a call or request of `turn`. Work in the background holds up nothing."""
        rules = self._driver.rules
        return turn is not None and turn is rules.turn and not rules.work.in_background(call, parent)

    async def _consult(self, request: Request) -> None:
        driver = self._driver
        handler = driver.options.on_request
        assert callable(handler)
        try:
            with self._calling([handler], driver.rules.requests.get(request.id)):
                answer = check_answer(await call_back(handler, request))
            with driver.command() as rules:
                rules.answer(request.id, answer)
        except (CallbackFailed, InvalidRequest) as error:
            _log.warning("on_request failed, so the request is denied", exc_info=error.__cause__ or error)
            driver.notify(Diagnostic("handler_failed", f"on_request failed: {error}"))
            with driver.command() as rules:
                if request.id in rules.requests:  # whichever answers it offers
                    rules.asking.close(request.id, _HANDLER_FAILED)

    async def _vet(self, request: Request) -> None:
        driver, refusal = self._driver, None
        if (pending := driver.rules.asking.vetting.get(request.id)) is None:
            return
        hooks = [each for name in _VETTING_HOOKS for each in driver.options.hooks.get(name, ())]
        try:
            with self._calling(hooks, pending):
                for feature in driver.features:
                    request = await feature.vet(request, pending.routine)
        except Refused as reason:
            refusal = Deny(str(reason))
        self._scopes.pop(request.id, None)
        with driver.command() as rules:
            rules.asking.vetted(request, refusal, rules.turn)


async def _within(scope: anyio.CancelScope, work: Callable[[], Awaitable[None]]) -> None:
    with scope:
        await work()
