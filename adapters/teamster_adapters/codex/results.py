"""Codex's errors and token counts."""

import re
from datetime import datetime

from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, get, mapping, text
from teamster.wire.framing import Frame, parse

_KINDS = {
    "unauthorized": ErrorKind.AUTH,
    "usageLimitExceeded": ErrorKind.RATE_LIMIT,
    "rateLimitExceeded": ErrorKind.RATE_LIMIT,
    "apiKeySpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "projectSpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "organizationSpendLimitExceeded": ErrorKind.RATE_LIMIT,
    "serverOverloaded": ErrorKind.OVERLOADED,
}
_STOPS = {"completed": StopReason.COMPLETED, "interrupted": StopReason.CANCELLED}
_COUNTS = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")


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
    return TurnError.from_status(status, message, resets_at if status == 429 else None)


def attempts(error: Frame) -> tuple[int | None, int | None]:
    found = re.search(r"(\d+)/(\d+)", text(error, "message"))
    return (int(found[1]), int(found[2])) if found else (None, None)


def ending(turn: Frame, resets_at: datetime | None) -> tuple[StopReason, TurnError | None]:
    if stop := _STOPS.get(text(turn, "status")):
        return stop, None
    return StopReason.FAILED, error_from(mapping(turn, "error"), resets_at)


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
