"""Odd bytes, odd frames, long lines and a full stderr."""

import json

import pytest

from teamster import ProcessExited, ProtocolFailed
from teamster.engine.link.connection import STDERR_TAIL_BYTES
from tests.faults.support import codes, notices, play, texts

DELIVERED = {
    "fault bad-utf8": "odd \ufffd\ufffd",
    "fault surrogate": "odd \ufffd",
    "fault nan": "odd",
    "fault big-int": "odd",
    "bytewise": "é\u2028\x85😀",
    "bom": "odd",
    "deep 300": "odd",
    "deep 1000": "odd",
    "deep 100000": "odd",
    "fault crlf": "after",
}


async def test_a_frame_that_javascript_may_write_is_delivered_and_recorded(start, tmp_path):
    session = await start(record_wire=tmp_path / "wire")
    for prompt, expected in DELIVERED.items():
        events, result = await play(session, prompt)
        assert any(text.endswith(expected) for text in texts(events)), prompt
        assert (codes(events), result.stop) == ([], "completed"), prompt
    assert all(len(json.loads(line)) == 1 for line in (tmp_path / "wire").read_bytes().splitlines())


async def test_a_line_that_is_no_frame_is_a_diagnostic(start):
    session = await start()
    for prompt in ("fault non-json", "fault broken-json"):
        events, result = await play(session, prompt)
        assert (codes(events), result.stop) == (["not_a_frame"], "completed"), prompt
        assert result.text.endswith("after")


async def test_a_request_that_cannot_be_parsed_still_gets_a_reply(start):
    session = await start(permissions="allow_all")
    for how in ("cut", "noise"):
        events, result = await play(session, f"spoilt_request {how}")
        assert (codes(events), result.text.split()[-1] in ("error", "cancelled")) == (["not_a_frame"], True), how
    assert (await session.run("spoilt_request deep")).text.endswith("allow_once")


async def test_drift_is_a_diagnostic_with_the_frame(start):
    session = await start()
    events, result = await play(session, "fault unknown-type")
    assert ["the_future" in str(notice.extensions) for notice in notices(events)] == [True, True]
    assert result.text.endswith("after")
    events, result = await play(session, "fault missing-field")
    assert [bool(notice.extensions) for notice in notices(events)] == [True]
    assert result.text.endswith("after")


async def test_a_line_above_the_buffers_hard_limit_reaches_a_reader_that_keeps_up(start, monkeypatch):
    monkeypatch.setattr("teamster.engine.buffer.HARD_LIMIT_BYTES", 3 << 19)
    session = await start()
    events = session.events
    result = await session.run("big 2")
    assert result.tools[0].output == "\n".join(["x" * 62] * (2 << 14))
    assert texts(events.take_ready()) == ["t001 after"]


@pytest.mark.parametrize("prompt", ["big 2", "endless_line"])
async def test_a_line_above_max_line_bytes_is_a_typed_error(start, short_shutdown, prompt):
    with pytest.raises(ProtocolFailed, match="max_line_bytes"):
        await (await start(max_line_bytes=1 << 20)).run(prompt)


async def test_a_full_stderr_is_drained_and_its_tail_kept(start):
    session = await start()
    assert (await session.run("fault stderr")).stop == "completed"
    with pytest.raises(ProcessExited, match="the end") as failure:
        await session.run("stderr_line")
    assert len(failure.value.stderr) == STDERR_TAIL_BYTES


async def test_prompts_that_do_not_fit_in_the_pipe_arrive_whole_one_after_another(start):
    async with start() as session:
        answers = [(await session.run(prompt)).text for prompt in ("x" * 300_000, "short", "y" * 300_000)]
    assert answers == ["t001 ok", "t002 ok", "t003 ok"]
