"""Feeds the turn rules, and after each change passes on the events and effects that follow.

A change never awaits, so the application's commands and the agent's signals never interleave.
"""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import filterfalse

import anyio

from teamster.engine.buffer import Hub
from teamster.engine.current import CurrentAgent
from teamster.engine.publisher import Publisher
from teamster.engine.state.outbox import Effect, TextRun
from teamster.engine.state.rules import TurnRules
from teamster.engine.waiting import Wakeup
from teamster.model.events import Diagnostic, Event
from teamster.model.turns import LimitKind, StopReason, TurnError
from teamster.wire.signals import Signal, Text

_log = logging.getLogger("teamster")


class Dispatcher:
    def __init__(
        self,
        rules: TurnRules,
        agent: CurrentAgent,
        on_signal: Callable[[Signal], None],
        on_events: Callable[[list[Event], int], None],
        on_effect: Callable[[Effect], None],
    ) -> None:
        self.rules = rules
        """Any call that may put out an event or an effect belongs inside `update`."""
        self.hub = Hub()
        self.publisher = Publisher(self.hub)
        self.changed = Wakeup()
        """Notified when a turn begins, is answered, is told to stop or ends, and when a request opens or closes."""
        self.last_activity = 0.0
        """When the latest signal came or the latest message was sent."""
        self.intercept: Callable[[Signal], bool] | None = None
        """If set, it sees each of the agent's signals first, and returns True to keep one from the session."""
        self._agent = agent
        self._on_signal, self._on_events, self._on_effect = on_signal, on_events, on_effect
        self._updating = False

    @contextlib.contextmanager
    def update(self, wire_bytes: int = 0) -> Iterator[TurnRules]:
        """Change the rules' state. The events and effects go out when the outermost `update` ends."""
        self.rules.out.now = datetime.now(UTC)
        nested, self._updating = self._updating, True
        try:
            yield self.rules
        finally:
            try:
                if not nested:
                    self._flush(wire_bytes)
            finally:
                self._updating = nested

    def receive(self, batch: Iterable[Signal], wire_bytes: int = 0) -> None:
        """Take the signals of one read from the agent."""
        self.last_activity = anyio.current_time()
        with self.update(wire_bytes) as rules:
            add_text = rules.receive if rules.closed else rules.work.text
            for signal in filterfalse(self.intercept, batch) if self.intercept else batch:
                if type(signal) is Text:  # nearly all signals are text, and need no routing
                    add_text(signal)
                elif type(signal) is TextRun and not rules.closed:
                    add_text(signal)
                    rules.out.split_last(signal.pieces)
                else:
                    self._on_signal(signal)

    def emit(self, *signals: Signal) -> None:
        """Take signals that teamster itself has made."""
        self.last_activity = anyio.current_time()
        with self.update():
            for signal in signals:
                self._on_signal(signal)

    def notify(self, diagnostic: Diagnostic) -> None:
        """Report a diagnostic of teamster's own, as part of the running turn if there is one."""
        _log.info("%s: %s", self._agent.id, diagnostic.message)
        with self.update() as rules:
            rules.out.emit(diagnostic, rules.turn)

    def stop_turn(self, stop: StopReason, failure: TurnError | None = None) -> None:
        """Tell the running turn, if there is one, to stop."""
        with self.update() as rules:
            rules.stop(stop, failure)

    def stop_at(self, limit: LimitKind) -> None:
        """Tell the running turn, if there is one, that it has reached a limit."""
        with self.update() as rules:
            rules.stop_at(limit)

    @contextlib.contextmanager
    def holding_turns(self) -> Iterator[None]:
        """No turn starts meanwhile."""
        self.rules.held += 1
        try:
            yield
        finally:
            with self.update() as rules:
                rules.held -= 1
            self.changed.notify()

    async def wait_until_not_held(self) -> None:
        while self.rules.held:
            await self.changed.wait()

    def _flush(self, wire_bytes: int) -> None:
        rules = self.rules
        while True:
            status = rules.status
            rules.settle()
            if rules.status != status:  # a request that waits for `answer()` has no effect, yet must pause the timers
                self.changed.notify()
            events, effects = rules.out.take()
            if events:
                self._on_events(events, wire_bytes)
                wire_bytes = 0
            for effect in effects:
                self._on_effect(effect)
            if effects:
                self.changed.notify()
            elif not (rules.out.events or rules.out.effects):
                return
