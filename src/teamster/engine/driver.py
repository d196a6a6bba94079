"""Joins the turn rules to an adapter and to the application: carries out effects and hands over events."""

from __future__ import annotations

import contextlib
import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import filterfalse
from typing import TypeVar

import anyio

from teamster.control.permissions import Gate
from teamster.engine import outbox
from teamster.engine.aside import Aside
from teamster.engine.asking import Asking
from teamster.engine.buffer import Events, Hub
from teamster.engine.clock import watch_turn
from teamster.engine.conductor import Conductor
from teamster.engine.consulting import Consulting
from teamster.engine.conversation import Conversation
from teamster.engine.feature import Draft, Feature
from teamster.engine.link import ProcessLink
from teamster.engine.outlet import Outlet
from teamster.engine.pricing import priced
from teamster.engine.request_ids import adapter_id, public_id
from teamster.engine.rules import TurnRules
from teamster.engine.turn import Turn, new_id
from teamster.engine.waiting import Outcome, Wakeup
from teamster.model.agents import Agent, Capability, SessionInfo
from teamster.model.errors import AuthRequired, GuardFailed, RateLimited, SessionClosed, TeamsterError, TurnFailed
from teamster.model.events import (
    CompactionStarted,
    ContextCompacted,
    ContextUsage,
    Diagnostic,
    HistoryChange,
    HistoryChanged,
    SessionUpdated,
)
from teamster.model.options import Options, Purpose
from teamster.model.turns import Delivery, ErrorKind, StopReason, TurnError, TurnResult
from teamster.model.usage import Usage
from teamster.wire import signals
from teamster.wire.adapter import Adapter

_log = logging.getLogger("teamster")
_Feature = TypeVar("_Feature", bound=Feature)


@dataclass(slots=True)
class Awaited:
    """A turn that `run` or `stream` is waiting for."""

    outcome: Outcome[TurnResult]
    events: Events | None


class Driver(ABC):
    """Everything here is synchronous and runs on the event loop, so commands and signals never interleave."""

    link: ProcessLink

    def __init__(self, agent: Agent, options: Options) -> None:
        self.options = options
        self.reported = self.info = SessionInfo(agent, options.cwd)
        """`reported` is the agent's own word, and `info` adds what teamster does for it."""
        self.features: list[Feature] = []
        self.hub = Hub()
        self.outlet = Outlet(self.hub)
        self.gate = Gate(options)
        handler = options.on_request
        asking: Asking = "handler" if callable(handler) else "manual" if handler else "if_attended"
        self.rules = TurnRules(outbox.Outbox(options.session_id or new_id()), self.gate, asking, new_id)
        self.rules.max_steps = options.max_steps
        self.conversation = Conversation()
        self.conductor = Conductor(self)
        self.consulting = Consulting(self)
        self.aside: Aside | None = None
        self.compacting_unasked = False
        """`auto_compact` is at work, though to the agent it is a compaction like any other."""
        self.changed = Wakeup()
        """A turn began, was told to stop or ended, or a request opened or closed."""
        self.last_heard = 0.0
        self.usage: dict[str, Usage] = {}
        self.ending: TeamsterError | None = None
        """Why the session is closing, or closed."""
        self._events: Events | None = None
        self._awaited: dict[str, Awaited] = {}
        self._flushing = False

    @property
    def adapter(self) -> Adapter:
        return self.link.adapter

    @abstractmethod
    def spawn(self, work: Callable[[], Awaitable[None]]) -> None: ...

    @abstractmethod
    def _begin_closing(self, reason: TeamsterError) -> None: ...

    @abstractmethod
    async def restart(self) -> None: ...

    @abstractmethod
    def refresh_info(self) -> None: ...

    def feature(self, kind: type[_Feature]) -> _Feature:
        return next(feature for feature in self.features if isinstance(feature, kind))

    def check_open(self) -> None:
        if self.ending:
            raise copy.copy(self.ending)

    def events(self) -> Events:
        if self._events is None:
            self._events = self.hub.open()
            self.listen()
            if self.rules.closed:
                self._end_events()
        return self._events

    def drop_events(self) -> None:
        if self._events:
            self.hub.end(self._events, discard=True)
            self._events = None

    def listen(self) -> None:
        with self.command() as rules:
            rules.listen()

    def submit(self, draft: Draft, awaited: Awaited | None = None, steer: bool = False) -> Delivery:
        prompt = draft.prompt
        if awaited:
            self._awaited[prompt.id] = awaited
        self.conductor.drafts[prompt.id] = draft
        steers = self.info.details.capabilities.supports(Capability.STEER)
        with self.command() as rules:
            return rules.submit(prompt, awaited is None, steer and steers and not self.conductor.is_command(prompt))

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

    def stop_turn(self, stop: StopReason = StopReason.CANCELLED, failure: TurnError | None = None) -> None:
        with self.command() as rules:
            rules.cancel(stop, failure)

    def give_up(self, turn_id: str) -> None:
        """Stop that turn, whether it is running or still in the queue."""
        with self.command() as rules:
            rules.dequeue(turn_id)
            if rules.turn and rules.turn.id == turn_id:
                rules.cancel()

    def notify(self, diagnostic: Diagnostic) -> None:
        _log.info("%s: %s", self.info.agent.id, diagnostic.message)
        with self.command() as rules:
            rules.out.emit(diagnostic, rules.turn)

    def close_rules(self) -> None:
        failed = not isinstance(self.ending, SessionClosed)
        with self.command() as rules:
            rules.close(TurnError(ErrorKind.AGENT, str(self.ending)) if failed else None)
        self._end_events()

    def _end_events(self) -> None:
        def end() -> None:
            error = self.outlet.failure or (None if isinstance(self.ending, SessionClosed) else self.ending)
            if self._events:
                self.hub.end(self._events, error)

        self.outlet.then(end)

    @contextlib.contextmanager
    def command(self, wire_bytes: int = 0) -> Iterator[TurnRules]:
        """Change the rules' state, then carry out what follows."""
        self.rules.out.now = datetime.now(UTC)
        flushing, self._flushing = self._flushing, True  # one inside another leaves the flush to the outer one
        try:
            yield self.rules
        finally:
            try:
                if not flushing:
                    self._flush(wire_bytes)
            finally:
                self._flushing = flushing

    def receive(self, batch: Iterable[signals.Signal], wire_bytes: int = 0) -> None:
        self.last_heard = anyio.current_time()
        with self.command(wire_bytes) as rules:
            text = rules.receive if rules.closed else rules.work.text
            for signal in filterfalse(self.aside.takes, batch) if self.aside else batch:
                if type(signal) is signals.Text:
                    text(signal)
                elif isinstance(signal, signals.Response):
                    self.link.respond(signal)
                elif isinstance(signal, signals.Send):
                    self.link.send(signal.frame)
                elif isinstance(signal, signals.InfoChanged):
                    details = replace(self.reported.details, **signal.details)
                    self.reported = replace(self.reported, **signal.info, details=details)
                    self.refresh_info()
                elif noted := self._noted(signal):
                    rules.receive(noted)

    def _noted(self, signal: signals.Signal) -> signals.Signal | None:
        """Keep the session's own books, and return the signal as the rules should see it."""
        match signal:
            case signals.TurnDone():
                return self.conductor.intercept(signal)
            case signals.Asked(request):
                return replace(signal, request=replace(request, id=public_id(request.id, self.rules.asking.pending)))
            case signals.Retracted(request_id):
                return signals.Retracted(public_id(request_id, self.rules.asking.pending))
            case signals.ToolSeen(tool, parent) if self.rules.work.ran_though_refused(tool):
                return self._noted(signals.Unapproved(tool, parent))
            case signals.Unapproved(tool, parent):
                self.rules.work.lift_refusal(tool.id)
                self.rules.receive(signals.ToolSeen(tool, parent))
                self._abort(GuardFailed(self.info.agent.id, tool))
                return None
            case signals.Used(usage, model):
                model = model or self.info.model
                if self.options.purpose == Purpose.SESSION or self.features:  # or nobody would see the cost
                    usage = priced(usage, model, self.options.prices)
                self.usage[model or "unknown"] = self.usage.get(model or "unknown", Usage()) + usage
                for feature in self.features:
                    feature.used(usage)
                return signals.Used(usage, model)
            case HistoryChanged(change=HistoryChange.CLEAR | HistoryChange.LOADED):
                removed = tuple(self.conversation.transcript.turn_ids())
                self.conversation.forget(removed)
                return replace(signal, removed_turn_ids=removed)
            case HistoryChanged(removed_turn_ids=removed):
                self.conversation.forget(removed)
            case ContextUsage(parent_tool_id=None):
                self.conversation.context = signal
            case CompactionStarted() | ContextCompacted() if signal.parent_tool_id is None:
                if isinstance(signal, ContextCompacted) and signal.summary is None:
                    self.conversation.compacted_by_agent()
                return replace(signal, automatic=signal.automatic or self.compacting_unasked)
            case signals.Steered(prompt_id):
                self.conductor.drafts.pop(prompt_id, None)
            case Diagnostic(message=message):
                _log.info("%s: %s", self.info.agent.id, message)
        return signal

    def _abort(self, error: TeamsterError) -> None:
        """Stop the turn and begin the shutdown. The streams end once the events of this read have been published."""

        async def close_rules() -> None:
            self.close_rules()

        if turn := self.rules.turn:
            turn.raised = copy.copy(error)
        self.rules.cancel(StopReason.FAILED, TurnError(ErrorKind.AGENT, str(error)))
        if self.ending is None:
            self._begin_closing(error)
            self.spawn(close_rules)

    def set_info(self, info: SessionInfo) -> None:
        if info != self.info:
            self.info = info
            with self.command() as rules:
                rules.receive(SessionUpdated(info))

    def _flush(self, wire_bytes: int) -> None:
        while True:
            status = self.rules.status
            self.rules.settle()
            if self.rules.status != status:  # a request that waits for `answer()` has no effect, yet stops timers
                self.changed.notify()
            events, effects = self.rules.out.take()
            if events:
                self.conversation.transcript.observe(events)
                self.outlet.publish(events, wire_bytes)
                wire_bytes = 0
                for feature in self.features:
                    feature.observe(events)
            for effect in effects:
                self._carry_out(effect)
            if effects:
                self.changed.notify()
            elif not (self.rules.out.events or self.rules.out.effects):
                return

    def _carry_out(self, effect: outbox.Effect) -> None:
        match effect:
            case outbox.Begin(turn):
                _log.debug("%s: turn %s began", self.info.agent.id, turn.id)
                self.spawn(partial(watch_turn, self, turn))
                if turn.prompt:
                    self.conductor.begin(turn)
            case outbox.Steer(prompt):
                self.conductor.steer(prompt)
            case outbox.Interrupt():
                self.conductor.interrupt()
                for feature in self.features:
                    feature.interrupted()
            case outbox.Tell(request_id, answer):
                self.consulting.tell(adapter_id(request_id), answer)
            case outbox.Consult(request):
                self.consulting.consult(request)
            case outbox.Vet(request):
                self.consulting.vet(request)
            case outbox.Dismiss(request_id):
                self.consulting.dismiss(request_id)
            case outbox.Finish(turn):
                _log.debug("%s: turn %s ended: %s", self.info.agent.id, turn.id, turn.result and turn.result.stop)
                self.conductor.finished(turn)
                if awaited := self._awaited.pop(turn.id, None):
                    self.outlet.then(partial(self._hand_over, turn, awaited, self._error_for(turn)))

    def _hand_over(self, turn: Turn, awaited: Awaited, error: TeamsterError | None) -> None:
        assert turn.result is not None
        if error := copy.copy(self.outlet.failure) or error:
            error.result = turn.result
            awaited.outcome.fail(error)
        else:
            awaited.outcome.succeed(turn.result)
        if awaited.events:
            self.hub.end(awaited.events, error)

    def _error_for(self, turn: Turn) -> TeamsterError | None:
        assert turn.result is not None
        error, stop = turn.result.error, turn.result.stop
        if self.ending and (error.kind == ErrorKind.AGENT if error else stop == StopReason.CANCELLED):
            return copy.copy(self.ending)
        if stop != StopReason.FAILED:
            return None
        return turn.raised or self.failure(error)

    def failure(self, error: TurnError | None) -> TeamsterError:
        """The agent's failure, as an exception."""
        agent = self.info.agent.id
        if error is None:
            return TurnFailed(f"{agent}: the turn failed")
        if error.kind == ErrorKind.AUTH:
            return AuthRequired(agent, self.adapter.profile.login, error.message)
        if error.kind == ErrorKind.RATE_LIMIT:
            return RateLimited(f"{agent}: {error.message}", status=error.status, resets_at=error.resets_at)
        return TurnFailed(f"{agent}: {error.message}", status=error.status)
