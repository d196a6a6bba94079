"""Deltas that come in one read give the same events as deltas that come one by one."""

import json
import sys
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import anyio
import pytest
from hypothesis import example, given, settings, strategies as st

from teamster import Agent, ReasoningDelta, Runtime, TextDelta
from teamster.engine.link.decoding import decode_lines
from teamster.model.options import Purpose
from teamster.wire.adapter import Message
from teamster.wire.signals import Text
from teamster_adapters.acp.decode import Decoder
from tests import recordings

# Each agent's delta as it was recorded: the recording, what marks the line, and the value that changes by itself.
DELTAS = {
    "claude": ("claude", b'"text_delta","text":', "uuid"),
    "claude thinking": ("claude", b'"thinking_delta","thinking":', "uuid"),
    "codex": ("codex", b'"item/agentMessage/delta"', "emittedAtMs"),
    "acp": ("qwen", b'"text":"there, "', None),
}
ODD_TEXTS = ["", "é😀\n", '"', "\\", '","x":"', '"}}}}\n', '},"emittedAtMs":', '"text":"a"']
DAMAGE = {
    "a further key": lambda line: line.replace(b'"SLOT"', b'"a","extra":"b"'),
    "a further value": lambda line: line.replace(b'"SLOT"', b'"a","b"'),
    "an open string": lambda line: line.replace(b'"SLOT"', b'"a\\"'),
    "a number": lambda line: line.replace(b'"SLOT"', b"7"),
    "no value": lambda line: line.replace(b'"SLOT"', b""),
    "half a pair": lambda line: line.replace(b"SLOT", rb"\ud83d"),
    "raw bytes": lambda line: line.replace(b"SLOT", b"\xff"),
    "a subagent": lambda line: line.replace(b'"parent_tool_use_id":null', b'"parent_tool_use_id":"t1"'),
    "another id": lambda line: line.replace(b'Id":"', b'Id":"x'),
    "a request": lambda line: line[:-1] + b',"id":5}',
    "no start": lambda line: line[line.index(b'"SLOT"') :],
    "no end": lambda line: line[: line.index(b'"SLOT"') + 6],
    "blank": lambda line: b"",
}


def dumped(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


@cache
def recorded(name):
    """A recorded delta, with SLOT for its text."""
    id, mark, _ = DELTAS[name]
    entries = map(json.loads, (recordings.FOLDER / f"{id}.jsonl").read_text(encoding="utf-8").splitlines())
    frame = next(each["received"] for each in entries if mark in dumped(each.get("received")))
    params = frame.get("params", {})
    holder = frame["event"]["delta"] if id == "claude" else params if id == "codex" else params["update"]["content"]
    holder[next(key for key in ("text", "thinking", "delta") if key in holder)] = "SLOT"
    return frame


def delta(name, number):
    stamp = {"uuid": {"uuid": f"id-{number}"}, "emittedAtMs": {"emittedAtMs": number}, None: {}}[DELTAS[name][2]]
    return dumped(recorded(name) | stamp)


def saying(name, texts):
    return [delta(name, number).replace(b'"SLOT"', dumped(text)) for number, text in enumerate(texts)]


def play(name, reads, decoder=None):
    """The events, and how many frames the adapter had to decode."""
    decoded = []

    async def feed():
        agent = Agent.acp("any", sys.executable) if name == "acp" else Agent.at(DELTAS[name][0], sys.executable)
        engine = Runtime()._fleet.engine(agent, Purpose.SESSION, Path(), {})  # never started
        await engine.manager.starter.load_adapter(engine.agent.binding)
        adapter, stream = engine.agent.adapter, engine.session.events
        if name == "acp":
            adapter.decoder = decoder or adapter.decoder
            adapter.decoder.session_id = recorded(name)["params"]["sessionId"]
        adapter.prompt(Message("p", "hello"))
        decode = adapter.decode
        adapter.decode = lambda frame: decoded.append(frame) or decode(frame)
        for lines in reads:
            engine.dispatcher.receive(decode_lines(adapter, lines))
        return [replace(event, at=datetime.fromtimestamp(0, UTC), session_id="") for event in stream.take_ready()]

    return anyio.run(feed), len(decoded)


@pytest.mark.parametrize("name", DELTAS)
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(texts=st.lists(st.sampled_from(ODD_TEXTS) | st.text('a\\",:}\n', max_size=4), min_size=9, max_size=20))
@example(texts=ODD_TEXTS * 2)
def test_a_run_is_decoded_once_and_gives_every_text(name, texts):
    lines = saying(name, ["first", *texts])
    events, decoded = play(name, [[bytearray(lines[0]), *lines[1:], b"no frame"]])
    assert decoded == 1
    assert [each.text for each in events if type(each) in (TextDelta, ReasoningDelta)] == [
        "first",
        *filter(None, texts),
    ]
    assert events == play(name, [[line] for line in (*lines, b"no frame")])[0]


@pytest.mark.parametrize("name", DELTAS)
def test_an_odd_line_in_a_run_is_decoded_as_if_it_came_alone(name):
    for kind, damage in DAMAGE.items():
        for place in (0, 10, 20):
            lines = saying(name, map(str, range(20)))
            lines.insert(place, damage(delta(name, 99)))
            assert play(name, [lines])[0] == play(name, [[line] for line in lines])[0], (kind, place)


def test_a_decoder_with_its_own_reading_of_text_sees_every_chunk():
    class Shouting(Decoder):
        def said(self, words, update):
            return [Text(words.upper() if words == "loud" else words)]

    events, decoded = play("acp", [saying("acp", ["quiet"] * 19 + ["loud"])], Shouting())
    assert (events[-1].text, decoded) == ("LOUD", 20)
