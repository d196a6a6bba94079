"""The recordings of the real CLIs, split at any byte and with frames mutated."""

import itertools
import json
from functools import cache
from pathlib import Path

import anyio
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from teamster import Event, Runtime
from teamster.engine.link.decoding import decode_lines
from teamster.model.options import Purpose
from teamster.wire.adapter import Message
from teamster.wire.framing import LineSplitter, parse
from tests import recordings

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
JUNK = st.sampled_from([None, True, -1, 2**60, 1.5, "", "new_value", [], [None], [[]], {}, {"type": {}}])


@cache
def received(id):
    entries = map(json.loads, (recordings.FOLDER / f"{id}.jsonl").read_text(encoding="utf-8").splitlines())
    return [entry["received"] for entry in entries if "received" in entry]


def line(frame):
    return json.dumps(frame, ensure_ascii=False).encode()


@pytest.mark.parametrize("id", recordings.RECORDED)
@settings(SEEDED, max_examples=25)
@given(data=st.data())
def test_a_recording_split_anywhere_gives_the_same_frames(id, data):
    wire = b"".join(line(frame) + b"\n" for frame in received(id))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(wire)), max_size=60)))
    splitter = LineSplitter(1 << 20)
    chunks = (wire[start:end] for start, end in itertools.pairwise([0, *cuts, len(wire)]))
    assert [parse(each) for chunk in chunks for each in splitter.feed(chunk)] == received(id)


@pytest.mark.parametrize("id", recordings.RECORDED)
def test_a_recording_fed_a_byte_at_a_time_gives_the_same_frames(id):
    wire, splitter = b"".join(line(frame) + b"\n" for frame in received(id)), LineSplitter(1 << 20)
    assert [parse(each) for at in range(len(wire)) for each in splitter.feed(wire[at : at + 1])] == received(id)


def mutated(value, random, junk):
    """`value` with one field, at any depth, removed or replaced."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.15:
        return junk
    copy = value.copy()
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.2:
        del copy[key]
    else:
        copy[key] = mutated(value[key], random, junk)
    return copy


@pytest.mark.parametrize("id", recordings.RECORDED)
@settings(SEEDED, max_examples=30)
@given(random=st.randoms(use_true_random=True), junk=st.lists(JUNK, min_size=1, max_size=4))
def test_mutated_frames_give_sound_events_and_never_an_exception(id, random, junk, monkeypatch):
    monkeypatch.setenv(f"TEAMSTER_{id.upper()}_BIN", "/bin/sh")  # never started

    async def feed():
        engine = Runtime()._fleet.engine(id, Purpose.SESSION, Path(), {})
        await engine.manager.starter.load_adapter(engine.agent.binding)
        stream = engine.session.events
        engine.agent.adapter.prompt(Message("p", "hello"))
        for frame in received(id):
            changed = mutated(frame, random, random.choice(junk)) if random.random() < 0.5 else frame
            engine.dispatcher.receive(decode_lines(engine.agent.adapter, [line(changed)]))
        return stream.take_ready()

    events = anyio.run(feed)
    assert events
    assert [Event.from_json(event.to_json()).type for event in events] == [event.type for event in events]
