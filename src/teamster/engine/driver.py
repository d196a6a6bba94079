"""Joins the turn rules to an adapter and to the application: carries out effects and hands over events."""

from __future__ import annotations

import contextlib
import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import anyio
import anyio.lowlevel

from teamster.control.permissions import Gate
from teamster.engine import outbox
from teamster.engine.buffer import Events, Hub
from teamster.engine.clock import watch_turn
from teamster.engine.handler import consult
from teamster.engine.link import ProcessLink
from teamster.engine.rules import Asking, TurnRules
from teamster.engine.turn import Turn
from teamster.engine.waiting import Outcome, Wakeup
from teamster.model.agents import Agent, SessionInfo
from teamster.model.errors import AuthRequired, RateLimited, SessionClosed, TeamsterError, TurnFailed
from teamster.model.events import Diagnostic, SessionUpdated
from teamster.model.options import Options
from teamster.model.requests import Deny, Request
from teamster.model.turns import Delivery, ErrorKind, Prompt, StopReason, TurnError, TurnResult
from teamster.wire import signals
from teamster.wire.adapter import Adapter

_log = logging.getLogger("teamster")
consulted_by: ContextVar[Driver | None] = ContextVar("consulted_by", default=None)
"""Inside `on_request`, the session that is asking."""


def new_id() -> str:
    return str(uuid4())


@dataclass(slots=True)
class Awaited:
    """A turn that `run` or `stream` is waiting for."""

    outcome: Outcome[TurnResult]
    events: Events | None


class Driver(ABC):
    """Everything here is synchronous and runs on the event loop, so commands and signals never interleave."""

    adapter: Adapter
    link: ProcessLink

    def __init__(self, agent: Agent, options: Options) -> None:
        self.options = options
        self.info = SessionInfo(agent, options.cwd)
        self.hub = Hub()
        self.gate = Gate(options)
        handler = options.on_request
        asking: Asking = "handler" if callable(handler) else "manual" if handler else "if_attended"
        self.rules = TurnRules(outbox.Outbox(new_id()), self.gate, asking, new_id)
        self.changed = Wakeup()
        """A turn began, was told to stop or ended, or a request opened or closed."""
        self.last_heard = 0.0
        self.has_history = options.resume is not None
        self.ending: TeamsterError | None = None
        """Why the session is closing, or closed."""
        self._events: Events | None = None
        self._awaited: dict[str, Awaited] = {}
        self._consulting: dict[str, anyio.CancelScope] = {}
        self._flushing = False

    @abstractmethod
    def spawn(self, work: Callable[[], Awaitable[None]]) -> None: ...

    @abstractmethod
    async def restart(self) -> None: ...

    def check_open(self) -> None:
        if self.ending:
            raise copy.copy(self.ending)

    def events(self) -> Events:
        if self._events is None:
            self._events = self.hub.open()
            with self.command() as rules:
                rules.listen()
            if self.rules.closed:
                self._end_events()
        return self._events

    def submit(self, prompt: Prompt, awaited: Awaited | None = None) -> Delivery:
        if awaited:
            self._awaited[prompt.id] = awaited
        with self.command() as rules:
            return rules.submit(prompt, attended=awaited is None)

    def stop_turn(self, stop: StopReason = StopReason.CANCELLED) -> None:
        with self.command() as rules:
            rules.cancel(stop)

    def give_up(self, turn_id: str) -> None:
        """Stop that turn, whether it is running or still in the queue."""
        with self.command() as rules:
            rules.dequeue(turn_id)
            if rules.turn and rules.turn.id == turn_id:
                rules.cancel()

    def notify(self, diagnostic: Diagnostic) -> None:
        with self.command() as rules:
            rules.out.emit(diagnostic, rules.turn)

    def close_rules(self) -> None:
        failed = not isinstance(self.ending, SessionClosed)
        with self.command() as rules:
            rules.close(TurnError(ErrorKind.AGENT, str(self.ending)) if failed else None)
        self._end_events()

    def _end_events(self) -> None:
        if self._events:
            self.hub.end(self._events, None if isinstance(self.ending, SessionClosed) else self.ending)

    @contextlib.contextmanager
    def command(self, wire_bytes: int = 0) -> Iterator[TurnRules]:
        """Change the rules' state, then carry out what follows."""
        self.rules.out.now = datetime.now(UTC)
        try:
            yield self.rules
        finally:
            self._flush(wire_bytes)

    def receive(self, batch: Iterable[signals.Signal], wire_bytes: int = 0) -> None:
        self.last_heard = anyio.current_time()
        with self.command(wire_bytes) as rules:
            text = rules.receive if rules.closed else rules.work.text
            for signal in batch:
                if type(signal) is signals.Text:
                    text(signal)
                elif isinstance(signal, signals.Response):
                    self.link.respond(signal)
                elif isinstance(signal, signals.Send):
                    self.link.send(signal.frame)
                elif isinstance(signal, signals.InfoChanged):
                    self.set_info(
                        replace(self.info, **signal.info, details=replace(self.info.details, **signal.details))
                    )
                else:
                    if isinstance(signal, Diagnostic):
                        _log.info("%s: %s", self.info.agent.id, signal.message)
                    rules.receive(signal)

    def set_info(self, info: SessionInfo) -> None:
        if info != self.info:
            self.info = info
            self.rules.receive(SessionUpdated(info))

    def _flush(self, wire_bytes: int) -> None:
        if self._flushing:  # an effect made the adapter emit; the loop below picks it up
            return
        self._flushing = True
        try:
            while True:
                status = self.rules.status
                self.rules.settle()
                if self.rules.status != status:  # a request that waits for `answer()` has no effect, yet stops timers
                    self.changed.notify()
                events, effects = self.rules.out.take()
                if events:
                    self.hub.publish(events, wire_bytes)
                    wire_bytes = 0
                if not effects:
                    return
                for effect in effects:
                    self._carry_out(effect)
                self.changed.notify()
        finally:
            self._flushing = False

    def _carry_out(self, effect: outbox.Effect) -> None:
        match effect:
            case outbox.Begin(turn):
                self.spawn(partial(watch_turn, self, turn))
                if turn.prompt:
                    self.adapter.prompt(turn.prompt)
            case outbox.Interrupt():
                self.adapter.interrupt()
            case outbox.Tell(request_id, answer):
                self.adapter.answer(request_id, answer)
            case outbox.Consult(request):
                scope = self._consulting[request.id] = anyio.CancelScope()
                self.spawn(partial(self._consult, request, scope))
            case outbox.Dismiss(request_id) if request_id in self._consulting:
                self._consulting.pop(request_id).cancel()
            case outbox.Finish(turn):
                self._finish(turn)

    async def _consult(self, request: Request, scope: anyio.CancelScope) -> None:
        handler = self.options.on_request
        assert callable(handler)
        consulted_by.set(self)
        with scope:
            try:
                await anyio.lowlevel.checkpoint_if_cancelled()
                answer = await consult(handler, request)
                with self.command() as rules:
                    rules.answer(request.id, answer)
            except (Exception, SystemExit, anyio.get_cancelled_exc_class()) as error:
                await anyio.lowlevel.checkpoint_if_cancelled()  # our own cancel is no failure of the handler's
                _log.warning("on_request failed, so the request is denied", exc_info=error)
                self.notify(Diagnostic("handler_failed", f"on_request failed: {type(error).__name__}: {error}"))
                with self.command() as rules:
                    rules.answer(request.id, Deny("Permission was not granted: the application's handler failed."))

    def _finish(self, turn: Turn) -> None:
        result = turn.result
        assert result is not None
        self.has_history |= result.stop == StopReason.COMPLETED
        awaited = self._awaited.pop(turn.id, None)
        if awaited is None:
            return
        error = self._error_for(result)
        if error:
            error.result = result
            awaited.outcome.fail(error)
        else:
            awaited.outcome.succeed(result)
        if awaited.events:
            self.hub.end(awaited.events, error)

    def _error_for(self, result: TurnResult) -> TeamsterError | None:
        error = result.error
        if self.ending and (error.kind == ErrorKind.AGENT if error else result.stop == StopReason.CANCELLED):
            return copy.copy(self.ending)
        if result.stop != StopReason.FAILED:
            return None
        agent = self.info.agent.id
        if error is None:
            return TurnFailed(f"{agent}: the turn failed")
        if error.kind == ErrorKind.AUTH:
            return AuthRequired(agent, self.adapter.profile.login, error.message)
        if error.kind == ErrorKind.RATE_LIMIT:
            return RateLimited(f"{agent}: {error.message}", status=error.status, resets_at=error.resets_at)
        return TurnFailed(f"{agent}: {error.message}", status=error.status)
