"""`budget`."""

from __future__ import annotations

from collections.abc import Sequence

from teamster.engine.feature import Draft, Feature, Halt
from teamster.engine.pricing import priced
from teamster.engine.turn import Turn
from teamster.model.errors import UnsupportedFeature
from teamster.model.events import Diagnostic, Event
from teamster.model.turns import StopReason
from teamster.model.usage import Usage


class Limits(Feature):
    conducts = True
    _unpriced = False
    """The model in use has no known price, so it cannot be held to a sum of dollars."""

    def check(self) -> None:
        engine = self.engine
        budget, reports, model = engine.options.budget, engine.binding.profile.reports, engine.info.model
        assert budget is not None
        self._unpriced = False
        if "tokens" not in reports and (budget.tokens or "cost" not in reports):
            raise UnsupportedFeature(engine.info.agent.id, "budget", "it does not report what it uses")
        if budget.usd and "cost" not in reports and priced(Usage(1, 1), model, engine.options.prices).cost_usd is None:
            reason = (
                f"it reports no cost, and {model} has no known price: give one in prices, or install the prices extra"
            )
            raise UnsupportedFeature(engine.info.agent.id, "a budget in usd", reason)

    @property
    def _spent(self) -> bool:
        budget = self.engine.options.budget
        return self._unpriced or (budget is not None and budget.exhausted)

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        if self._spent:
            raise Halt(StopReason.LIMIT)
        return draft

    def used(self, usage: Usage) -> None:
        budget = self.engine.options.budget
        assert budget is not None
        budget.charge(usage)
        if budget.usd and usage.total_tokens and usage.cost_usd is None and not self._unpriced:
            self._unpriced = True
            self.engine.notify(
                Diagnostic("budget_unmeasured", "a model with no known price was used, so the budget is closed")
            )
        self.observe(())

    def observe(self, events: Sequence[Event]) -> None:
        """Another session may have spent it."""
        if self._spent and (turn := self.engine.rules.turn) and not turn.local:
            self.engine.stop_turn(StopReason.LIMIT)
