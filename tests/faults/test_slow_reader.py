"""A paused reader slows its own agent, loses nothing, and blocks no command."""

import anyio
import pytest

from teamster import Allow, ReaderLagged
from teamster.engine.buffer import PAUSE_BYTES
from tests.faults.support import codes, living_in, read_until, texts, until

DELTAS = 100
DELTAS_THAT_FIT = PAUSE_BYTES // (64 << 10)


def written(folder):
    return (folder / "written").stat().st_size if (folder / "written").exists() else 0


async def pause(session, folder, scene="heavy"):
    await session.prompt(f"{scene} {DELTAS}")
    await until(lambda: written(folder) >= DELTAS_THAT_FIT - 1)


def numbers(events):
    return [int(text.split()[1]) for text in texts(events) if text.endswith("x")]


async def test_a_pause_is_bounded_loses_nothing_and_is_no_stall(start, folder):
    session = await start(stall_after=0.1)
    await pause(session, folder)
    await anyio.sleep(0.25)
    assert written(folder) <= DELTAS_THAT_FIT + 3  # the pipe holds a little more
    events = await read_until(session.events)
    assert numbers(events) == list(range(DELTAS))
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert "stalled" not in codes(events[[event.type for event in events].index("text_delta") :])


async def test_answer_and_cancel_work_during_a_pause(start, folder):
    session = await start()
    await pause(session, folder, "ask_and_heavy")
    assert await session.answer(session.requests[0].id, Allow())
    await until(lambda: (folder / "answer").exists() and (folder / "answer").read_text() == "allow_once")
    await session.cancel()
    events = await read_until(session.events)
    assert (events[-1].stop, events[-1].inferred) == ("cancelled", False)
    assert numbers(events) == list(range(written(folder)))


async def test_a_pause_holds_up_neither_another_session_nor_the_close(start, folder):
    slow = await start()
    await pause(slow, folder)
    async with start() as other:
        assert (await other.run("flood 5000")).stop == "completed"
    assert written(folder) < DELTAS
    await slow.aclose()
    assert living_in(folder) == []
    events = await read_until(slow.events)
    assert len(numbers(events)) >= DELTAS_THAT_FIT - 1
    assert numbers(events) == list(range(len(numbers(events))))


async def test_a_death_during_a_pause_is_noticed_and_loses_nothing(start, folder):
    session = await start()
    await pause(session, folder)
    (process,) = living_in(folder)
    process.kill()
    await until(lambda: session.closed)
    events = await read_until(session.events)
    assert (numbers(events)[: written(folder)], events[-1].stop) == (list(range(written(folder))), "failed")


async def test_an_abandoned_stream_is_dropped_and_the_session_lives_on(start, monkeypatch):
    monkeypatch.setattr("teamster.engine.buffer.HARD_LIMIT_BYTES", 2 << 20)
    session = await start()
    abandoned = session.events
    assert (await session.run(f"heavy {DELTAS}")).text.count("x") == DELTAS * (64 << 10)
    with pytest.raises(ReaderLagged):
        await anext(abandoned)
    assert (await session.run("hello")).text == "t002 ok"
