"""Read a `result` frame: how the turn ended."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.wire.fields import count, text, texts
from teamster.wire.framing import Frame

COMMAND_FAILED = "command_failed"
"""Our own label, since the result of a slash command that failed is not marked as an error."""
_ERROR_KINDS = {
    "authentication_failed": ErrorKind.AUTH,
    "rate_limit": ErrorKind.RATE_LIMIT,
    "overloaded": ErrorKind.OVERLOADED,
}


def turn_error(label: str, status: int | None, message: str, resets_at: datetime | None) -> TurnError:
    """`label` is Claude Code's own word for the failure."""
    error = (
        TurnError(_ERROR_KINDS[label], message, status)
        if label in _ERROR_KINDS
        else TurnError.from_status(status, message)
    )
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
