import anyio
import pytest

from teamster import InvalidRequest, SessionBusy, SessionClosed, StatusChanged, TextDelta, TurnEnded, TurnStarted
from teamster.testing import Pause, Script


def held():
    return Script({"hold": ["wait ", Pause(), "done"], "": "ok"})


async def test_prompts_queue_and_run_in_order(play, until):
    session = await play(script := held())
    assert session.status == "idle"
    deliveries = [await session.prompt(text, when_busy="queue") for text in ("hold", "two", "three")]
    assert [delivery.kind for delivery in deliveries] == ["started", "queued", "queued"]
    assert (session.status, script.prompts) == ("working", ["hold"])
    script.pause().release()
    events = [event for _ in deliveries for event in await until(session, TurnEnded)]
    events += await until(session, StatusChanged)
    turns = [(event.type, event.turn_id) for event in events if isinstance(event, TurnStarted | TurnEnded)]
    assert turns == [(kind, delivery.turn_id) for delivery in deliveries for kind in ("turn_started", "turn_ended")]
    assert [event.status for event in events if isinstance(event, StatusChanged)] == ["working", "idle"]
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert {event.session_id for event in events} == {session.id}


async def test_dequeue_drops_one_or_all_but_never_the_running_turn(play):
    session = await play(script := held())
    running, second, _, _ = [await session.prompt(text, when_busy="queue") for text in ("hold", "two", "three", "four")]
    assert await session.dequeue(running.prompt_id) == await session.dequeue("unknown") == ()
    assert [prompt.text for prompt in await session.dequeue(second.prompt_id)] == ["two"]
    assert [prompt.text for prompt in await session.dequeue()] == ["three", "four"]
    script.pause().release()
    await session.run("last")
    assert script.prompts == ["hold", "last"]


@pytest.mark.parametrize(("clear_queue", "sent"), [(False, ["hold", "two", "last"]), (True, ["hold", "last"])])
async def test_cancel_ends_the_turn_and_the_session_goes_on(clear_queue, sent, play, until):
    session = await play(script := held())
    await session.cancel()
    await session.prompt("hold")
    await session.prompt("two", when_busy="queue")
    await session.cancel(clear_queue)
    ended = (await until(session, TurnEnded))[-1]
    assert (ended.stop, ended.inferred) == ("cancelled", False)
    assert (await session.run("last")).text == "ok"
    assert script.prompts == sent


async def test_cancel_by_id_touches_only_that_turn(play):
    session = await play(script := held())
    first, second = await session.prompt("hold"), await session.prompt("two", when_busy="queue")
    await session.cancel(turn_id=second.turn_id)
    await session.cancel(turn_id="unknown")
    assert session.status == "working"
    await session.cancel(turn_id=first.turn_id)
    assert (session.status, script.prompts) == ("idle", ["hold"])


async def test_leaving_the_events_and_coming_back_loses_nothing(play, until):
    session = await play("one two three")
    await session.prompt("go")
    assert [(await until(session, TextDelta))[-1].text for _ in range(3)] == ["one ", "two ", "three"]
    await until(session, TurnEnded)
    session.events.take_ready()
    with anyio.move_on_after(0.001):
        await anext(session.events)
    await session.run("again")
    assert "".join(event.text for event in session.events.take_ready() if event.type == "text_delta") == "one two three"


async def test_events_have_one_reader(play, until):
    session = await play("hi")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(until, session, TurnEnded)
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(SessionBusy):
            await anext(session.events)
        await session.prompt("go")


async def test_events_are_not_kept_before_their_first_use(play):
    session = await play("hi")
    await session.run("go")
    assert session.events.take_ready() == []


async def test_closing_ends_the_turn_and_the_events(play):
    session = await play(script := held())
    await session.prompt("hold")
    await session.prompt("never", when_busy="queue")
    await script.pause().wait()
    await session.aclose()
    await session.aclose()
    assert [event.stop async for event in session.events if isinstance(event, TurnEnded)] == ["cancelled"]
    assert (session.closed, session.status, script.prompts) == (True, "idle", ["hold"])
    for call in (session.prompt, session.run):
        with pytest.raises(SessionClosed):
            await call("more")


@pytest.mark.parametrize("text", ["", " \n", None, b"hi", "\ud83d"])
async def test_a_bad_prompt_is_refused(text, play):
    session = await play(script := Script("hi"))
    for call in (session.prompt, session.run, session.stream):
        with pytest.raises(InvalidRequest, match="the prompt"):
            await call(text)
    assert script.prompts == []
