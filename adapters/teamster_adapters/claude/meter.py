"""Tokens and cost for each turn, and how full the context is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from teamster.model.events import ContextUsage
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Used

_API_NAMES = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CLI_NAMES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class Meter:
    def __init__(self, spent: float | None) -> None:
        self.spent = spent
        """The running total of the cost. It carries over a resume, so it is then unknown at first."""
        self._last_call: dict[str, int] = {}
        self._window: int | None = None

    def model_call(self, usage: Frame, new: bool = False) -> None:
        """The latest call of the main thread holds the whole context, so no request is needed to measure it."""
        known = {name: tokens for name in _API_NAMES if (tokens := count(usage, name))}
        self._last_call = known if new else self._last_call | known

    def forget_context(self) -> None:
        self._last_call = {}

    def result(self, result: Frame, model: str | None) -> Iterator[Signal]:
        # `usage` leaves out subagents, and `modelUsage` and `total_cost_usd` run on from turn to turn.
        if "model_usage_since_last_result" in result:
            by_model = mapping(result, "model_usage_since_last_result")
            parts = [Used(_usage(used, _CLI_NAMES), name) for name, used in by_model.items()]
            priced = any("costUSD" in mapping(by_model, name) for name in by_model)
        else:
            parts, priced = [Used(_usage(mapping(result, "usage"), _API_NAMES))], False
        before, self.spent = self.spent, number(result, "total_cost_usd")
        if not priced and len(parts) == 1 and before is not None and self.spent is not None and self.spent > before:
            parts[0].usage = replace(parts[0].usage, cost_usd=self.spent - before)
        yield from parts
        self._window = count(result, "modelUsage", model or "", "contextWindow") or self._window
        if self._last_call and "modelUsage" in result:
            yield ContextUsage(sum(self._last_call.values()), self._window)


def _usage(used: object, names: tuple[str, str, str, str]) -> Usage:
    input, output, cache_read, cache_write = (count(used, name) for name in names)
    # For a model that it does not know, Claude Code makes a cost up from another's prices.
    cost = None if text(used, "costBasis") == "unknown" else number(used, "costUSD")
    return Usage(input, output, cache_read, cache_write, cost)
