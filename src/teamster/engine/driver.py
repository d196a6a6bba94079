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
from teamster.engine import attachments, outbox
from teamster.engine.asking import Asking
from teamster.engine.buffer import Events, Hub
from teamster.engine.clock import watch_turn
from teamster.engine.handler import consult
from teamster.engine.link import ProcessLink
from teamster.engine.pricing import priced
from teamster.engine.rules import TurnRules
from teamster.engine.turn import Turn
from teamster.engine.waiting import Outcome, Wakeup
from teamster.model.agents import Agent, Capability, SessionInfo
from teamster.model.errors import AuthRequired, RateLimited, SessionClosed, TeamsterError, TurnFailed
from teamster.model.events import Diagnostic, HistoryChange, HistoryChanged, SessionUpdated
from teamster.model.options import Options
from teamster.model.requests import Deny, Request
from teamster.model.turns import Delivery, ErrorKind, Prompt, StopReason, TurnError, TurnResult
from teamster.model.usage import Usage
from teamster.wire import signals
from teamster.wire.adapter import Adapter, Image, Message, PastTurn

_log = logging.getLogger("teamster")
consulted_by: ContextVar[Driver | None] = ContextVar("consulted_by", default=None)
"""Inside `on_request`, the session that is asking."""


def new_id() -> str:
    return str(uuid4())


@dataclass(frozen=True, slots=True)
class Draft:
    """A checked prompt, with its files as they were when it was given."""

    prompt: Prompt
    files: dict[str, Image | None]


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
        self.has_history = bool(options.resume or options.fork_from)
        self.past: list[PastTurn] = []
        self.usage: dict[str, Usage] = {}
        self.lead = ""
        """Text that goes before the next prompt."""
        self._files: dict[str, dict[str, Image | None]] = {}
        self.ending: TeamsterError | None = None
        """Why the session is closing, or closed."""
        self._events: Events | None = None
        self._awaited: dict[str, Awaited] = {}
        self._consulting: dict[str, anyio.CancelScope] = {}
        self._flushing = False

    @abstractmethod
    def spawn(self, work: Callable[[], Awaitable[None]]) -> None: ...

    @abstractmethod
    async def restart(self, fresh: bool = False) -> None: ...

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

    def submit(self, draft: Draft, awaited: Awaited | None = None, steer: bool = False) -> Delivery:
        prompt = draft.prompt
        if awaited:
            self._awaited[prompt.id] = awaited
        if draft.files:
            self._files[prompt.id] = draft.files
        steer = steer and self.info.details.capabilities.supports(Capability.STEER) and not self._is_command(prompt)
        with self.command() as rules:
            return rules.submit(prompt, awaited is None, steer)

    def _is_command(self, prompt: Prompt) -> bool:
        name = prompt.text.split(maxsplit=1)[0]
        return not prompt.literal and any(name == f"/{command.name}" for command in self.info.details.commands)

    def _message(self, prompt: Prompt) -> Message:
        takes_images = self.info.details.capabilities.supports(Capability.IMAGES)
        message = attachments.message_for(prompt, self._files.get(prompt.id, {}), takes_images)
        if self.lead and not self._is_command(prompt):  # a command is one only at the start of the text
            message, self.lead = replace(message, text=f"{self.lead}\n\n{message.text}"), ""
        return message

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """No turn starts meanwhile."""
        self.rules.held += 1
        try:
            yield
        finally:
            with self.command() as rules:
                rules.held -= 1
            self.changed.notify()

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
                    rules.receive(self._noted(signal))

    def _noted(self, signal: signals.Signal) -> signals.Signal:
        """Keep the session's own books, and return the signal as the rules should see it."""
        match signal:
            case signals.Used(usage, model):
                model = model or self.info.model
                usage = priced(usage, model, self.options.prices)
                self.usage[model or "unknown"] = self.usage.get(model or "unknown", Usage()) + usage
                return signals.Used(usage, model)
            case HistoryChanged(change=HistoryChange.CLEAR):
                removed, self.past, self.has_history = self.past, [], False
                return replace(signal, removed_turn_ids=tuple(turn.id for turn in removed))
            case HistoryChanged(removed_turn_ids=removed_ids):
                self.past = [turn for turn in self.past if turn.id not in removed_ids]
            case signals.Steered(prompt_id):
                self._files.pop(prompt_id, None)
            case Diagnostic(message=message):
                _log.info("%s: %s", self.info.agent.id, message)
        return signal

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
                    self.adapter.prompt(self._message(turn.prompt))
            case outbox.Steer(prompt):
                self.adapter.steer(self._message(prompt))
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
        self._files.pop(turn.id, None)
        if turn.started and turn.prompt:
            self.past.append(PastTurn(turn.id, result.fork_point))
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
