"""What the model providers' errors mean. Any agent may call any provider, so this belongs to no adapter.

The words count too, since most agents pass on only an error's text, and one HTTP status may have several causes.
"""

import re

from teamster.model.patterns import lazy_pattern

# Not "exceeded your current quota" alone, which Google also says of a limit for each minute.
_SPENT = lazy_pattern(
    r"insufficient[_ ](quota|credits?|balance|funds)|billing_(error|hard_limit|not_active)|payment required"
    r"|credit balance is too low|out of (credits|extra usage)|used all available credits|credits are depleted"
    r"|(spend|spending|usage)[_ ](limit|cap)s?\b|budget[_ ](has been )?exceeded|key limit exceeded"
    r"|arrearage|account is in good standing|bill ?(is )?overdue"
    r"|exceeded your current quota.*platform\.openai\.com",
    re.IGNORECASE | re.DOTALL,
)
_CONTEXT_FULL = lazy_pattern(
    r"context[_ ](length|window|size|limit)[_ ](is |was )?exceeded|exceeds? (the |model's |available )*context"
    r"|maximum (context|prompt) length|(prompt|input) is too long|prompt too long|request_too_large"
    r"|(input|prompt) token count.{0,40}exceeds|exceeded model token limit|model_max_prompt_tokens_exceeded"
    r"|too large for model with \d+ maximum context|context overflow|prompt as too long"
    r"|prompt exceeds max length|reduce the length of the messages|maximum allowed input length|configured context size"
    r"|(longer|greater) than the (model'?s )?context length|context window exceeds limit"
    r"|range of input length should be",
    re.IGNORECASE,
)
_REJECTED_CREDENTIAL = lazy_pattern(
    r"invalid[_ ](x-)?api[_ -]key|incorrect api key|api[_ ]key[_ ](not valid|invalid|expired)|invalid_grant"
    r"|token (has |was |is )?(been )?(expired|revoked)|organization has been disabled|account_deactivated",
    re.IGNORECASE,
)
_RATE_LIMITED = lazy_pattern(r"rate[_ -]?limit|too many requests|resource[_ ]exhausted|(?<!disk )quota", re.IGNORECASE)
_OVERLOADED = lazy_pattern(r"overloaded", re.IGNORECASE)
_BY_STATUS = {401: "auth", 413: "context", 429: "rate_limit", 503: "overloaded", 529: "overloaded"}


def is_spent(status: int | None, message: str) -> bool:
    """Whether the account's credit or allowance is used up, so that a retry cannot succeed."""
    return status == 402 or bool(status != 401 and _SPENT.search(message))


def is_vague(kind: str, status: int | None) -> bool:
    """Whether `kind` is only a default, so that an agent's own words for the error know better."""
    return kind == "provider" or (kind == "auth" and status == 403)


def kind_of(status: int | None, message: str) -> str:
    """The value of the `ErrorKind` for a provider's error."""
    if is_spent(status, message):
        return "rate_limit"
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    by_words = (
        (_CONTEXT_FULL, "context"),
        (_REJECTED_CREDENTIAL, "auth"),
        (_RATE_LIMITED, "rate_limit"),
        (_OVERLOADED, "overloaded"),
    )
    otherwise = "auth" if status == 403 else "provider"  # the account or its organisation is not allowed
    return next((kind for pattern, kind in by_words if pattern.search(message)), otherwise)
