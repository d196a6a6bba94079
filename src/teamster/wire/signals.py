"""What a decoder tells the engine.

A signal states what the agent said; the engine decides what that means for the turn. An `Event` is a signal too: the
engine adds the session's and the turn's ids and passes the event on. A signal's `parent` is the id of the tool call
that started the subagent from which the signal comes, and None for the agent itself.
"""

from dataclasses import field
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.events import Diagnostic, DiagnosticLevel, Event
from teamster.model.requests import Request
from teamster.model.tools import ToolCall
from teamster.model.turns import LimitKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire.framing import Frame


@dataclass(slots=True)
class Text:
    """More of the answer, or of the reasoning."""

    text: str
    """The new piece of text."""
    message_id: str = ""
    """The agent's own id for the message. A new id ends the message before."""
    reasoning: bool = False
    """Whether the text is reasoning, and not the answer."""
    parent: str | None = None
    """The id of the subagent's tool call, if this comes from a subagent."""


@dataclass(slots=True)
class MessageDone:
    """The message that was streaming has ended."""

    discarded: bool = False
    """The message's text is void, as before a retry."""
    parent: str | None = None
    """The id of the subagent's tool call, if this comes from a subagent."""


@dataclass(slots=True)
class ToolSeen:
    """The latest snapshot of a tool call."""

    tool: ToolCall
    """The whole call as it now stands."""
    parent: str | None = None
    """The id of the subagent's tool call, if this comes from a subagent."""
    extensions: Frame = field(default_factory=dict)
    """The agent's own fields, for the event's `extensions`."""


@dataclass(slots=True)
class Asked:
    """The agent waits for `Adapter.answer`, which is called exactly once unless `Retracted` comes first."""

    request: Request
    """The request, with the id that `Adapter.answer` will be given."""
    parent: str | None = None
    """The id of the subagent's tool call, if this comes from a subagent."""
    routine: bool = False
    """The agent would have gone ahead, as for a read in the project, and asks only because the session is `guarded`."""


@dataclass(slots=True)
class Retracted:
    """The agent no longer waits for an answer to this request."""

    request_id: str
    """The id that the request had in `Asked`."""


@dataclass(slots=True)
class Unapproved:
    """The agent has begun a call that was not allowed, which ends the session with `GuardFailed`.

    The engine itself notices a denied call that is then reported as completed. Use this signal for any other evidence.
    """

    tool: ToolCall
    """The call that began."""
    parent: str | None = None
    """The id of the subagent's tool call, if this comes from a subagent."""


@dataclass(slots=True)
class Used:
    """Usage to add to the session, and to the turn if one is running. Leave out a cost that the agent does not know."""

    usage: Usage
    """What was used since the last report, not a running total. Give each model call apart: prices depend on size."""
    model: str | None = None
    """The model that was called. None stands for the session's model."""
    provisional: bool = False
    """An early report. The next that is not provisional replaces all such; they count for good only if none comes."""


@dataclass(slots=True)
class Steered:
    """The steering message with this id has reached the conversation, or is now sure to within this turn."""

    prompt_id: str
    """The id of the steering `Message`."""


@dataclass(slots=True)
class AgentTurnBegan:
    """The agent began a turn that no prompt asked for."""


@dataclass(slots=True)
class TurnDone:
    """The agent has finished a turn."""

    prompt_id: str | None
    """The id of the `Message`, or None for a turn that began with `AgentTurnBegan`."""
    stop: StopReason
    """Why the turn ended."""
    error: TurnError | None = None
    """The failure, if `stop` is `failed`."""
    extensions: Frame = field(default_factory=dict)
    """The agent's own fields, for the event's `extensions`."""
    fork_point: str | None = None
    """Whatever this adapter's `fork` and `rollback` need to find the turn again."""
    output: str | None = None
    """The JSON for a message's `schema`, where the agent gives it apart from its last message."""
    limit: LimitKind | None = None
    """Which limit was reached, if `stop` is `limit`."""


@dataclass(slots=True)
class InfoChanged:
    """The agent has reported a change to itself, such as a new model."""

    info: dict[str, Any] = field(default_factory=dict)
    """New values for fields of `SessionInfo`, by name."""
    details: dict[str, Any] = field(default_factory=dict)
    """New values for fields of `AgentDetails`, by name."""


@dataclass(slots=True)
class Response:
    """The frame that `Link.call` is waiting for under this key."""

    key: int | str
    """The key that was given to `Link.call` or `Link.expect`."""
    frame: Frame
    """What that call returns."""


@dataclass(slots=True)
class Send:
    """A frame to write back at once."""

    frame: Frame
    """The frame to write."""


Signal = (
    Text
    | MessageDone
    | ToolSeen
    | Asked
    | Retracted
    | Unapproved
    | Used
    | Steered
    | AgentTurnBegan
    | TurnDone
    | InfoChanged
    | Response
    | Send
    | Event
)
"""Anything that `Adapter.decode` may return or `Link.emit` may be given."""


def unknown(what: str, frame: Frame) -> Diagnostic:
    """The diagnostic for a frame that this version of teamster does not know. `what` names the unknown part."""
    return Diagnostic("unknown_frame", f"unknown {what}", DiagnosticLevel.INFO, extensions={"frame": frame})


def malformed(what: str, frame: Frame) -> Diagnostic:
    """The diagnostic for a known frame whose fields are missing or mistyped. `what` names the broken part."""
    return Diagnostic("malformed_frame", f"malformed {what}", extensions={"frame": frame})
