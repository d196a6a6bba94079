"""`fallback`: hands a turn that cannot go on to the next agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from teamster.engine.conductor import further
from teamster.engine.feature import Draft, Feature
from teamster.engine.turn import Turn
from teamster.model.agents import Agent
from teamster.model.errors import NotInstalled, TeamsterError
from teamster.model.events import Diagnostic, Event, Retrying
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.wire.adapter import Image
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

_CAUSES = (ErrorKind.RATE_LIMIT, ErrorKind.OVERLOADED, ErrorKind.AUTH)
_PATIENCE_ATTEMPTS, _PATIENCE_SECONDS = 3, 30
_GO_ON = (
    "The assistant before you could not finish my last request. The record shows what it had already done. "
    "Finish the request, and do not repeat the steps that completed."
)


class Fallback(Feature):
    conducts = True

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._left: list[tuple[Agent | str, Mapping[str, Any]]] = []
        self._searched = False
        self._retries = 0
        self._files: dict[str, Image | None] = {}

    async def start(self) -> None:
        self._find_agents()

    def _find_agents(self) -> None:
        """Once. A warm engine is launched before `start`, and may need the next agent as early as that."""
        if self._searched:
            return
        self._searched = True
        for agent, options in self.engine.options.fallback:
            try:
                found = self.engine.bind(agent, options).agent
            except NotInstalled as error:
                self.engine.notify(Diagnostic("fallback_failed", str(error)))
            else:
                self._left.append((found, options))

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        self._retries, self._files = 0, draft.files
        return draft

    def observe(self, events: Sequence[Event]) -> None:
        """Some agents retry for many minutes."""
        for event in events:
            if type(event) is Retrying and event.error.kind in _CAUSES and self._left:
                self._retries += 1
                attempt, wait = event.attempt or self._retries, event.delay_seconds or 0
                running = (turn := self.engine.rules.turn) and turn.prompt and turn.id == event.turn_id
                if running and (attempt >= _PATIENCE_ATTEMPTS or wait > _PATIENCE_SECONDS):
                    self.engine.stop_turn(StopReason.FAILED, event.error)

    async def after_answer(self, turn: Turn, done: TurnDone) -> Draft | None:
        engine, error = self.engine, done.error
        if done.stop != StopReason.FAILED or error is None or error.kind not in _CAUSES:
            return None
        if not await engine.perform(partial(self.hand_on, error)):
            return None
        return replace(further(_GO_ON), files=self._files, recorded=False)

    async def hand_on(self, cause: TurnError) -> bool:
        """False if no agent that is left opens."""
        self._find_agents()
        engine, left, self._left, self._retries = self.engine, self._left, [], 0
        if not left:
            return False
        try:
            candidates = [engine.bind(*entry) for entry in left]  # only now, since the permissions may have changed
            taken = await engine.hand_off(candidates, cause)
        except TeamsterError as failure:
            engine.notify(Diagnostic("fallback_failed", str(failure)))
            return False
        self._left = left[[each is taken for each in candidates].index(True) + 1 :]
        return True
