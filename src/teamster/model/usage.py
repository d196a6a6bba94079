"""Tokens and cost."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TypeVar

from teamster.model.dataclass import dataclass
from teamster.model.values import as_mapping

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens and cost. A figure that the agent does not report is None, never 0. Add two with `+`."""

    input_tokens: int | None = None
    """Tokens sent to the model, not counting those read from or written to the cache."""
    output_tokens: int | None = None
    """Tokens that the model produced."""
    cache_read_tokens: int | None = None
    """Input tokens that were read from the provider's cache."""
    cache_write_tokens: int | None = None
    """Input tokens that were written to the provider's cache."""
    cost_usd: float | None = None
    """The cost in US dollars. None if a model that was used has no known price."""
    cost_estimated: bool = False
    """True if teamster worked out the cost from prices, because the agent reported none."""

    def __add__(self, other: Usage) -> Usage:
        # If one part has no price, a sum of the rest would be mistaken for the total.
        unpriced = any(part.cost_usd is None and part.total_tokens for part in (self, other))
        cost = None if unpriced else _add(self.cost_usd, other.cost_usd)
        return Usage(
            _add(self.input_tokens, other.input_tokens),
            _add(self.output_tokens, other.output_tokens),
            _add(self.cache_read_tokens, other.cache_read_tokens),
            _add(self.cache_write_tokens, other.cache_write_tokens),
            cost,
            cost is not None and (self.cost_estimated or other.cost_estimated),
        )

    @property
    def total_tokens(self) -> int | None:
        """The sum of the four token counts. None if the agent reported none of them."""
        counts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)
        known = [count for count in counts if count is not None]
        return sum(known) if known else None


def _add(left: _Number | None, right: _Number | None) -> _Number | None:
    return right if left is None else left if right is None else left + right


@dataclass(frozen=True, slots=True)
class Price:
    """A model's prices, in US dollars for a million tokens."""

    input: float
    """The price of input tokens."""
    output: float
    """The price of output tokens."""
    cache_read: float | None = None
    """The price of tokens read from the cache. By default, the input price."""
    cache_write: float | None = None
    """The price of tokens written to the cache. By default, the input price."""

    def cost(self, usage: Usage) -> float:
        """The cost of `usage` at these prices, in US dollars."""
        parts = (
            (usage.input_tokens, self.input),
            (usage.output_tokens, self.output),
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self.cache_write),
        )
        return sum((tokens or 0) * (self.input if price is None else price) for tokens, price in parts) / 1e6


def as_prices(value: object) -> dict[str, Price]:
    prices = dict(as_mapping(value))
    for model, price in prices.items():
        if not isinstance(price, Price):
            raise TypeError(f"{model} must be a Price, not {type(price).__name__}")
        for name in ("input", "output", "cache_read", "cache_write"):
            dollars = getattr(price, name)
            left_out = dollars is None and name.startswith("cache")
            if not (left_out or (type(dollars) in (int, float) and 0 <= dollars < float("inf"))):
                raise ValueError(f"{model}: {name} must be a number, 0 or above")
    return prices


@dataclass(frozen=True, slots=True)
class UsageWindow:
    """One quota of a subscription."""

    name: str
    """`five_hour`, `weekly`, or the agent's own name for the quota."""
    used_percent: float
    """How much of the quota is used, where 100 is all of it."""
    resets_at: datetime | None = None
    """When the quota resets, if the agent says."""
    duration: timedelta | None = None
    """The length of the quota's period, if known."""
    model: str | None = None
    """The model family, such as `opus`, if the quota counts only that family."""


@dataclass(frozen=True, slots=True)
class PlanUsage:
    """A subscription's quotas, as the agent reports them."""

    windows: tuple[UsageWindow, ...]
    """One entry for each quota."""
    as_of: datetime
    """When the figures were read."""
    plan: str | None = None
    """The name of the subscription plan, if the agent says."""
    credits: float | None = None
    """What is left to spend beyond the quotas, in the vendor's unit."""
