"""Tells by their words which of an unknown agent's settings keep it from asking. ACP has no field for this."""

import re
from collections.abc import Mapping

from teamster.model.agents import ConfigOption
from teamster.model.patterns import lazy_pattern

_MODE_LIKE = lazy_pattern(r"^mode$|approv|permission")
_UNASKING = lazy_pattern(
    r"\b(yolo|auto|autopilot|autonomous|bypass|accept|never|unrestricted|unattended|danger\w*|unsafe|skip|trust\w*"
    r"|turbo|brave|smart approve|(don ?t|no) (ask|confirm|prompt)\w*|full access"
    r"|(allow|approve) all|always (allow|approve))\b"
)
_DESCRIBED_AS_UNASKING = lazy_pattern(
    r"without (any )?(ask|approv|confirm|prompt|permission)"
    r"|auto(matically)? (approv|accept|allow)\w* (all|any|every|file|edit)"
    r"|(skip|bypass)\w* (all )?(permission|approval|confirm)|never ask"
)
_SWITCH = lazy_pattern(
    r"\b(auto ?(approv|accept|allow|confirm|run|exec)|yolo|bypass|skip (perm|confirm|approv)|(allow|approve|trust) all"
    r"|always (allow|approve)|brave|danger)"
)
_OFF = ("false", "off", "no", "disabled")
_USUAL = lazy_pattern(r"\b(default|manual|normal|standard|supervised|approve|confirm|untrusted|on request)\b")
_DESCRIBED_AS_ASKING = lazy_pattern(r"\b(approv|permission|confirm|asks? (before|first|for))")
_IDLE = lazy_pattern(r"\b(plan|planning|chat|architect)\b")


def is_unasking(option: ConfigOption, descriptions: Mapping[str, str]) -> bool:
    """Whether the agent may act without asking while the option has its present value."""
    value = option.value
    if value is None:
        return False
    if _off_value(option):
        return value.lower() not in _OFF and bool(_SWITCH.search(_words(option.id, option.name)))
    return bool(_MODE_LIKE.search(option.id.lower())) and _skips_asking(option, value, descriptions)


def asking_value(option: ConfigOption, descriptions: Mapping[str, str]) -> str | None:
    """The likeliest value with which the agent still works, and asks first."""

    def unlikeliness(value: str) -> tuple[bool, ...]:
        name = _name(option, value)
        asks = _DESCRIBED_AS_ASKING.search(_words(descriptions.get(value, "")))
        return not _USUAL.search(name), not asks, "ask" not in name.split()

    asking = (each for each in option.choices if not _skips_asking(option, each, descriptions))
    working = (each for each in asking if not _IDLE.search(_name(option, each)))
    return _off_value(option) or min(working, key=unlikeliness, default=None)


def _off_value(option: ConfigOption) -> str | None:
    is_switch = len(option.choices) == 2 and option.id != "mode"
    return next((each for each in option.choices if each.lower() in _OFF), None) if is_switch else None


def _skips_asking(option: ConfigOption, value: str, descriptions: Mapping[str, str]) -> bool:
    name = _name(option, value)
    if _UNASKING.search(name):
        return True
    known = _USUAL.search(name) or _IDLE.search(name)  # such a mode's description may say that reads do not ask
    return not known and bool(_DESCRIBED_AS_UNASKING.search(_words(descriptions.get(value, ""))))


def _name(option: ConfigOption, value: str) -> str:
    return _words(re.split("[#/]", value)[-1], option.choices.get(value, ""))


def _words(*names: str) -> str:
    """The words of names such as `acceptEdits` and `full-access`, in lower case with spaces between."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", " ".join(names)).lower()
