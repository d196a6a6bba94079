"""`budget`: charges each use of a model to the budget, and stops turns once it is spent."""

from collections.abc import Sequence

from teamster.engine.feature import Context, Draft, EndTurn, Feature
from teamster.engine.state.turn import Turn
from teamster.engine.usage import priced
from teamster.model.budget import Budget
from teamster.model.errors import UnsupportedFeature
from teamster.model.events import Diagnostic, Event, TurnStarted
from teamster.model.turns import StopReason
from teamster.model.usage import Usage


class Budgeting(Feature):
    def __init__(self, context: Context, budget: Budget) -> None:
        super().__init__(context)
        self._budget = budget
        self._unpriced = False
        """The model in use has no known price, so it cannot be held to a sum of dollars."""

    def check(self) -> None:
        agent, budget = self.context.agent, self._budget
        reports, model = agent.binding.profile.reports, agent.info.model
        self._unpriced = False
        if "tokens" not in reports and (budget.tokens or "cost" not in reports):
            raise UnsupportedFeature(agent.id, "budget", "it does not report what it uses")
        if budget.usd and "cost" not in reports and priced(Usage(1, 1), model, agent.options.prices).cost_usd is None:
            reason = (
                f"it reports no cost, and {model} has no known price: give one in prices, or install the prices extra"
            )
            raise UnsupportedFeature(agent.id, "a budget in usd", reason)

    @property
    def _spent(self) -> bool:
        return self._unpriced or self._budget.exhausted

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        if self._spent:  # while the turn waited for a hook or a command
            raise EndTurn(StopReason.LIMIT)
        return draft

    def used(self, usage: Usage) -> None:
        self._budget.charge(usage)
        if self._budget.usd and usage.total_tokens and usage.cost_usd is None and not self._unpriced:
            self._unpriced = True
            message = "a model with no known price was used, so the budget is closed"
            self.context.notify(Diagnostic("budget_unmeasured", message))
        self.observe(())

    def observe(self, events: Sequence[Event]) -> None:
        """Checked at every batch, since other sessions share the budget. A running Python command may finish."""
        turn = self.context.turn
        if turn and self._spent and (not turn.local or any(type(event) is TurnStarted for event in events)):
            self.context.stop_turn(StopReason.LIMIT)
