import anyio
import pytest

import teamster as t
from teamster.testing import CallTool, Fail, Pause, Script, Think


async def test_a_stream_has_its_own_turns_events_and_result(play):
    session = await play(["other", [Think("hm"), "a b", CallTool("look", output="seen"), "c"]])
    await session.prompt("first")
    async with session.stream("second") as turn:
        with pytest.raises(t.SessionBusy):
            turn.result  # noqa: B018
        events = [event async for event in turn]
    assert (events[0].type, events[-1].type) == ("turn_started", "turn_ended")
    assert {event.turn_id for event in events} == {turn.id}
    assert [event.text for event in events if isinstance(event, t.TextDelta)] == ["a ", "b", "c"]
    assert [event.text for event in events if isinstance(event, t.ReasoningDelta)] == ["hm"]
    assert (turn.result.text, turn.result.stop) == ("a b\n\nc", "completed")
    assert [(tool.status, tool.output) for tool in turn.result.tools] == [("completed", "seen")]


async def test_a_stream_is_entered_exactly_once(play):
    turn = (await play("hi")).stream("go")
    with pytest.raises(t.InvalidRequest, match="async with"):
        await anext(turn)
    async with turn:
        pass
    with pytest.raises(t.InvalidRequest, match="one turn"):
        await turn.__aenter__()


async def test_leaving_a_stream_early_cancels_its_turn(play):
    session = await play([["partial", Pause()], "next"])
    async with session.stream("go") as turn:
        async for event in turn:
            if isinstance(event, t.TextDelta):
                break
    assert (turn.result.stop, turn.result.text, session.status) == ("cancelled", "partial", "idle")
    assert (await session.run("more")).text == "next"


async def test_leaving_a_queued_stream_spares_the_running_turn(play):
    session = await play(script := Script([Pause()]))
    await session.prompt("hold")
    async with session.stream("never") as turn:
        pass
    assert (turn.result.stop, session.status, script.prompts) == ("cancelled", "working", ["hold"])


async def test_the_callers_exception_comes_out_as_it_went_in(play):
    session = await play([Pause(), "next"])
    with pytest.raises(KeyError):
        async with session.stream("go"):
            raise KeyError
    assert (await session.run("more")).text == "next"


async def test_cancelling_run_cancels_its_turn(play):
    session = await play([pause := Pause(), "next"])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(session.run, "go")
        await pause.wait()
        tasks.cancel_scope.cancel()
    assert (await session.run("more")).text == "next"


async def test_closing_from_another_task_wakes_run(play):
    session = await play([["partial", pause := Pause()]])

    async def close():
        await pause.wait()
        await session.aclose()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(close)
        with pytest.raises(t.SessionClosed) as caught:
            await session.run("go")
    assert caught.value.result.text == "partial"


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [(401, t.AuthRequired, "claude auth login"), (429, t.RateLimited, "oh no"), (500, t.TurnFailed, "oh no")],
)
async def test_a_failed_turn_raises_with_its_partial_result(status, kind, words, play):
    session = await play({"fail": ["partial", Fail(status, "oh no"), "unsaid"], "": "ok"})
    with pytest.raises(kind, match=words) as caught:
        await session.run("fail")
    assert (caught.value.result.text, caught.value.result.error.status) == ("partial", status)
    seen = []
    with pytest.raises(kind):
        async with session.stream("fail") as turn:
            async for event in turn:
                seen.append(event)
    assert seen[-1].stop == "failed"
    assert (await session.run("more")).text == "ok"


async def test_turn_timeout_stops_the_turn(play):
    session = await play([Pause()], turn_timeout=0.01)
    assert (await session.run("go")).stop == "limit"


async def test_silence_is_reported_and_the_turn_goes_on(play, until):
    session = await play([pause := Pause()], stall_after=0.01)
    await session.prompt("go")
    assert (await until(session, t.Diagnostic))[-1].code == "stalled"
    pause.release()
    assert (await until(session, t.TurnEnded))[-1].stop == "completed"
