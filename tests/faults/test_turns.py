"""Turn boundaries, cancels, resumes, usage and failures."""

import pytest

from teamster import ResumeFailed, TextDelta, ToolUpdated, TurnEnded, TurnFailed, TurnStarted
from tests.faults.support import codes, living_in, of, play, read_until, texts


async def test_a_late_result_ends_its_own_turn_before_the_next_starts(start):
    session = await start()
    with pytest.raises(KeyError):  # an exception leaves at once, while the turn is still ending
        async with session.stream("late_result") as first:
            events = session.events
            await read_until(first, TextDelta)
            raise KeyError
    second = await session.run("hello")
    seen = events.take_ready()
    boundaries = [(type(event), event.turn_id) for event in of(TurnStarted | TurnEnded, seen)]
    assert boundaries == [(TurnEnded, first.id), (TurnStarted, second.turn_id), (TurnEnded, second.turn_id)]
    assert [event.turn_id for event in of(TextDelta, seen) if event.text == "t001 after"] == [first.id]
    assert (first.result.stop, second.stop, second.text) == ("cancelled", "completed", "t002 ok")


async def test_leaving_a_flood_early_gives_none_of_it_to_the_next_turn(start):
    session = await start()
    async with session.stream("flood 5000") as turn:
        await read_until(turn, TextDelta)
    events, result = await play(session, "hello")
    assert (texts(events), result.stop) == (["t002 ok"], "completed")


async def test_output_behind_the_result_and_a_subagents_output_are_not_the_answer(start):
    session = await start()
    await session.prompt("trailing")
    result = await session.run("subagent")
    assert (result.text, result.stop) == ("t002 after", "completed")
    assert [event.turn_id for event in of(TextDelta, session.events.take_ready()) if event.text == "trailing"] == [None]


async def test_a_forgotten_interrupt_is_sent_again(start):
    session = await start()
    await session.prompt("forgetful")
    await read_until(session.events, TextDelta)
    await session.cancel()
    ended = (await read_until(session.events))[-1]
    assert (ended.stop, ended.inferred) == ("cancelled", False)

    await session.prompt("fault stall")
    await session.cancel()  # right behind the prompt
    ended = (await read_until(session.events))[-1]
    assert (ended.stop, ended.inferred) == ("cancelled", False)
    assert (await session.run("hello")).text == "t003 ok"


@pytest.fixture
def short_grace(monkeypatch, short_shutdown):
    monkeypatch.setattr("teamster.engine.timers.CANCEL_GRACE_SECONDS", 0.05)


async def cancel_a_deaf_turn(session):
    await session.prompt("deaf")
    await read_until(session.events, TextDelta)
    await session.cancel()
    return await read_until(session.events)


async def test_an_ignored_cancel_restarts_the_agent_and_resumes(start, folder, short_grace):
    session = await start(env={"UNRULY_START": "resume-any"})
    await session.run("start setsid")
    token, before = session.info.resume_token, living_in(folder)
    events = await cancel_a_deaf_turn(session)
    assert (events[-1].stop, events[-1].inferred, codes(events)) == ("cancelled", True, ["cancel_ignored"])
    assert (await session.run("resumed")).text == f"t001 {token}"
    assert len(before) == 2
    assert not set(before) & set(living_in(folder))
    assert texts(session.events.take_ready()) == [f"t001 {token}"]


async def test_a_restart_that_cannot_resume_replays_the_history(start, short_grace, tmp_path):
    session = await start(record_wire=tmp_path / "wire")
    await session.run("hello walrus")
    await cancel_a_deaf_turn(session)
    await session.run("hello")
    assert codes(session.events.take_ready()) == ["replayed"]
    assert (tmp_path / "wire").read_text().count("hello walrus") == 2


async def test_a_refused_resume_raises_and_replay_is_not_new_output(start, known_session):
    with pytest.raises(ResumeFailed, match="no such session"):
        await start(resume="22222222-2222-4222-8222-222222222222")
    session = await start(resume=known_session)
    await session.prompt("resumed")
    events = await read_until(session.events)
    assert (texts(events), of(ToolUpdated, events), codes(events)) == ([f"t001 {known_session}"], [], [])


async def test_usage_counts_each_message_once_and_only_this_turn(start):
    session = await start()
    for _ in range(2):
        usage = (await session.run("counted")).usage
        assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) == (100, 10, None)


async def test_a_failure_has_the_agents_words_and_a_retry_is_no_failure(start):
    session = await start()
    with pytest.raises(TurnFailed, match="the model is on holiday") as failure:
        await session.run("fail")
    assert (failure.value.result.stop, failure.value.result.text) == ("failed", "t001 after")
    result = await session.run("retry")
    assert (result.stop, result.text) == ("completed", "t002 after")
