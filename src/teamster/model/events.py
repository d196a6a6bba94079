"""What a session reports. New classes and enum members may come in any release."""

from dataclasses import field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar, Self

from teamster.model.agents import SessionInfo
from teamster.model.dataclass import dataclass
from teamster.model.history import HistoryMessage
from teamster.model.requests import Answer, Request
from teamster.model.tools import PlanStep, ToolCall
from teamster.model.turns import LimitKind, Prompt, Status, StopReason, TurnError
from teamster.model.usage import PlanUsage, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """The base class of all that a session reports. Any release may add subclasses, so ignore unknown ones."""

    type: ClassVar[str]
    """The class's name in snake_case, which tags the event in JSON."""

    sequence: int = 0
    """The event's position in its session, counted from 1."""
    at: datetime = datetime.fromtimestamp(0, UTC)
    """When teamster received the event, in UTC."""
    session_id: str = ""
    """The session's id."""
    turn_id: str | None = None
    """The id of the turn that the event belongs to. None outside a turn."""
    parent_tool_id: str | None = None
    """For an event from a subagent, the id of the tool call that started the subagent."""
    extensions: dict[str, Any] = field(default_factory=dict)
    """Vendor data. Its shape is the agent's, and may change with the agent's version."""

    def to_dict(self) -> dict[str, Any]:
        """The event as data that is ready for JSON, with its `type`."""
        from teamster.model import codec

        return {"type": self.type, **codec.dump(self)}

    def to_json(self) -> str:
        """The event as JSON text, with its `type`."""
        import orjson

        return orjson.dumps(self.to_dict()).decode()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild an event from the result of `to_dict`. Raises `InvalidRequest` for any other data."""
        from teamster.model import codec

        return codec.load_tagged(cls, _CLASSES, data)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Rebuild an event from the result of `to_json`. Raises `InvalidRequest` for any other text."""
        from teamster.model import codec

        return cls.from_dict(codec.parse(text))


@dataclass(frozen=True, slots=True)
class TurnStarted(Event):
    """A turn has begun."""

    type = "turn_started"
    prompt: Prompt | None = None
    """The prompt that began the turn. None if the agent began it, as when background work ends."""


@dataclass(frozen=True, slots=True)
class TurnEnded(Event):
    """A turn is over. Every turn that starts has exactly one."""

    type = "turn_ended"
    stop: StopReason
    """Why the turn ended."""
    inferred: bool = False
    """True if the agent never reported the end: it died, was closed, or ignored a cancel."""
    error: TurnError | None = None
    """Why the turn failed, if it did."""
    usage: Usage = field(default_factory=Usage)
    """The tokens and cost of this turn."""
    fork_point: str | None = None
    """The value for `open(fork_at=...)` that branches off after this turn."""
    local: bool = False
    """True for a `Command` or a blocked prompt. The agent never saw the turn, and the history leaves it out."""
    limit: LimitKind | None = None
    """Which limit was reached, if `stop` is `limit`."""


@dataclass(frozen=True, slots=True)
class Retrying(Event):
    """A call to the model failed, and the agent will try again."""

    type = "retrying"
    error: TurnError
    """Why the call failed."""
    attempt: int | None = None
    """The attempt's number, if the agent says."""
    max_attempts: int | None = None
    """How many attempts the agent will make, if it says."""
    delay_seconds: float | None = None
    """How long the agent waits before the next attempt, if it says."""


@dataclass(frozen=True, slots=True)
class UserMessage(Event):
    """A further message was sent to the agent within the turn, such as a steering prompt."""

    type = "user_message"
    prompt: Prompt
    """The message. If it has the id of the turn's own prompt, it was sent in place of that prompt."""


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    """The next piece of the agent's answer."""

    type = "text_delta"
    text: str
    """The text to append."""
    message_id: str = ""
    """The id that all pieces of one message share."""


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    """The next piece of the model's reasoning."""

    type = "reasoning_delta"
    text: str
    """The text to append."""
    message_id: str = ""
    """The id that all pieces of one message share."""


@dataclass(frozen=True, slots=True)
class MessageEnded(Event):
    """One of the agent's messages is over."""

    type = "message_ended"
    message_id: str
    """The id in the message's deltas."""
    discarded: bool = False
    """True if a retry voided the message. Remove the deltas that have this `message_id`."""


@dataclass(frozen=True, slots=True)
class CommandOutput(Event):
    """What a slash command printed. No model wrote it."""

    type = "command_output"
    text: str
    """The printed text."""


@dataclass(frozen=True, slots=True)
class ToolUpdated(Event):
    """A tool call has begun or changed."""

    type = "tool_updated"
    tool: ToolCall
    """The whole call. It replaces any earlier snapshot with this id."""


@dataclass(frozen=True, slots=True)
class ToolOutputDelta(Event):
    """The next piece of a running tool's output. The final `ToolUpdated` has the whole output, which may differ."""

    type = "tool_output_delta"
    tool_id: str
    """The tool call's id."""
    text: str
    """The text to append."""


@dataclass(frozen=True, slots=True)
class PlanUpdated(Event):
    """The agent's task list has changed."""

    type = "plan_updated"
    steps: tuple[PlanStep, ...]
    """The whole list. It replaces the earlier one."""


@dataclass(frozen=True, slots=True)
class PlanProposed(Event):
    """The agent has proposed a plan in its plan mode."""

    type = "plan_proposed"
    plan: str
    """The plan, in Markdown."""


@dataclass(frozen=True, slots=True)
class RequestOpened(Event):
    """The agent is waiting for an answer, from `on_request` or `Session.answer`."""

    type = "request_opened"
    request: Request
    """What the agent asks."""


@dataclass(frozen=True, slots=True)
class RequestClosed(Event):
    """A request is no longer open. Every request that opens has exactly one."""

    type = "request_closed"
    request_id: str
    """The request's id."""
    answer: Answer
    """The answer. It is `Withdraw` too if the agent, a cancel or the turn's end closed the request."""


@dataclass(frozen=True, slots=True)
class StatusChanged(Event):
    """`Session.status` has changed."""

    type = "status_changed"
    status: Status
    """The new status."""


@dataclass(frozen=True, slots=True)
class SessionUpdated(Event):
    """`Session.info` has changed."""

    type = "session_updated"
    info: SessionInfo
    """The new info."""


@dataclass(frozen=True, slots=True)
class QueueChanged(Event):
    """`Session.queue` has changed."""

    type = "queue_changed"
    queue: tuple[Prompt, ...]
    """All the prompts that are now waiting, oldest first."""


class HistoryChange(StrEnum):
    """What a `HistoryChanged` event reports."""

    ROLLBACK = "rollback"
    """The turns in `removed_turn_ids` were dropped."""
    CLEAR = "clear"
    """The history is now empty."""
    LOADED = "loaded"
    """The history is now `messages`, which came from another conversation."""
    HANDOFF = "handoff"
    """The history is unchanged, and `agent` continues the conversation."""


@dataclass(frozen=True, slots=True)
class HistoryChanged(Event):
    """The conversation was rolled back, cleared, replaced, or handed to another agent."""

    type = "history_changed"
    change: HistoryChange
    """Which of those happened."""
    removed_turn_ids: tuple[str, ...] = ()
    """After a rollback, the ids of the dropped turns."""
    messages: tuple[HistoryMessage, ...] = ()
    """For `loaded`, the new history."""
    partial: bool = False
    """True if the conversation began before `messages`, and only the agent knows that earlier part."""
    agent: str | None = None
    """After a handoff, the new agent's id."""
    error: TurnError | None = None
    """After a handoff by `fallback`, the error that caused it."""


@dataclass(frozen=True, slots=True)
class CompactionStarted(Event):
    """The conversation is being summarised, to free its context."""

    type = "compaction_started"
    automatic: bool = False
    """True if the application did not ask for the compaction."""


@dataclass(frozen=True, slots=True)
class ContextCompacted(Event):
    """A summary has replaced the conversation in the model's context."""

    type = "context_compacted"
    tokens_before: int | None = None
    """The context's size before the compaction, if known."""
    tokens_after: int | None = None
    """The context's size after the compaction, if known."""
    automatic: bool = False
    """True if the application did not ask for the compaction."""
    summary: str | None = None
    """The summary, if teamster did the compaction for the agent. Otherwise None."""


@dataclass(frozen=True, slots=True)
class PlanUsageUpdated(Event):
    """The agent has reported its subscription's quotas."""

    type = "plan_usage_updated"
    usage: PlanUsage
    """The latest figures."""


@dataclass(frozen=True, slots=True)
class ContextUsage(Event):
    """The agent has reported how full its context window is."""

    type = "context_usage"
    used_tokens: int
    """The tokens now in the context."""
    window_tokens: int | None = None
    """The size of the context window, if the agent says."""


class DiagnosticLevel(StrEnum):
    """How serious a `Diagnostic` is."""

    INFO = "info"
    """Nothing is wrong."""
    WARNING = "warning"
    """Something failed, or may not work as the application expects."""


@dataclass(frozen=True, slots=True)
class Diagnostic(Event):
    """Something worth a line in a log. The session goes on."""

    type = "diagnostic"
    code: str
    """A name for programs to match, such as `stalled`. docs/api.md lists the codes."""
    message: str
    """An explanation for a person."""
    level: DiagnosticLevel = DiagnosticLevel.WARNING
    """How serious the matter is."""


# Slotted dataclasses are built twice, and `__subclasses__` would list the discarded first versions too.
_CLASSES = {kind.type: kind for kind in list(globals().values()) if Event in getattr(kind, "__bases__", ())}
