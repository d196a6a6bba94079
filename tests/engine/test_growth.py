"""One more piece of work costs no more for all that came before it. Cost is lines run and bytes held, never time."""

import io
import itertools
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest

import teamster as t
from teamster.cli import markdown
from teamster.cli.terminal import Screen
from teamster.cli.transcript import TranscriptRenderer
from teamster.engine.diffs import WholeDiffs
from teamster.store.transcript import Transcript
from teamster.testing import Pause
from teamster.testing.mock.adapter import MockAdapter
from teamster.wire.signals import Asked, ToolSeen
from teamster_adapters.acp.decode import Decoder
from tests.adapters.test_acp_calls import ask, call, update

EARLIER = 300


def cost(work):
    lines, tracer = 0, sys.gettrace()

    def count(frame, event, _):
        nonlocal lines
        lines += event == "line"
        return count

    tracemalloc.start()
    sys.settrace(count)
    try:
        work()
        return lines, tracemalloc.get_traced_memory()[1]
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()


def assert_steady(step):
    """`step` takes a number. The least of a few is taken, since now and then a step makes a table grow."""
    numbers = itertools.count()

    def least():
        return map(min, zip(*(cost(lambda: step(next(numbers))) for _ in range(5)), strict=True))

    lines, size = least()
    for _ in range(EARLIER):
        step(next(numbers))
    later_lines, later_size = least()
    assert later_lines <= lines + EARLIER // 10
    assert later_size <= size + 4 * EARLIER


def command(number):
    return t.ToolCall(str(number), t.ToolKind.EXECUTE, command="make")


@pytest.fixture
async def running(play, monkeypatch):
    """The dispatcher of a session in mid-turn."""
    monkeypatch.setattr(MockAdapter, "answer", lambda *_: None)
    session = await play([[pause := Pause()]], max_steps=10**6)
    await session.prompt("go")
    await pause.wait()
    return session._dispatcher


async def test_a_tool_call(running):
    def step(number):
        running.emit(ToolSeen(command(number)), ToolSeen(replace(command(number), status=t.ToolStatus.COMPLETED)))
        assert not running.rules.work.busy

    assert_steady(step)


async def test_a_request_among_open_ones(running):
    def step(number):
        running.emit(*(Asked(t.PermissionRequest(id, command(id))) for id in (f"{number}a", f"{number}b")))
        with running.update() as rules:
            assert rules.requests.answer(next(reversed(rules.requests.open)), t.Allow())

    assert_steady(step)


@pytest.fixture
def decode():
    decoder = Decoder()
    decoder.session_id = "s"
    return lambda *frames: [signal for frame in frames for signal in decoder.decode(frame)]


@pytest.mark.parametrize("status", ["pending", "in_progress"])
def test_a_piece_of_an_acp_tools_output(status, decode):
    decode(call("execute", {"command": "make"}, status=status))
    piece = update(title="", _meta={"terminal_output": {"data": "x" * 100}})
    assert_steady(lambda _: decode(piece, update(status=status)))
    assert decode(piece) == [t.ToolOutputDelta("c", "x" * 100)]
    assert decode(update(status="completed"))[0].tool.output == "x" * 100 * (EARLIER + 11)


def test_an_acp_call_among_open_ones(decode):
    assert_steady(lambda number: decode(call("execute", {"command": "make"}, id=str(number)), ask(str(number))))


def test_the_length_of_a_history():
    transcript = Transcript()

    def step(number):
        turn = {"turn_id": str(number)}
        transcript.observe([t.TurnStarted(t.Prompt("", "four"), **turn), t.TurnEnded(t.StopReason.COMPLETED, **turn)])
        assert transcript.characters() == 4 * (number + 1)

    assert_steady(step)
    transcript.observe([t.HistoryChanged(t.HistoryChange.ROLLBACK, ("2",))])
    assert transcript.characters() == 8


def test_the_files_of_a_patch(tmp_path):
    def judge(count):
        patch = "".join(f"*** Delete File: {number}\n" for number in range(count))
        diffs = tuple(t.FileDiff(str(tmp_path / str(number)), None, "", deleted=True) for number in range(count))
        call = t.ToolCall("c", t.ToolKind.EDIT, input={"patch": patch}, diffs=diffs)
        return cost(lambda: (t.Policy().check(call), WholeDiffs(tmp_path, lambda *_: False).complete(call)))[0]

    assert judge(200) <= 11 * judge(20)


def test_the_chat_does_not_parse_a_huge_block_for_each_frame(monkeypatch):
    parsed, split = [], markdown.split_settled
    monkeypatch.setattr(markdown, "split_settled", lambda text: parsed.append(len(text)) or split(text))
    renderer = TranscriptRenderer(Path(), Screen(file=(shown := io.StringIO()), width=80))
    for text in ("```\n" + "x" * 9000, *["x" * 999 + "\n"] * 100):
        renderer.show(t.TextDelta(text, "m"))
        renderer.preview(10)
    assert sum(parsed) <= 6 * 110_000
    renderer.show(t.MessageEnded("m"))
    assert shown.getvalue().count("x") == 9000 + 99_900
