"""Codex's errors and token counts."""

import re
from datetime import datetime

from teamster.model.patterns import lazy_pattern
from teamster.model.turns import ErrorKind, LimitKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, get, mapping, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import TurnDone

_KINDS = {
    "unauthorized": ErrorKind.AUTH,
    "usageLimitExceeded": ErrorKind.RATE_LIMIT,
    "rateLimitExceeded": ErrorKind.RATE_LIMIT,
    "apiKeySpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "projectSpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "organizationSpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "serverOverloaded": ErrorKind.OVERLOADED,
    "flexUnavailable": ErrorKind.OVERLOADED,
    "policyCapacityUnavailable": ErrorKind.OVERLOADED,
    "contextWindowExceeded": ErrorKind.CONTEXT,
}
_REFUSALS = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied", "content_filter")
_LIMITS = {"sessionBudgetExceeded": LimitKind.BUDGET, "max_output_tokens": LimitKind.OUTPUT}
_INCOMPLETE = lazy_pattern(r"Incomplete response returned, reason: (\w+)")
# Codex refuses every request with the same code, so only the words show that the login is the cause (0.177.3).
_LAPSED = lazy_pattern(
    r"access token could not be refreshed|sign in again|authentication required|token data is not available"
    r"|discovery unauthorized|401 Unauthorized|selected workspace missing|requires a ChatGPT account id"
    r"|sign in to a government workspace",
    re.IGNORECASE,
)
_STOPS = {"completed": StopReason.COMPLETED, "interrupted": StopReason.CANCELLED}
_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")


def login_lapsed(message: str) -> bool:
    return bool(_LAPSED.search(message))


def error_from(error: Frame, resets_at: datetime | None = None) -> TurnError:
    """`resets_at` is when the quota that is used up comes back, if one is."""
    message = text(error, "message") or "the turn failed"
    if details := text(error, "additionalDetails"):
        message = details if message.startswith("Reconnecting") else f"{message}: {details}"
    message = text(parse(message.encode()), "error", "message") or message  # may be the provider's whole reply
    info = get(error, "codexErrorInfo")
    if isinstance(info, str) and info in _KINDS:
        return TurnError(_KINDS[info], message, None, resets_at if _KINDS[info] == ErrorKind.RATE_LIMIT else None)
    status = next((count(cause, "httpStatusCode") for cause in mapping(info).values()), None)
    if status is None and login_lapsed(message):
        return TurnError(ErrorKind.AUTH, message)
    return TurnError.from_status(status, message, resets_at if status == 429 else None)


def attempts(error: Frame) -> tuple[int | None, int | None]:
    found = re.search(r"(\d+)/(\d+)", text(error, "message"))
    return (int(found[1]), int(found[2])) if found else (None, None)


def ending(turn: Frame, resets_at: datetime | None) -> TurnDone:
    """How a turn ended, with no prompt's id. Codex reports a limit or a refusal as a failure."""
    if stop := _STOPS.get(text(turn, "status")):
        return TurnDone(None, stop)
    reported = mapping(turn, "error")
    error = error_from(reported, resets_at)
    incomplete = _INCOMPLETE.search(error.message)
    cause = incomplete[1] if incomplete else text(reported, "codexErrorInfo")
    if cause in _LIMITS or cause in _REFUSALS:
        stop = StopReason.LIMIT if cause in _LIMITS else StopReason.REFUSED
        return TurnDone(None, stop, extensions={"error": reported}, limit=_LIMITS.get(cause))
    return TurnDone(None, StopReason.FAILED, error)


def spent(report: Frame, before: Frame | None) -> Usage | None:
    """What a thread has used since its total was `before`. The same total is often reported twice."""
    counts = [(count(report, "total", name) or 0) - (count(before, name) or 0) for name in _COUNTS]
    if before is None or min(counts) < 0:
        counts = [count(report, "last", name) or 0 for name in _COUNTS]
    input, output, read, written = counts
    if not any(counts):
        return None
    tells_reads, tells_writes = (count(report, "total", name) is not None for name in _COUNTS[2:])
    uncached = max(input - read - written, 0)
    return Usage(uncached, output, read if tells_reads else None, written if tells_writes else None)
