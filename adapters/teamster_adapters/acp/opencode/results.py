"""Usage, errors and retries, as opencode's events give them."""

import contextlib
import re
import time
from datetime import UTC, datetime, timedelta

from teamster.model.events import Retrying
from teamster.model.turns import ErrorKind, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text
from teamster.wire.framing import Frame


def usage_of(step: Frame) -> Usage:
    """opencode writes 0 for a price or a count that it does not know."""
    tokens = mapping(step, "tokens")
    output = (count(tokens, "output") or 0) + (count(tokens, "reasoning") or 0)
    read, written = count(tokens, "cache", "read") or None, count(tokens, "cache", "write") or None
    usage = Usage(count(tokens, "input"), output, read, written, number(step, "cost") or None)
    return usage if usage.total_tokens else Usage()


def error_of(error: Frame) -> TurnError:
    data = mapping(error, "data")
    message, status = text(data, "message") or text(error, "name"), count(data, "statusCode")
    if error.get("name") == "ProviderAuthError":
        return TurnError(ErrorKind.AUTH, message)
    return TurnError.from_status(status, message, _reset(mapping(data, "responseHeaders")) if status == 429 else None)


def _reset(headers: Frame) -> datetime | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with contextlib.suppress(ValueError, OverflowError):
            return datetime.now(UTC) + timedelta(seconds=float(text(headers, name)) / unit)
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(text(headers, "retry-after"))
    return None


def retry_of(status: Frame) -> Retrying:
    """A retry has only the provider's words, with no HTTP status."""
    message, due = text(status, "message"), number(status, "next")
    kind = ErrorKind.PROVIDER
    if re.search(r"rate.?limit|too many requests", message, re.IGNORECASE):
        kind = ErrorKind.RATE_LIMIT
    elif "overloaded" in message.lower():
        kind = ErrorKind.OVERLOADED
    delay = None if due is None else max(0.0, due / 1000 - time.time())
    return Retrying(TurnError(kind, message), count(status, "attempt"), None, delay)
