"""How a prompt was taken, and how its turn ended."""

from __future__ import annotations

from dataclasses import field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from teamster.model.dataclass import dataclass
from teamster.model.errors import TurnFailed
from teamster.model.tools import ToolCall
from teamster.model.usage import Usage

if TYPE_CHECKING:
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", covariant=True, default=Any)
else:  # `default` needs Python 3.13
    Output = TypeVar("Output", covariant=True)


class Status(StrEnum):
    """What a session is doing."""

    IDLE = "idle"
    """No turn is running."""
    WORKING = "working"
    """A turn is running."""
    NEEDS_INPUT = "needs_input"
    """A request is waiting for an answer."""


class StopReason(StrEnum):
    """Why a turn ended."""

    COMPLETED = "completed"
    """The agent finished its answer."""
    CANCELLED = "cancelled"
    """The turn was cancelled."""
    REFUSED = "refused"
    """The model refused to answer."""
    LIMIT = "limit"
    """The turn reached a limit, and its `limit` says which."""
    FAILED = "failed"
    """The turn failed, and its `error` says why."""


class LimitKind(StrEnum):
    """Which limit ended a turn."""

    BUDGET = "budget"
    """The `budget` is spent."""
    STEPS = "steps"
    """`max_steps`, the agent's own limit on steps, or the limit on how often a hook may block the turn's end."""
    TIME = "time"
    """`turn_timeout`."""
    CONTEXT = "context"
    """The context window filled up while the model was answering."""
    OUTPUT = "output"
    """The answer reached the most tokens that the model may write."""


class DeliveryKind(StrEnum):
    """What `Session.prompt` did with a prompt."""

    STARTED = "started"
    """The prompt began a turn."""
    STEERED = "steered"
    """The prompt joined the running turn."""
    QUEUED = "queued"
    """The prompt is waiting for a turn of its own."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """The result of `Session.prompt`."""

    kind: DeliveryKind
    """Whether the prompt began a turn, joined one, or was queued."""
    prompt_id: str
    """The prompt's id, which `Session.dequeue` takes."""
    turn_id: str
    """The id of the turn that handles the prompt. Unless the prompt steered, this equals `prompt_id`."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """A prompt that a session has accepted."""

    id: str
    """The prompt's id. A prompt that begins a turn gives the turn this id."""
    text: str
    """The prompt's text."""
    literal: bool = False
    """True if slash commands and `@file` in the text are not expanded."""
    attachments: tuple[str, ...] = ()
    """The full paths of the attached files."""
    request_id: str | None = None
    """Set if teamster wrote the prompt, to pass on the answer to this request after the request's turn had ended."""


class ErrorKind(StrEnum):
    """The cause of a `TurnError`."""

    AUTH = "auth"
    """The agent is logged out, or the provider rejected its credential."""
    RATE_LIMIT = "rate_limit"
    """A rate limit was reached, or a quota or the account's credit is used up."""
    OVERLOADED = "overloaded"
    """The provider is overloaded."""
    PROVIDER = "provider"
    """Any other failure that the agent reported."""
    AGENT = "agent"
    """The agent itself died or broke its protocol."""
    BLOCKED = "blocked"
    """A hook refused the prompt."""
    OUTPUT = "output"
    """The answer did not fit `output`."""
    HOST = "host"
    """Something on the application's side failed: a slash command, the store or a checkpoint."""
    CONTEXT = "context"
    """The conversation no longer fits in the model's context window."""
    UNREACHABLE = "unreachable"
    """The server that was given as `provider` is down, or cannot be reached."""
    UNKNOWN_MODEL = "unknown_model"
    """The server that was given as `provider` does not have the model."""


@dataclass(frozen=True, slots=True)
class TurnError:
    """Why a turn, or one call to the model, failed."""

    kind: ErrorKind
    """The cause, in the same terms for every agent."""
    message: str
    """The error's text, in the agent's words if the agent reported it."""
    status: int | None = None
    """The provider's HTTP status, if known."""
    resets_at: datetime | None = None
    """When a rate limit resets, if the agent says."""

    @classmethod
    def from_status(cls, status: int | None, message: str, resets_at: datetime | None = None) -> TurnError:
        """An error whose `kind` follows from the provider's HTTP status and words."""
        from teamster.model.failures import kind_of

        return cls(ErrorKind(kind_of(status, message)), message, status, resets_at)


@dataclass(frozen=True, slots=True)
class TurnResult(Generic[Output]):
    """All that a turn produced, from `Session.run` or `TurnStream.result`."""

    turn_id: str
    """The turn's id."""
    stop: StopReason
    """Why the turn ended."""
    text: str = ""
    """The agent's messages, with a blank line between them."""
    usage: Usage = field(default_factory=Usage)
    """The tokens and cost of this turn."""
    tools: tuple[ToolCall, ...] = ()
    """The turn's tool calls, each in its latest state."""
    denied: tuple[ToolCall, ...] = ()
    """The tool calls that were denied."""
    error: TurnError | None = None
    """Why the turn failed, if it did."""
    fork_point: str | None = None
    """The value for `open(fork_at=...)` that branches off after this turn."""
    output: Output = cast(Any, None)
    """The value that `output=` asked for. None unless the turn completed."""
    diff: str | None = None
    """With `checkpoints`, what the turn did to the files, as a unified diff."""
    limit: LimitKind | None = None
    """Which limit was reached, if `stop` is `limit`."""

    def to_dict(self) -> dict[str, Any]:
        """The result as data that is ready for JSON."""
        from teamster.model import codec

        return codec.dump(self)

    def to_json(self) -> str:
        """The result as JSON text."""
        import orjson

        return orjson.dumps(self.to_dict()).decode()

    def raise_for_stop(self) -> None:
        """Raise `TurnFailed` unless the turn completed."""
        if self.stop != StopReason.COMPLETED:
            unfinished = f"the turn did not complete: {self.stop}" + (f" ({self.limit})" if self.limit else "")
            failure = TurnFailed(self.error.message if self.error else unfinished)
            failure.result = self
            raise failure
