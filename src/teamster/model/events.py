"""What a session reports. New classes and enum members may come in any release."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar, Self

from teamster.model.agents import SessionInfo
from teamster.model.history import HistoryMessage
from teamster.model.requests import Answer, Request
from teamster.model.tools import PlanStep, ToolCall
from teamster.model.turns import Prompt, Status, StopReason, TurnError
from teamster.model.usage import PlanUsage, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    type: ClassVar[str]

    sequence: int = 0
    """Counts from 1 within the session."""
    at: datetime = datetime.fromtimestamp(0, UTC)  # noqa: RUF009 (immutable)
    """When teamster read it."""
    session_id: str = ""
    turn_id: str | None = None
    """None outside a turn."""
    parent_tool_id: str | None = None
    """Inside a subagent, the call that started it."""
    extensions: dict[str, Any] = field(default_factory=dict)
    """Vendor data. Its shape is the agent's, and may change with the agent's version."""

    def to_dict(self) -> dict[str, Any]:
        """JSON-ready data, with a snake_case `type`."""
        from teamster.model import codec

        return {"type": self.type, **codec.dump(self)}

    def to_json(self) -> str:
        import orjson

        return orjson.dumps(self.to_dict()).decode()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The event that `to_dict` gave. Raises `InvalidRequest` for anything else."""
        from teamster.model import codec

        return codec.load_tagged(cls, _CLASSES, data)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        from teamster.model import codec

        return cls.from_dict(codec.parse(text))


@dataclass(frozen=True, slots=True)
class TurnStarted(Event):
    type = "turn_started"
    prompt: Prompt | None = None
    """None when the agent began the turn itself."""


@dataclass(frozen=True, slots=True)
class TurnEnded(Event):
    type = "turn_ended"
    stop: StopReason
    inferred: bool = False
    """True when the agent never said so: it died, was closed, or ignored a cancel."""
    error: TurnError | None = None
    usage: Usage = field(default_factory=Usage)
    fork_point: str | None = None
    local: bool = False
    """The prompt never reached the agent, so it is no part of the history: a command of ours, or a blocked prompt."""


@dataclass(frozen=True, slots=True)
class Retrying(Event):
    """A call to the model failed, and the agent will try again."""

    type = "retrying"
    error: TurnError
    attempt: int | None = None
    max_attempts: int | None = None
    delay_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class UserMessage(Event):
    """More was sent within the turn. With the id of the turn's own prompt, it is what was sent in that one's place."""

    type = "user_message"
    prompt: Prompt


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    type = "text_delta"
    text: str
    message_id: str = ""


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    type = "reasoning_delta"
    text: str
    message_id: str = ""


@dataclass(frozen=True, slots=True)
class MessageEnded(Event):
    type = "message_ended"
    message_id: str
    discarded: bool = False
    """A retry voided the message: remove the deltas that have this `message_id`."""


@dataclass(frozen=True, slots=True)
class CommandOutput(Event):
    """What a slash command printed. No model wrote it."""

    type = "command_output"
    text: str


@dataclass(frozen=True, slots=True)
class ToolUpdated(Event):
    type = "tool_updated"
    tool: ToolCall
    """The whole call. It replaces any earlier snapshot with this id."""


@dataclass(frozen=True, slots=True)
class ToolOutputDelta(Event):
    """More of a running tool's output. The final snapshot has the whole, and may differ from these."""

    type = "tool_output_delta"
    tool_id: str
    text: str


@dataclass(frozen=True, slots=True)
class PlanUpdated(Event):
    """The agent's whole task list."""

    type = "plan_updated"
    steps: tuple[PlanStep, ...]


@dataclass(frozen=True, slots=True)
class PlanProposed(Event):
    """The plan that the agent made in its plan mode, in Markdown."""

    type = "plan_proposed"
    plan: str


@dataclass(frozen=True, slots=True)
class RequestOpened(Event):
    type = "request_opened"
    request: Request


@dataclass(frozen=True, slots=True)
class RequestClosed(Event):
    type = "request_closed"
    request_id: str
    answer: Answer
    """`Withdraw` also when the agent, a cancel or the turn's end closed it."""


@dataclass(frozen=True, slots=True)
class StatusChanged(Event):
    type = "status_changed"
    status: Status


@dataclass(frozen=True, slots=True)
class SessionUpdated(Event):
    type = "session_updated"
    info: SessionInfo


@dataclass(frozen=True, slots=True)
class QueueChanged(Event):
    type = "queue_changed"
    queue: tuple[Prompt, ...]


class HistoryChange(StrEnum):
    ROLLBACK = "rollback"
    CLEAR = "clear"
    LOADED = "loaded"
    """The history is now `messages`, which came from another conversation."""
    HANDOFF = "handoff"
    """The history is as it was, and `agent` goes on with it."""


@dataclass(frozen=True, slots=True)
class HistoryChanged(Event):
    type = "history_changed"
    change: HistoryChange
    removed_turn_ids: tuple[str, ...] = ()
    messages: tuple[HistoryMessage, ...] = ()
    partial: bool = False
    """The conversation began before `messages`, and only its agent knows that part."""
    agent: str | None = None
    error: TurnError | None = None
    """What made a fallback hand it over."""


@dataclass(frozen=True, slots=True)
class CompactionStarted(Event):
    type = "compaction_started"
    automatic: bool = False


@dataclass(frozen=True, slots=True)
class ContextCompacted(Event):
    type = "context_compacted"
    tokens_before: int | None = None
    tokens_after: int | None = None
    automatic: bool = False
    summary: str | None = None
    """Where teamster did the compacting."""


@dataclass(frozen=True, slots=True)
class PlanUsageUpdated(Event):
    type = "plan_usage_updated"
    usage: PlanUsage


@dataclass(frozen=True, slots=True)
class ContextUsage(Event):
    type = "context_usage"
    used_tokens: int
    window_tokens: int | None = None


class DiagnosticLevel(StrEnum):
    INFO = "info"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Diagnostic(Event):
    """Something worth a line in a log. The session goes on."""

    type = "diagnostic"
    code: str
    message: str
    level: DiagnosticLevel = DiagnosticLevel.WARNING


# Slotted dataclasses are built twice, and `__subclasses__` would list the discarded first drafts too.
_CLASSES = {kind.type: kind for kind in list(globals().values()) if Event in getattr(kind, "__bases__", ())}
