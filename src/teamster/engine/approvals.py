"""Takes a request to the hooks and to `on_request`, and the answer back to whoever asked.

`state/requests.py` decides who is asked, and the `Gate` answers for the policy and the permission mode.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import anyio

from teamster.control.calling import CallbackFailed, call_back
from teamster.control.permissions import Gate
from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import DenyRequest, Feature
from teamster.engine.reentry import calling
from teamster.engine.state.requests import Pending
from teamster.engine.state.turn import new_id
from teamster.engine.state.work import Call
from teamster.engine.tasks import SessionTasks
from teamster.engine.waiting import Outcome
from teamster.model.checks import check_answer
from teamster.model.errors import InvalidRequest
from teamster.model.events import Diagnostic
from teamster.model.requests import Answer, Deny, Request, Withdraw
from teamster.model.tools import ToolCall
from teamster.wire.signals import Asked, Retracted

_log = logging.getLogger("teamster")
_HANDLER_FAILED = Deny("Permission was not granted: the application's handler failed.")
_REQUEST_HOOKS = ("pre_tool_use", "permission_request")
_ID_SEPARATOR = "_"  # a UUID has none


class Approvals:
    def __init__(
        self, dispatcher: Dispatcher, tasks: SessionTasks, agent: CurrentAgent, gate: Gate, features: Sequence[Feature]
    ) -> None:
        self.gate = gate
        self._dispatcher = dispatcher
        self._requests = dispatcher.rules.requests
        self._tasks = tasks
        self._agent = agent
        self._features = features
        self._hooks = [function for name in _REQUEST_HOOKS for function in agent.options.hooks.get(name, ())]
        self._requests.has_hooks = bool(self._hooks)
        self._scopes: dict[str, anyio.CancelScope] = {}
        """By request id, the scope in which the hooks or the handler run."""
        self._own: dict[str, Outcome[Answer]] = {}
        self._rewritten: dict[str, ToolCall] = {}
        self._public_ids: dict[str, str] = {}
        """The latest for each of the adapter's."""

    def public_id(self, adapters_id: str) -> str:
        """The id that the application sees: that of the pending request, or else one that has never been used.

        Agents number their requests from the start in each process. With a random prefix, an answer that was meant
        for an earlier process cannot match a new request.
        """
        if adapters_id in self._own:
            return adapters_id
        if not self._requests.any_pending:
            self._public_ids.clear()
        if not self._requests.is_pending(self._public_ids.get(adapters_id, "")):
            self._public_ids[adapters_id] = f"{new_id()}{_ID_SEPARATOR}{adapters_id}"
        return self._public_ids[adapters_id]

    async def ask(self, asked: Asked) -> tuple[Answer, ToolCall | None]:
        """Make a request of teamster's own. Returns the answer, and the call as the hooks left it."""
        request = asked.request
        answer = self._own[request.id] = Outcome()
        try:
            with self._dispatcher.update() as rules:
                if rules.closed:
                    return Withdraw(), request.tool
                rules.requests.ask(asked, rules.turn, own=True)
            return await answer.get(), self._rewritten.get(request.id, request.tool)
        finally:
            self._dispatcher.emit(Retracted(request.id))
            del self._own[request.id]
            self._rewritten.pop(request.id, None)

    def rewrite(self, request_id: str, tool: ToolCall, input: Mapping[str, Any]) -> ToolCall | None:
        """Have the call run with `input` if it is allowed. Returns the changed call, or None if the agent cannot."""
        if request_id not in self._own:
            return self._agent.adapter.rewrite(_adapters_id(request_id), input)
        self._rewritten[request_id] = replace(tool, input=dict(input))
        return self._rewritten[request_id]

    def send_answer(self, request_id: str, answer: Answer) -> None:
        if own := self._own.get(request_id):
            own.succeed(answer)
        else:
            self._agent.adapter.answer(_adapters_id(request_id), answer)

    def send_when_saved(self, request_id: str) -> None:
        def send() -> None:
            if self._dispatcher.publisher.failure is None:
                with self._dispatcher.update() as rules:
                    rules.requests.saved(request_id)

        self._dispatcher.publisher.after_events(send)

    def ask_hooks(self, request: Request) -> None:
        self._start(self._ask_hooks, request)

    def ask_handler(self, request: Request) -> None:
        self._start(self._ask_handler, request)

    def stop_asking(self, request_id: str) -> None:
        if scope := self._scopes.pop(request_id, None):
            scope.cancel()

    def calling(self, functions: Iterable[object], about: Pending | Call | None) -> AbstractContextManager[None]:
        """Put this around the application's `functions` for a request or a call, so that a deadlock is refused."""

        def blocks_turn(_: str) -> bool:
            rules, call = self._dispatcher.rules, about.call if isinstance(about, Pending) else about
            if about is None or about.turn is None or about.turn is not rules.turn:
                return False
            return not rules.work.in_background(call, about.parent)

        return calling(self._tasks, functions, blocks_turn)

    def _start(self, ask: Callable[[Request], Awaitable[None]], request: Request) -> None:
        async def ask_until_answered() -> None:
            with scope:
                await ask(request)

        scope = self._scopes[request.id] = anyio.CancelScope()
        self._tasks.spawn(ask_until_answered)

    async def _ask_hooks(self, request: Request) -> None:
        refusal = None
        if (pending := self._requests.with_hooks.get(request.id)) is None:
            return
        try:
            with self.calling(self._hooks, pending):
                for feature in self._features:
                    request = await feature.review_request(request, pending.routine)
        except DenyRequest as reason:
            refusal = Deny(str(reason))
        self._scopes.pop(request.id, None)
        with self._dispatcher.update() as rules:
            rules.requests.hooks_done(request, refusal, rules.turn)

    async def _ask_handler(self, request: Request) -> None:
        handler = self._agent.options.on_request
        assert callable(handler)
        try:
            with self.calling([handler], self._requests.open.get(request.id)):
                answer = check_answer(await call_back(handler, request))
            with self._dispatcher.update() as rules:
                rules.requests.answer(request.id, answer)
        except (CallbackFailed, InvalidRequest) as error:
            _log.warning("on_request failed, so the request is denied", exc_info=error.__cause__ or error)
            self._dispatcher.notify(Diagnostic("handler_failed", f"on_request failed: {error}"))
            with self._dispatcher.update() as rules:
                if request.id in rules.requests.open | rules.requests.parked:  # it may not offer `Deny`
                    rules.requests.close(request.id, _HANDLER_FAILED)


def _adapters_id(request_id: str) -> str:
    return request_id.split(_ID_SEPARATOR, 1)[-1]
