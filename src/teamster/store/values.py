"""What a store keeps and returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from teamster.model.events import Event


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, slots=True)
class StoredSession:
    """A session without its events."""

    id: str
    title: str = ""
    agent: str = ""
    resume_token: str | None = None
    cwd: str = ""
    host: str = ""
    """The machine on which `resume_token` and `cwd` mean something: its host name, or `launcher:NAME`."""
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    last_sequence: int = 0


class LoadedSession(NamedTuple):
    session: StoredSession
    events: list[Event]


@dataclass(frozen=True, slots=True)
class MemoryEntry:
    key: str
    text: str
    updated_at: datetime


class EventRecord(NamedTuple):
    """One event, or a run of deltas, as JSON."""

    sequence: int
    """That of its last event."""
    body: str
