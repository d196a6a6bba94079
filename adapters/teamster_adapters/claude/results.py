"""How a turn ended, what it used, and how full the context is."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from teamster.model.events import ContextUsage
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Used

COMMAND_FAILED = "command_failed"
"""Our own label, since the result of a slash command that failed is not marked as an error."""
_ERROR_KINDS = {
    "authentication_failed": ErrorKind.AUTH,
    "rate_limit": ErrorKind.RATE_LIMIT,
    "overloaded": ErrorKind.OVERLOADED,
}
_API_NAMES = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CLI_NAMES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def turn_error(label: str, status: int | None, message: str, resets_at: datetime | None) -> TurnError:
    """`label` is Claude Code's own word for the failure."""
    kind = _ERROR_KINDS.get(label)
    error = TurnError(kind, message, status) if kind else TurnError.from_status(status, message)
    return replace(error, resets_at=resets_at) if error.kind == ErrorKind.RATE_LIMIT else error


def ending(result: Frame, error_label: str, resets_at: datetime | None) -> tuple[StopReason, TurnError | None]:
    # The subtype misleads: an API failure says "success", and a cancel has `is_error`.
    reason = text(result, "terminal_reason")
    if reason.startswith("aborted"):
        return StopReason.CANCELLED, None
    if reason in ("max_turns", "budget_exhausted") or result.get("stop_reason") == "max_tokens":
        return StopReason.LIMIT, None
    if result.get("stop_reason") == "refusal" or text(result, "prompt_ending", "kind") == "blocked_by_hook":
        return StopReason.REFUSED, None
    if result.get("subtype") == "error_max_structured_output_retries":
        return StopReason.COMPLETED, None  # the engine says what is wrong with the last try
    if result.get("is_error") or error_label == COMMAND_FAILED:
        message = text(result, "result") or "; ".join(texts(result, "errors")) or reason or "the turn failed"
        return StopReason.FAILED, turn_error(error_label, count(result, "api_error_status"), message, resets_at)
    return StopReason.COMPLETED, None


class UsageMeter:
    def __init__(self, spent: float | None) -> None:
        self.spent = spent
        """The running total of the cost. The total carries over a resume, and is then None until it is reported."""
        self.last_call: dict[str, int] = {}
        self._window: int | None = None

    def model_call(self, usage: Frame, new: bool = False) -> None:
        """The latest call of the main thread holds the whole context, so no request is needed to measure it."""
        known = {name: tokens for name in _API_NAMES if (tokens := count(usage, name))}
        self.last_call = known if new else self.last_call | known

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
        if self.last_call and "modelUsage" in result:
            yield ContextUsage(sum(self.last_call.values()), self._window)


def _usage(used: object, names: tuple[str, str, str, str]) -> Usage:
    input, output, cache_read, cache_write = (count(used, name) for name in names)
    # For a model that it does not know, Claude Code makes a cost up from another's prices.
    cost = None if text(used, "costBasis") == "unknown" else number(used, "costUSD")
    return Usage(input, output, cache_read, cache_write, cost)
