"""How a prompt was taken, and how its turn ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from teamster.model.errors import TurnFailed
from teamster.model.tools import ToolCall
from teamster.model.usage import Usage

if TYPE_CHECKING:
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", covariant=True, default=Any)
else:  # `default` needs Python 3.13
    Output = TypeVar("Output", covariant=True)


class Status(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    NEEDS_INPUT = "needs_input"


class StopReason(StrEnum):
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    LIMIT = "limit"
    FAILED = "failed"


class DeliveryKind(StrEnum):
    STARTED = "started"
    STEERED = "steered"
    QUEUED = "queued"


@dataclass(frozen=True, slots=True)
class Delivery:
    """What became of a prompt. One that begins a turn, now or later, gives that turn its id."""

    kind: DeliveryKind
    prompt_id: str
    turn_id: str


@dataclass(frozen=True, slots=True)
class Prompt:
    id: str
    text: str
    literal: bool = False
    attachments: tuple[str, ...] = ()
    """Full paths."""


class ErrorKind(StrEnum):
    AUTH = "auth"
    RATE_LIMIT = "rate_limit"
    OVERLOADED = "overloaded"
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


@dataclass(frozen=True, slots=True)
class TurnError:
    """Why a turn failed, in the agent's words. `status` is the provider's HTTP status, when known."""

    kind: ErrorKind
    message: str
    status: int | None = None
    resets_at: datetime | None = None

    @classmethod
    def from_status(cls, status: int | None, message: str, resets_at: datetime | None = None) -> TurnError:
        kinds = {401: ErrorKind.AUTH, 429: ErrorKind.RATE_LIMIT, 503: ErrorKind.OVERLOADED, 529: ErrorKind.OVERLOADED}
        return cls(kinds.get(status or 0, ErrorKind.PROVIDER), message, status, resets_at)


@dataclass(frozen=True, slots=True)
class TurnResult(Generic[Output]):
    turn_id: str
    stop: StopReason
    text: str = ""
    """The agent's messages, with a blank line between them."""
    usage: Usage = field(default_factory=Usage)
    tools: tuple[ToolCall, ...] = ()
    denied: tuple[ToolCall, ...] = ()
    error: TurnError | None = None
    fork_point: str | None = None
    """Give it to `open(fork_at=...)` to branch off after this turn."""
    output: Output = cast(Any, None)  # noqa: RUF009 (immutable)
    """The value that `output=` asked for. None unless the turn completed."""
    diff: str | None = None
    """With `checkpoints`, what the turn did to the files, as a unified diff."""

    def raise_for_stop(self) -> None:
        """Raise `TurnFailed` unless the turn completed."""
        if self.stop != StopReason.COMPLETED:
            failure = TurnFailed(self.error.message if self.error else f"the turn did not complete: {self.stop}")
            failure.result = self
            raise failure
