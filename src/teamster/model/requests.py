"""What an agent asks, and the answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field
from enum import StrEnum
from typing import ClassVar, Literal

from teamster.model.dataclass import dataclass
from teamster.model.tools import ToolCall


class AnswerKind(StrEnum):
    """A kind of answer. A request lists those that it accepts in its `options`."""

    ALLOW = "allow"
    """`Allow()`."""
    ALLOW_ALWAYS = "allow_always"
    """`Allow(always=True)`."""
    DENY = "deny"
    """`Deny()`."""
    REPLY = "reply"
    """`Reply(...)`."""
    WITHDRAW = "withdraw"
    """`Withdraw()`."""


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """The agent asks for permission to run a tool call. Answer with `Allow`, `Deny` or `Withdraw`."""

    id: str
    """The id to give to `Session.answer`. No other request ever has it."""
    tool: ToolCall
    """The call that the agent wants to run."""
    options: tuple[AnswerKind, ...] = (AnswerKind.ALLOW, AnswerKind.ALLOW_ALWAYS, AnswerKind.DENY, AnswerKind.WITHDRAW)
    """The kinds of answer that this request accepts."""
    plan: str | None = None
    """The plan, if the agent is asking to leave its plan mode and carry that plan out."""
    type: Literal["permission"] = field(default="permission", repr=False, kw_only=True)
    """The class's tag in JSON."""


@dataclass(frozen=True, slots=True)
class Question:
    """One question in a `QuestionRequest`."""

    text: str
    """The question itself."""
    choices: dict[str, str] = field(default_factory=dict)
    """The suggested answers, each label with its description. Free text is always a valid answer too."""
    multiple: bool = False
    """True if several choices may be picked."""
    header: str = ""
    """A short title for the question."""


@dataclass(frozen=True, slots=True)
class QuestionRequest:
    """The agent asks the user something. Answer with `Reply`, or decline with `Deny`."""

    id: str
    """The id to give to `Session.answer`. No other request ever has it."""
    questions: tuple[Question, ...]
    """The questions, in the order in which a `Reply` answers them."""
    tool: ToolCall | None = None
    """The tool call that asks the questions, if the agent shows one."""
    options: tuple[AnswerKind, ...] = (AnswerKind.REPLY, AnswerKind.DENY, AnswerKind.WITHDRAW)
    """The kinds of answer that this request accepts."""
    type: Literal["question"] = field(default="question", repr=False, kw_only=True)
    """The class's tag in JSON."""


Request = PermissionRequest | QuestionRequest
"""Something that the agent waits to have answered."""


@dataclass(frozen=True, slots=True)
class Allow:
    """The answer that lets a tool call run."""

    always: bool = False
    """Also allow the same command, files or MCP tool for the rest of this session."""
    type: Literal["allow"] = field(default="allow", repr=False, kw_only=True)
    """The class's tag in JSON."""

    @property
    def kind(self) -> AnswerKind:
        """This answer's kind, to look for in a request's `options`."""
        return AnswerKind.ALLOW_ALWAYS if self.always else AnswerKind.ALLOW


@dataclass(frozen=True, slots=True)
class Deny:
    """The answer that refuses a tool call, or declines a question."""

    message: str = ""
    """A reason for the model to read, if the agent's protocol can carry one."""
    type: Literal["deny"] = field(default="deny", repr=False, kw_only=True)
    """The class's tag in JSON."""
    kind: ClassVar[AnswerKind] = AnswerKind.DENY
    """This answer's kind, to look for in a request's `options`."""


@dataclass(frozen=True, slots=True)
class Withdraw:
    """The answer that closes a request without a decision. The tool call does not run."""

    type: Literal["withdraw"] = field(default="withdraw", repr=False, kw_only=True)
    """The class's tag in JSON."""
    kind: ClassVar[AnswerKind] = AnswerKind.WITHDRAW
    """This answer's kind, to look for in a request's `options`."""


@dataclass(frozen=True, slots=True, init=False)
class Reply:
    """The answers to a `QuestionRequest`, one for each question in order: `Reply("Blue", ["cats", "dogs"])`."""

    answers: tuple[tuple[str, ...], ...]
    """For each question, the chosen labels or the free text."""
    type: Literal["reply"] = field(default="reply", repr=False, kw_only=True)
    """The class's tag in JSON."""
    kind: ClassVar[AnswerKind] = AnswerKind.REPLY
    """This answer's kind, to look for in a request's `options`."""

    def __init__(self, *answers: str | Sequence[str]) -> None:
        chosen = tuple(tuple(answer) if isinstance(answer, list | tuple) else (answer,) for answer in answers)
        object.__setattr__(self, "answers", chosen)
        object.__setattr__(self, "type", "reply")


Answer = Allow | Deny | Reply | Withdraw
"""What `Session.answer` takes, and what an `on_request` function returns."""

RequestHandler = Callable[[Request], Answer | Awaitable[Answer]]
"""An `on_request` function. A plain one runs in a thread. If it raises, the request is denied."""
