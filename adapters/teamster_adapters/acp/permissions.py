"""ACP's permission requests. Options are chosen by `kind`, since each agent has its own ids."""

import re
from collections.abc import Callable
from typing import Any, Protocol

from teamster.model.dataclass import dataclass
from teamster.model.patterns import lazy_pattern
from teamster.model.requests import Allow, Answer, AnswerKind, Deny
from teamster.wire import jsonrpc
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Send

_SAVED = lazy_pattern(r"permanent|persist|forever|for good|\bsave|global|project|workspace|settings", re.IGNORECASE)


class Pending(Protocol):
    """A request of the agent's that waits for an answer."""

    @property
    def wire_id(self) -> Any: ...

    def response(self, answer: Answer) -> Frame: ...


@dataclass(frozen=True, slots=True)
class OpenRequest:
    """An open request of an agent's own kind. `result` makes the response's result from the answer."""

    wire_id: Any
    result: Callable[[Answer], Frame]

    def response(self, answer: Answer) -> Frame:
        return jsonrpc.response(self.wire_id, self.result(answer))


@dataclass(frozen=True, slots=True)
class OpenPermission:
    """An open `session/request_permission`."""

    wire_id: Any
    options: list[Frame]

    @property
    def offered(self) -> tuple[AnswerKind, ...]:
        # "Always" is kept by teamster. The agent's own may be written to the user's settings, so it is never chosen.
        allowing = (AnswerKind.ALLOW, AnswerKind.ALLOW_ALWAYS) if self._first("allow_once") else ()
        return (*allowing, AnswerKind.DENY, AnswerKind.WITHDRAW)

    def response(self, answer: Answer) -> Frame:
        kind = "allow_once" if isinstance(answer, Allow) else "reject_once" if isinstance(answer, Deny) else None
        option = self._first(kind) if kind else None
        outcome = {"outcome": "selected", "optionId": option["optionId"]} if option else {"outcome": "cancelled"}
        return jsonrpc.response(self.wire_id, {"outcome": outcome})

    def _first(self, kind: str) -> Frame | None:
        # A second option of the same kind may do more, such as change the mode.
        return next((option for option in self.options if option.get("kind") == kind and "optionId" in option), None)


@dataclass(frozen=True, slots=True)
class LastingPermission(OpenPermission):
    """A request that can be allowed only by an option that the agent remembers."""

    @property
    def choice(self) -> Frame | None:
        """The `allow_always` option that lasts the shortest time, by its words."""
        lasting = (each for each in self.options if each.get("kind") == "allow_always" and "optionId" in each)
        return min(lasting, key=lambda each: (_is_saved(each), "session" not in _label(each).lower()), default=None)

    @property
    def is_saved(self) -> bool:
        """Whether `choice` says that it outlasts the session."""
        return _is_saved(self.choice or {})

    def _first(self, kind: str) -> Frame | None:
        return self.choice if kind == "allow_once" else OpenPermission._first(self, kind)


def _label(option: Frame) -> str:
    return f"{text(option, 'optionId')} {text(option, 'name')}".replace("_", " ")


def _is_saved(option: Frame) -> bool:
    return bool(_SAVED.search(_label(option))) and "session" not in _label(option).lower()


def approval(frame: Frame) -> Send:
    """The reply that allows a `session/request_permission` once, for a call that the session has allowed already."""
    return Send(OpenPermission(frame["id"], mappings(frame, "params", "options")).response(Allow()))
