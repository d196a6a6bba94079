"""Read a `result` frame: how the turn ended, and what it used."""

from __future__ import annotations

from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import Used

_ERROR_KINDS = {
    "authentication_failed": ErrorKind.AUTH,
    "rate_limit": ErrorKind.RATE_LIMIT,
    "overloaded": ErrorKind.OVERLOADED,
}


def turn_error(label: str, status: int | None, message: str) -> TurnError:
    """`label` is Claude Code's own word for the failure."""
    if label in _ERROR_KINDS:
        return TurnError(_ERROR_KINDS[label], message, status)
    return TurnError.from_status(status, message)


def ending(result: Frame, error_label: str) -> tuple[StopReason, TurnError | None]:
    # The subtype misleads: an API failure says "success", and a cancel has `is_error`.
    reason = text(result, "terminal_reason")
    if reason.startswith("aborted"):
        return StopReason.CANCELLED, None
    if reason in ("max_turns", "budget_exhausted") or result.get("stop_reason") == "max_tokens":
        return StopReason.LIMIT, None
    if result.get("stop_reason") == "refusal" or text(result, "prompt_ending", "kind") == "blocked_by_hook":
        return StopReason.REFUSED, None
    if result.get("is_error"):
        message = text(result, "result") or "; ".join(texts(result, "errors")) or reason or "the turn failed"
        return StopReason.FAILED, turn_error(error_label, count(result, "api_error_status"), message)
    return StopReason.COMPLETED, None


def usage(result: Frame) -> list[Used]:
    # `usage` leaves out subagents, and `modelUsage` and `total_cost_usd` run on from turn to turn.
    if "model_usage_since_last_result" in result:
        names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
        by_model = mapping(result, "model_usage_since_last_result")
        return [Used(_usage(used, names), model) for model, used in by_model.items()]
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return [Used(_usage(mapping(result, "usage"), names))]


def _usage(used: object, names: tuple[str, str, str, str]) -> Usage:
    input, output, cache_read, cache_write = (count(used, name) for name in names)
    return Usage(input, output, cache_read, cache_write, number(used, "costUSD"))
