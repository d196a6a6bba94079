"""What an agent asks, and the answers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Literal

from teamster.model.tools import ToolCall


class AnswerKind(StrEnum):
    ALLOW = "allow"
    ALLOW_ALWAYS = "allow_always"
    DENY = "deny"
    REPLY = "reply"
    WITHDRAW = "withdraw"


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """The agent wants to run `tool`."""

    id: str
    tool: ToolCall
    options: tuple[AnswerKind, ...] = (AnswerKind.ALLOW, AnswerKind.ALLOW_ALWAYS, AnswerKind.DENY, AnswerKind.WITHDRAW)
    plan: str | None = None
    """Set when it asks to leave its plan mode and carry out this plan."""
    type: Literal["permission"] = field(default="permission", repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Question:
    """Free text is always a valid answer, whatever the `choices`, which map each label to its description."""

    text: str
    choices: dict[str, str] = field(default_factory=dict)
    multiple: bool = False
    header: str = ""


@dataclass(frozen=True, slots=True)
class QuestionRequest:
    """The agent asks the user something. `Deny` declines to answer."""

    id: str
    questions: tuple[Question, ...]
    tool: ToolCall | None = None
    """The call that asks, where the agent shows one."""
    options: tuple[AnswerKind, ...] = (AnswerKind.REPLY, AnswerKind.DENY, AnswerKind.WITHDRAW)
    type: Literal["question"] = field(default="question", repr=False, kw_only=True)


Request = PermissionRequest | QuestionRequest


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


@dataclass(frozen=True, slots=True, init=False)
class Reply:
    """One answer for each question, in order: `Reply("Blue", ["cats", "dogs"])`."""

    answers: tuple[tuple[str, ...], ...]
    type: Literal["reply"] = field(default="reply", repr=False, kw_only=True)
    kind: ClassVar[AnswerKind] = AnswerKind.REPLY

    def __init__(self, *answers: str | Sequence[str]) -> None:
        chosen = tuple(tuple(answer) if isinstance(answer, list | tuple) else (answer,) for answer in answers)
        object.__setattr__(self, "answers", chosen)
        object.__setattr__(self, "type", "reply")


Answer = Allow | Deny | Reply | Withdraw

RequestHandler = Callable[[Request], Answer | Awaitable[Answer]]
