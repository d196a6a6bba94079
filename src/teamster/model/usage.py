"""Tokens and cost."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from teamster.model.values import as_mapping

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Usage:
    """What was used. A figure that the agent does not report is None, never 0."""

    input_tokens: int | None = None
    """Without the tokens read from or written to the cache."""
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False

    def __add__(self, other: Usage) -> Usage:
        # A sum that left out the unpriced part would pass for the whole.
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
        counts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)
        known = [count for count in counts if count is not None]
        return sum(known) if known else None


def _add(left: _Number | None, right: _Number | None) -> _Number | None:
    return right if left is None else left if right is None else left + right


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def cost(self, usage: Usage) -> float:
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
    """One quota of a subscription. `name` is `five_hour`, `weekly`, or the agent's own word."""

    name: str
    used_percent: float
    resets_at: datetime | None = None
    duration: timedelta | None = None
    model: str | None = None
    """The model family, such as `opus`, for a window that counts only that."""


@dataclass(frozen=True, slots=True)
class PlanUsage:
    """A subscription's quotas, as the agent reports them."""

    windows: tuple[UsageWindow, ...]
    as_of: datetime
    plan: str | None = None
    credits: float | None = None
    """What is left to spend beyond the windows, in the vendor's unit."""
