import pytest

import teamster as t
from teamster.testing import Ask, Pause, ProposePlan, Retry, RunCommand, Script, Subagent, UpdatePlan, WriteFile
from teamster.testing.mock.adapter import MockAdapter
from teamster.wire.signals import ToolSeen


async def test_a_question_is_asked_even_under_allow_all_and_its_reply_is_checked(play, until):
    session = await play(script := Script([[Ask("Which?", ["A", "B"]), "Thanks."]]), permissions="allow_all")
    await session.prompt("go")
    request = (await until(session, t.RequestOpened))[-1].request
    wrong = {"does not offer": t.Allow(), "and 2 answers": t.Reply("A", "B"), "takes one": t.Reply(["A", "B"])}
    for cause, answer in (wrong | {"answers: ": t.Reply(3)}).items():
        with pytest.raises(t.InvalidRequest, match=cause):
            await session.answer(request.id, answer)
    assert await session.answer(request.id, t.Reply("my own words"))
    assert script.received[-1].value.answers == (("my own words",),)


async def test_a_task_list_and_a_plan_which_no_mode_approves(play):
    session = await play([[UpdatePlan({"Read": "completed"}), ProposePlan("# Plan")]], permissions="allow_all")
    async with session.stream("go") as turn:
        events = {type(event): event async for event in turn}
    assert events[t.PlanUpdated].steps == (t.PlanStep("Read", t.StepStatus.COMPLETED),)
    assert events[t.PlanProposed].plan == events[t.RequestOpened].request.plan == "# Plan"
    assert len(turn.result.denied) == 1


async def test_a_background_subagent_asks_between_turns_and_wakes_the_agent(play, until):
    session = await play([[Subagent("chore", [WriteFile("a", "x"), "Inner."], background=True), "Outer."], "Woken."])
    first = await session.prompt("go")
    [subagent] = {e.tool.id for e in await until(session, t.TurnEnded) if isinstance(e, t.ToolUpdated)}
    asked = (await until(session, t.RequestOpened))[-1]
    assert (asked.turn_id, asked.parent_tool_id, session.status) == (first.turn_id, subagent, "needs_input")
    await session.answer(asked.request.id, t.Allow())
    events = await until(session, t.TurnEnded)
    [own] = [event for event in events if isinstance(event, t.TurnStarted)]
    said = [(event.text, event.turn_id, event.parent_tool_id) for event in events if isinstance(event, t.TextDelta)]
    assert (own.prompt, said) == (None, [("Inner.", first.turn_id, subagent), ("Woken.", own.turn_id, None)])


async def test_a_background_command_outlives_its_turn(play):
    session = await play([[RunCommand("serve", background=True), "Started."]], permissions="allow_all")
    assert [tool.status for tool in (await session.run("go")).tools] == ["background"]


async def test_a_retry_voids_the_text_before_it(play):
    session = await play([["Half a ", Retry(529), "Whole."]])
    async with session.stream("go") as turn:
        events = [event async for event in turn if isinstance(event, t.MessageEnded | t.Retrying)]
    assert (events[0].discarded, events[1].error.kind, turn.result.text) == (True, "overloaded", "Whole.")


async def test_a_rejected_key_ends_the_turn_at_its_first_retry(play):
    session = await play([[Retry(401, "bad key"), "Never."], "Next."])
    with pytest.raises(t.AuthRequired, match="bad key") as failure:
        await session.run("go")
    assert (failure.value.result.text, (await session.run("again")).text) == ("", "Next.")


async def test_a_call_that_is_first_reported_when_a_cancel_fails_it_is_cancelled(play, monkeypatch):
    def interrupt(adapter, interrupt=MockAdapter.interrupt):
        adapter.link.emit(ToolSeen(t.ToolCall("queued", status=t.ToolStatus.FAILED)))
        interrupt(adapter)

    monkeypatch.setattr(MockAdapter, "interrupt", interrupt)
    session = await play([[pause := Pause()]])
    async with session.stream("go") as turn:
        await pause.wait()
        await session.cancel()
    assert [(call.id, call.status) for call in turn.result.tools] == [("queued", "cancelled")]
