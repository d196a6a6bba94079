"""Silence is reported, and only `turn_timeout` ends a turn."""

import anyio

from teamster import Allow, Diagnostic, RequestOpened, TextDelta
from tests.faults.support import codes, play, read_until


async def test_silence_is_reported_once_and_the_turn_goes_on(start):
    session = await start(stall_after=0.03)
    await session.prompt("fault stall")
    await read_until(session.events, TextDelta)
    assert codes(await read_until(session.events, Diagnostic)) == ["stalled"]
    await anyio.sleep(0.1)
    assert (codes(session.events.take_ready()), session.status) == ([], "working")


async def test_a_running_tool_is_no_stall(start):
    events, result = await play(await start(stall_after=0.15), "quiet_tool 0.3")
    working = [index for index, event in enumerate(events) if event.type == "tool_updated"]
    assert (codes(events[working[0] : working[-1]]), result.stop) == ([], "completed")


async def test_turn_timeout_ends_the_turn_as_a_limit(start):
    session = await start(turn_timeout=0.05)
    assert (await session.run("fault stall")).stop == "limit"
    assert (await session.run("flood 5000 100")).stop == "limit"
    assert not session.closed


async def test_timers_stand_still_during_a_request(start):
    session = await start(stall_after=0.1, turn_timeout=0.3)
    await session.prompt("ask")
    request = (await read_until(session.events, RequestOpened))[-1].request
    await anyio.sleep(0.35)
    assert codes(session.events.take_ready()) == []
    assert await session.answer(request.id, Allow())
    assert (await read_until(session.events))[-1].stop == "completed"
