import pytest

from teamster import Capability, InvalidRequest, QueueChanged, Runtime, StatusChanged, TurnEnded, UserMessage
from teamster.testing import Pause, Script
from teamster.testing.mock.adapter import MockAdapter


def held():
    return Script({"hold": [Pause(), "Done."], "": "Next."})


async def test_a_prompt_steers_the_running_turn(play, until):
    session = await play(script := held())
    started, steered = await session.prompt("hold"), await session.prompt("use blue")
    script.pause().release()
    events = await until(session, TurnEnded)
    assert (steered.kind, steered.turn_id) == ("steered", started.turn_id)
    assert [(e.prompt.text, e.turn_id) for e in events if isinstance(e, UserMessage)] == [("use blue", started.turn_id)]
    assert (session.status, script.prompts) == ("idle", ["hold"])


async def test_an_agent_that_cannot_steer_queues_and_never_looks_idle_between(tmp_path, until):
    script = held()
    async with Runtime.with_mock(script, capabilities=set(Capability) - {Capability.STEER}) as runtime:
        session = await runtime.open("claude", cwd=tmp_path)
        await session.prompt("hold")
        assert (await session.prompt("two")).kind == "queued"
        assert [prompt.text for prompt in session.queue] == ["two"]
        script.pause().release()
        events = await until(session, TurnEnded) + await until(session, TurnEnded) + session.events.take_ready()
    assert [len(event.queue) for event in events if isinstance(event, QueueChanged)] == [1, 0]
    assert [event.status for event in events if isinstance(event, StatusChanged)] == ["working", "idle"]


@pytest.mark.parametrize(
    ("clear_queue", "sent"), [(False, ["hold", "steer", "later", "last"]), (True, ["hold", "last"])]
)
async def test_a_steer_that_was_not_taken_goes_to_the_head_of_the_queue(play, monkeypatch, clear_queue, sent):
    monkeypatch.setattr(MockAdapter, "steer", lambda self, message: None)
    session = await play(script := held())
    await session.prompt("hold")
    await session.prompt("later", when_busy="queue")
    await session.prompt("steer")
    await session.cancel(clear_queue)
    await session.run("last")
    assert script.prompts == sent


async def test_a_steer_is_sent_again_under_an_id_that_the_agent_has_not_seen(play, until, monkeypatch):
    ids, prompt = [], MockAdapter.prompt
    monkeypatch.setattr(MockAdapter, "steer", lambda self, message: ids.append(message.id))
    monkeypatch.setattr(MockAdapter, "prompt", lambda self, message: (ids.append(message.id), prompt(self, message)))
    session = await play(held())
    await session.prompt("hold")
    steered = await session.prompt("steer")
    await session.cancel()
    await until(session, TurnEnded)
    ended = (await until(session, TurnEnded))[-1]
    assert (len(set(ids)), ended.turn_id, ended.stop) == (3, steered.prompt_id, "completed")


async def test_when_busy_is_checked(play):
    with pytest.raises(InvalidRequest, match="'steer' or 'queue'"):
        await (await play("Hi.")).prompt("a", when_busy="wait")
