"""Read a model call's outcome: how it ended, and what it used."""

import re

from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.fields import count, mapping, number, text
from teamster.wire.framing import Frame

# The status is only in the text: "401 ...", "429: ..." or "openai API error (500): ...".
_STATUS = re.compile(r'^([45]\d\d)\b|^[^{]*?\(([45]\d\d)\)|"code\\?": ?([45]\d\d)\b')
_LOGGED_OUT = ("No API key", "Authentication failed")
_STOPS = {"aborted": StopReason.CANCELLED, "length": StopReason.LIMIT}


def turn_error(message: str) -> TurnError:
    if message.startswith(_LOGGED_OUT):
        return TurnError(ErrorKind.AUTH, message.partition("\n")[0])
    found = _STATUS.search(message)
    return TurnError.from_status(int(found[found.lastindex or 0]) if found else None, message)


def ending(message: Frame) -> tuple[StopReason, TurnError | None]:
    reason = text(message, "stopReason")
    if reason == "error":
        return StopReason.FAILED, turn_error(text(message, "errorMessage") or "the model call failed")
    return _STOPS.get(reason, StopReason.COMPLETED), None


def usage(holder: Frame) -> Usage | None:
    """pi writes 0 for what it does not know: the tokens of a failed call, and the cost of a model with no price."""
    used = mapping(holder, "usage")
    input, output, cache_read, cache_write = (
        count(used, key) for key in ("input", "output", "cacheRead", "cacheWrite")
    )
    found = Usage(input, output, cache_read, cache_write, number(used, "cost", "total") or None)
    return found if found.total_tokens else None
