"""What the server sends besides results: its notifications, and errors as data."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Annotated, Any

from pydantic import PlainSerializer
from pydantic_core import to_jsonable_python

from teamster import Event, JobOutcome, TeamsterError, TurnResult, Worktree
from teamster.model import codec
from teamster.wire import jsonrpc
from teamster.wire.framing import encode

PROTOCOL = 1
"""Rises only when a client that ignores what it does not know would break."""

TaggedEvent = Annotated[Event, PlainSerializer(Event.to_dict)]
"""Sent as its own class, with its `type`. pydantic would send only the fields of `Event`."""

_log = logging.getLogger("teamster.serve")


class ErrorCode(IntEnum):
    PARSE = -32700
    NOT_A_REQUEST = -32600
    UNKNOWN_METHOD = -32601
    BAD_PARAMS = -32602
    INTERNAL = -32603
    RAISED = -32000
    CANCELLED = -32800


@dataclass(frozen=True, slots=True)
class Failure:
    """A JSON-RPC error. `data` has the `type` of teamster's error, and that error's attributes."""

    code: ErrorCode
    message: str
    data: dict[str, Any]

    @classmethod
    def of(cls, error: Exception, code: ErrorCode = ErrorCode.RAISED) -> Failure:
        if not isinstance(error, TeamsterError):
            _log.error("a call failed unexpectedly", exc_info=error)
            return cls(ErrorCode.INTERNAL, _encodable(f"{type(error).__name__}: {error}"), {"type": "InternalError"})
        facts = {name: value for name, value in vars(error).items() if not name.startswith("_")}
        if notes := getattr(error, "__notes__", None):
            facts["notes"] = notes
        try:
            facts = json.loads(_encodable(json.dumps(to_jsonable_python(facts), ensure_ascii=False)))
        except ValueError:  # such as a `Path` that is not Unicode; the call must still get its reply
            facts = {}
        return cls(code, _encodable(str(error)), {**facts, "type": type(error).__name__})


CANCELLED = Failure(ErrorCode.CANCELLED, "the call was cancelled", {"type": "Cancelled"})


@dataclass(frozen=True, slots=True)
class Hello:
    """The first line that the server sends."""

    protocol: int
    version: str
    methods: tuple[str, ...]
    max_line_bytes: int


@dataclass(frozen=True, slots=True)
class Closed:
    """The last notification about a session. `error` is null if it was closed on purpose."""

    session_id: str
    error: Failure | None
    worktree: Worktree | None


@dataclass(frozen=True, slots=True)
class SubscriptionEvent:
    """One event of a subscription."""

    subscription_id: str
    event: TaggedEvent


@dataclass(frozen=True, slots=True)
class SubscriptionEnded:
    """The last notification of a subscription. `error` is null unless the store failed, or an open session did."""

    subscription_id: str
    error: Failure | None


@dataclass(frozen=True, slots=True)
class AttachedEvent(SubscriptionEvent):
    """One event of a subscription to a stored session."""


@dataclass(frozen=True, slots=True)
class AttachedEnded(SubscriptionEnded):
    """The last notification of a subscription to a stored session. `error` is null unless the store failed."""


@dataclass(frozen=True, slots=True)
class CallbackWithdrawn:
    """The callback with this JSON-RPC id is no longer wanted, and needs no answer."""

    id: str


@dataclass(frozen=True, slots=True)
class ShownJob:
    """A job without `output` and `options`, which may hold secrets."""

    id: str
    prompt: str
    cwd: str
    ref: str | None
    setup: str | list[str] | None
    verify: str | list[str] | None
    attempts: int


@dataclass(frozen=True, slots=True)
class Outcome(JobOutcome):
    """What came of one job on one agent."""

    job: ShownJob  # type: ignore[assignment]
    result: TurnResult | None = None

    @classmethod
    def of(cls, outcome: JobOutcome) -> Outcome:
        job = ShownJob(**outcome.job.to_dict())
        return cls(job, *(getattr(outcome, each.name) for each in fields(cls)[1:]))


@dataclass(frozen=True, slots=True)
class BatchOutcome:
    """One outcome of a batch."""

    batch_id: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class BatchEnded:
    """The last notification about a batch. `error` is null if it was finished, or closed on purpose."""

    batch_id: str
    spent_usd: float
    spent_tokens: int
    error: Failure | None


NOTIFICATIONS: dict[type, str] = {
    Hello: "hello",
    Event: "session.event",
    Closed: "session.closed",
    AttachedEvent: "attached.event",
    AttachedEnded: "attached.ended",
    BatchOutcome: "batch.outcome",
    BatchEnded: "batch.ended",
    SubscriptionEvent: "subscription.event",
    SubscriptionEnded: "subscription.ended",
    CallbackWithdrawn: "callback.withdrawn",
}


def notification(
    params: Hello
    | Event
    | Closed
    | SubscriptionEvent
    | SubscriptionEnded
    | BatchOutcome
    | BatchEnded
    | CallbackWithdrawn,
) -> bytes:
    if isinstance(params, Event):
        return encode(jsonrpc.notification(NOTIFICATIONS[Event], params.to_dict()))
    return encode(jsonrpc.notification(NOTIFICATIONS[type(params)], codec.dump(params)))


def error_reply(id: object, failure: Failure) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "error": codec.dump(failure)})


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
