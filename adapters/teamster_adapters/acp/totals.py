"""Each turn's usage, from figures that may be running totals."""

import math
from dataclasses import astuple, field, replace

from teamster.model.dataclass import dataclass
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Used


@dataclass(slots=True)
class Turn:
    """What is known of the turn that is being counted."""

    prompt_tokens: int = 0
    """A guess at the prompt's size."""
    calls: int = 1
    """A guess at the number of model calls: one, and another after each round of tools."""
    context: int | None = None
    """The context's size, if the agent has reported it in this turn."""
    tokens: Usage = field(default_factory=Usage)
    """The tokens that `usage_update` has shown."""
    cost: float | None = None
    cost_is_partial: bool = False
    is_ordinary: bool = True
    """False for a command, a compaction or a turn that was cut short, whose input may be of any size."""


class Totals:
    """In ACP the cost is the session's total. A result's tokens are the total on some agents, the turn's on others."""

    def __init__(self, resumed: bool, running: bool | None) -> None:
        self.running = running
        """Whether a result's tokens are a running total. None until the figures show it."""
        self.turn: Turn | None = None
        self._declared = running is not None
        self._cost: float | None = None if resumed else 0.0
        self._result: Usage | None = None if resumed else Usage()
        """The tokens in the latest result."""
        self._shown: Usage | None = self._result
        """The totals in the latest `usage_update`."""
        self._context: int | None = None
        self._call_input = 0.0
        """The input of one model call in the turn before."""
        self._least_input = 0.0
        """The size that the conversation is known to have reached."""
        self._may_add_cost = True

    def update(self, update: Frame) -> list[Used]:
        """Take a `usage_update`. In a turn it counts for the budget at once."""
        tokens, cost, turn = self._new_tokens(mapping(update, "_meta")), self._new_cost(update), self.turn
        if turn is None:
            self._context = count(update, "used") or self._context
            return [Used(Usage(cost_usd=cost))] if cost and self._may_add_cost else []
        turn.context = count(update, "used") or turn.context
        turn.tokens += tokens
        if cost is not None:
            turn.cost = (turn.cost or 0.0) + cost
        return [Used(replace(tokens, cost_usd=cost), provisional=True)] if cost or tokens.total_tokens else []

    def _new_cost(self, update: Frame) -> float | None:
        total = number(update, "cost", "amount")
        if total is None or not 0 <= total < math.inf or text(update, "cost", "currency").upper() != "USD":
            return None
        before, self._cost = self._cost, total
        if before is None:  # how much of it was spent before the resume is not known
            if self.turn:
                self.turn.cost_is_partial = True
            return None
        return round(total - before, 12) if total >= before else total

    def _new_tokens(self, meta: Frame) -> Usage:
        """Mistral Vibe 3.0.2 has the session's totals here, also when a session has been loaded."""
        input, output = count(meta, "promptTokens"), count(meta, "completionTokens")
        if input is None or output is None:
            return Usage()
        cached = count(meta, "cachedTokens") or 0
        before, self._shown = self._shown, Usage(max(0, input - cached), output, cached)
        if self._result is None and self.turn is None:
            self._result = self._shown
        return _since(before, self._shown) if before else Usage()

    def end_turn(self, reported: Usage | None) -> list[Used]:
        """The turn's usage, given the tokens in its result."""
        turn, self.turn = self.turn or Turn(), None
        tokens = self._own_tokens(reported, turn) if reported and reported.total_tokens else reported or Usage()
        if not tokens.total_tokens and turn.tokens.total_tokens:  # a failed turn has no result
            tokens, self._result = turn.tokens, self._shown
        self._context = turn.context or self._context
        if not turn.is_ordinary:
            self._least_input = 0
        self._may_add_cost = turn.cost is not None or not tokens.total_tokens  # or else the tokens may get a price
        usage = replace(tokens, cost_usd=None if turn.cost_is_partial else turn.cost)
        return [] if usage == Usage() else [Used(usage)]

    def _own_tokens(self, reported: Usage, turn: Turn) -> Usage:
        before, self._result = self._result, reported
        if before is None:  # resumed, so the figures may include the earlier turns
            too_many = turn.context and _input(reported) > 1.5 * turn.calls * turn.context
            if self.running or (self.running is None and too_many):
                return Usage()
        own = _since(before, reported) if before and self._is_running(before, reported, turn) else reported
        self._call_input = _input(own) / turn.calls
        if turn.calls == 1:  # tools may hide model calls, such as a subagent's
            self._least_input = self._call_input
        return own

    def _is_running(self, before: Usage, now: Usage, turn: Turn) -> bool:
        if self._declared or not before.total_tokens:
            return bool(self.running)
        grown = _input(now) - _input(before)
        least = min(self._least_input, self._context or math.inf, turn.context or math.inf)
        if self._shown and self._shown.total_tokens == now.total_tokens:
            self.running = True
        elif self.running and turn.is_ordinary and 0 <= grown < 0.9 * least:
            self.running = None  # no turn's input is that small, so the guess was wrong
            return False
        if grown < 0 or (now.output_tokens or 0) < (before.output_tokens or 0):
            self.running = False
        if self.running is not None:
            return self.running
        # Each model call sends the whole context again. A total grows by all of that, and a turn's own figure does not.
        size = min(filter(None, [self._call_input, self._context]), default=0)
        added = turn.context - self._context if turn.context and self._context else turn.prompt_tokens
        running = grown > max(0, (turn.calls - 0.5) * size + added)
        if running and turn.calls == 1:  # with tools, the guesses are too rough to keep
            self.running = True
        return running


def _input(usage: Usage) -> int:
    return (usage.total_tokens or 0) - (usage.output_tokens or 0)


def _since(before: Usage, now: Usage) -> Usage:
    if (now.total_tokens or 0) < (before.total_tokens or 0):  # the count has begun again
        return now
    input, output, read, written = (
        None if new is None else max(0, new - (old or 0))
        for old, new in zip(astuple(before)[:4], astuple(now)[:4], strict=True)
    )
    return Usage(input, output, read, written)
