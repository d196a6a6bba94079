"""The stored form of events. Every later release must read what this one writes.

A record is an event's `to_dict`, or a run of one message's deltas from one read. A run has `run` (the deltas' type)
in place of `type`, and its `sequence` and `text` are lists. Its `at` is one time, or a list too.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

import orjson

from teamster.model.errors import InvalidRequest
from teamster.model.events import Diagnostic, Event, ReasoningDelta, TextDelta
from teamster.store.values import EventRecord

_DELTAS: dict[str, type[TextDelta | ReasoningDelta]] = {"text_delta": TextDelta, "reasoning_delta": ReasoningDelta}
_SHARED = ("at", "message_id", "session_id", "turn_id", "parent_tool_id")
_shared_with_extensions = attrgetter(*_SHARED, "extensions")
_LONGEST_RUN = 1000  # bounds the size of a page of records


def pack(events: Sequence[Event]) -> list[EventRecord]:
    records: list[EventRecord] = []
    for kind, alike in groupby(events, type):
        if kind is not TextDelta and kind is not ReasoningDelta:
            records += map(_single, alike)
            continue
        for (*shared, extensions), deltas in groupby(alike, _shared_with_extensions):
            if extensions:
                records += map(_single, deltas)
            else:
                while run := list(islice(deltas, _LONGEST_RUN)):
                    records.append(_run(run, shared))
    return records


def _single(event: Event) -> EventRecord:
    return EventRecord(event.sequence, _json(event.to_dict()))


def _run(deltas: list[Any], shared: list[Any]) -> EventRecord:
    data = dict(
        zip(_SHARED, shared, strict=True),
        run=deltas[0].type,
        sequence=[delta.sequence for delta in deltas],
        text=[delta.text for delta in deltas],
    )
    return EventRecord(deltas[-1].sequence, _json(data))


def _json(data: dict[str, Any]) -> str:
    try:
        return orjson.dumps(data).decode()
    except orjson.JSONEncodeError:  # half of a surrogate pair, or an integer past 64 bits
        return json.dumps(data, default=datetime.isoformat)


def unpack(record: EventRecord, session_id: str) -> Iterator[Event]:
    """The record's events, or a `Diagnostic` in their place if this version cannot read them."""
    data: Any = None
    try:
        data = json.loads(record.body)
        events = _expand(data) if "run" in data else [Event.from_dict(data)]
    except (InvalidRequest, ValueError, KeyError, TypeError) as error:
        events = [
            Diagnostic(
                "unknown_event",
                f"skipped a stored event that this version of teamster cannot read: {error}",
                sequence=record.sequence,
                session_id=session_id,
                turn_id=data.get("turn_id") if isinstance(data, dict) else None,
            )
        ]
    return iter(events)


def _expand(run: dict[str, Any]) -> list[Event]:
    kind, shared = _DELTAS[run["run"]], {name: run[name] for name in _SHARED}
    times = at if isinstance(at := shared.pop("at"), list) else [at] * len(run["text"])
    return [
        kind(text, sequence=sequence, at=datetime.fromisoformat(time), **shared)
        for sequence, time, text in zip(run["sequence"], times, run["text"], strict=True)
    ]
