"""`budget`: charges each use of a model to the budget, and stops turns and background work once it is spent."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import Context, Draft, EndTurn, Feature
from teamster.engine.state.turn import Phase, Turn
from teamster.engine.usage import priced
from teamster.model.budget import Budget
from teamster.model.errors import TeamsterError, UnsupportedFeature
from teamster.model.events import Diagnostic, Event, TurnStarted
from teamster.model.turns import LimitKind, StopReason
from teamster.model.usage import Usage
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.engine.features.provider import Relaying
    from teamster.relay.calls import Call

_NOTHING = Usage(0, cost_usd=0.0)
_MAX_LATE_REPORTS = 1
"""The last call of a stopped turn may be reported after its end. Any more come from work that is still going on."""


class Budgeting(Feature):
    def __init__(
        self,
        context: Context,
        budget: Budget,
        dispatcher: Dispatcher,
        restart: Callable[[], Awaitable[None]],
        relaying: Relaying,
        on_charge: Callable[[Usage], None] | None,
    ) -> None:
        super().__init__(context)
        self._on_charge = on_charge
        self._relaying, relaying.meter = relaying, self
        """While it is active, the relay's figures are charged in place of the agent's, and the relay refuses calls."""
        self._has_estimated = False
        self._budget = budget
        self._dispatcher = dispatcher
        self._restart = restart
        self._late_reports = 0
        """The reports of usage that came between turns, with the budget spent."""
        self._restarted = False
        """The agent has been restarted since the budget was spent. Once is enough, and cannot become a loop."""
        self._stop_is_due = False
        """A task has been started to restart the agent."""
        self._ending_agent = False
        """The restart has begun, and the old process is still there."""
        self._unpriced = False
        """The model in use has no known price, so it cannot be held to a sum of dollars."""
        self._advance = _NOTHING
        """What provisional reports have charged, to be given back when the agent's own figures come."""

    def check(self) -> None:
        agent, budget = self.context.agent, self._budget
        reports, model = agent.binding.profile.reports, agent.info.model
        self._unpriced, self._advance = False, _NOTHING
        self._restarted = False
        if self._relaying.active:
            model = agent.options.model or model
            if budget.usd and priced(Usage(1, 1), model, agent.options.prices).cost_usd is None:
                reason = f"the provider's {model} has no known price: give one in prices, or install the prices extra"
                raise UnsupportedFeature(agent.id, "a budget in usd", reason)
            return
        if "tokens" not in reports and (budget.tokens or "cost" not in reports):
            raise UnsupportedFeature(agent.id, "budget", "it does not report what it uses")
        if budget.usd and "cost" not in reports and priced(Usage(1, 1), model, agent.options.prices).cost_usd is None:
            reason = (
                f"it reports no cost, and {model} has no known price: give one in prices, or install the prices extra"
            )
            raise UnsupportedFeature(agent.id, "a budget in usd", reason)
        if not agent.adapter.reports_each_call:
            message = f"{agent.id} reports its usage only at a turn's end, so one turn can spend more than the budget"
            self.context.notify(Diagnostic("budget_per_turn", message))

    @property
    def _spent(self) -> bool:
        return self._unpriced or self._budget.exhausted

    @property
    def _between_turns(self) -> bool:
        return self.context.turn is None or self.context.turn.local

    @property
    def _spends_in_background(self) -> bool:
        """Some agents do not show their background subagents, which are then known only by what they use."""
        if self._restarted or self._relaying.active or not self._spent:
            return False
        return self._late_reports > _MAX_LATE_REPORTS or self._dispatcher.rules.work.has_background_subagent

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is Phase.FINISHING and self._spends_in_background

    async def finish_turn(self, turn: Turn) -> None:
        """Within the turn, so that the session is idle when `run` returns."""
        await self._stop_background()

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        if self._spent:  # while the turn waited for a hook or a command
            raise EndTurn(StopReason.LIMIT, limit=LimitKind.BUDGET)
        return draft

    def used(self, usage: Usage, provisional: bool) -> None:
        if self._relaying.active:
            return
        charge = Usage(usage.total_tokens or 0, cost_usd=usage.cost_usd or 0.0)
        if provisional:
            self._advance += charge
        else:  # in one charge, so that another session never sees the call counted twice
            charge += Usage(-(self._advance.input_tokens or 0), cost_usd=-(self._advance.cost_usd or 0.0))
            self._advance = _NOTHING
        self._charge(charge)
        if not provisional:
            self._close_if_unpriced(usage)
        if usage.total_tokens and self._spent and self._between_turns and not self._dispatcher.rules.held:
            self._late_reports += 1
        self.observe(())

    def _charge(self, usage: Usage) -> None:
        self._budget.charge(usage)
        if self._on_charge:
            self._on_charge(usage)

    def _close_if_unpriced(self, usage: Usage) -> None:
        if self._budget.usd and usage.total_tokens and usage.cost_usd is None and not self._unpriced:
            self._unpriced = True
            message = "a model with no known price was used, so the budget is closed"
            self.context.notify(Diagnostic("budget_unmeasured", message))

    def admit(self) -> bool:
        """The relay asks before each call. To stop the turn any sooner would lose an answer that has been paid for."""
        if self._spent and not self._between_turns:
            self.context.stop_at(LimitKind.BUDGET)
        return not self._spent

    def charge(self, call: Call, usage: Usage, estimated: bool) -> None:
        options = self.context.options
        usage = priced(usage, call.model or options.model, options.prices)
        before, call.charged = call.charged, usage
        tokens = (usage.total_tokens or 0) - (before.total_tokens or 0)
        self._charge(Usage(tokens, cost_usd=(usage.cost_usd or 0.0) - (before.cost_usd or 0.0)))
        self._close_if_unpriced(usage)
        if estimated and not (self._has_estimated or self.context.closing):
            self._has_estimated = True
            message = "the provider gave no usage for a call, so the budget was charged by the call's size"
            self.context.notify(Diagnostic("budget_estimated", message))

    def answered(self, done: TurnDone) -> TurnDone:
        if self._relaying.active:
            self.admit()
        return done

    def agent_gone(self) -> None:
        self._advance = _NOTHING  # the charge stands, since the agent's own figures will never come
        self._late_reports = 0
        self._ending_agent = False
        self._hold_requests()

    def observe(self, events: Sequence[Event]) -> None:
        """Checked at every batch, since other sessions share the budget. A running Python command may finish."""
        self._hold_requests()
        if not self._spent:
            self._late_reports, self._restarted = 0, False
            return
        interrupts = not (self._between_turns or self._relaying.active)
        if self.context.turn and (interrupts or any(type(event) is TurnStarted for event in events)):
            self.context.stop_at(LimitKind.BUDGET)
        if self._between_turns and not self._stop_is_due and self._spends_in_background:
            self._stop_is_due = True
            self.context.spawn(self._stop_background)

    def _hold_requests(self) -> None:
        """Background work that waits for an answer spends nothing until the restart ends it."""
        requests = self._dispatcher.rules.requests
        if self._ending_agent or self._spends_in_background:
            requests.holding = True
        elif requests.holding:
            with self._dispatcher.update():
                requests.stop_holding()

    async def _stop_background(self) -> None:
        """Restart the agent, since only a turn can be interrupted. The new process resumes the conversation."""
        dispatcher, rules = self._dispatcher, self._dispatcher.rules
        while self._spends_in_background and rules.held and not self.context.closing:
            await dispatcher.changed.wait()
        if self._spends_in_background and not self.context.closing:
            self._restarted = self._ending_agent = True
            message = "the budget is spent, so the agent is being restarted to end its background work"
            with dispatcher.holding_turns(), contextlib.suppress(TeamsterError):  # the session ends with that error
                self.context.notify(Diagnostic("budget_restart", message))
                await self._restart()
            self._ending_agent = False
        self._stop_is_due = False
        self._hold_requests()
