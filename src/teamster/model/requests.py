"""What an agent asks, and the answers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Literal

from teamster.model.tools import ToolCall


class AnswerKind(StrEnum):
    ALLOW = "allow"
    ALLOW_ALWAYS = "allow_always"
    DENY = "deny"
    WITHDRAW = "withdraw"


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """The agent wants to run `tool`."""

    id: str
    tool: ToolCall
    options: tuple[AnswerKind, ...] = (AnswerKind.ALLOW, AnswerKind.ALLOW_ALWAYS, AnswerKind.DENY, AnswerKind.WITHDRAW)
    type: Literal["permission"] = field(default="permission", repr=False, kw_only=True)


Request = PermissionRequest


@dataclass(frozen=True, slots=True)
class Allow:
    """Run the tool. With `always`, the same call is not asked about again in this session."""

    always: bool = False
    type: Literal["allow"] = field(default="allow", repr=False, kw_only=True)

    @property
    def kind(self) -> AnswerKind:
        return AnswerKind.ALLOW_ALWAYS if self.always else AnswerKind.ALLOW


@dataclass(frozen=True, slots=True)
class Deny:
    """Refuse. The model reads `message` on wires that carry one."""

    message: str = ""
    type: Literal["deny"] = field(default="deny", repr=False, kw_only=True)
    kind: ClassVar[AnswerKind] = AnswerKind.DENY


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Close the request without a decision. The tool does not run."""

    type: Literal["withdraw"] = field(default="withdraw", repr=False, kw_only=True)
    kind: ClassVar[AnswerKind] = AnswerKind.WITHDRAW


Answer = Allow | Deny | Withdraw

RequestHandler = Callable[[Request], Answer | Awaitable[Answer]]
