import psutil
import pytest

from teamster import (
    Allow,
    Deny,
    Diagnostic,
    Event,
    RateLimited,
    ReasoningDelta,
    TextDelta,
    ToolKind,
    ToolStatus,
    TurnEnded,
    TurnFailed,
    TurnStarted,
)
from teamster.testing import Fail, Pause, RunCommand, Say, Think, WriteFile
from tests.agents.support import events_of, last_turn_request, only, text_of, until

SENTENCE = "One two three, four five: größer 🚚 done."


async def test_a_turn_streams_its_text_once_and_in_order(agent, runtime, scripted):
    model = scripted([[Think("Let me see."), Say(SENTENCE)], "Second answer."])
    async with runtime.open(agent, **model.options(agent)) as session:
        events, result = await events_of(session, "first")
        second = await session.run("second")
    assert text_of(events) == result.text == SENTENCE
    assert len(only(TextDelta, events)) > 1
    assert "".join(event.text for event in only(ReasoningDelta, events)).split() == ["Let", "me", "see."]
    assert isinstance(events[0], TurnStarted)
    assert only(TurnEnded, events) == [events[-1]]
    assert [event.sequence for event in events] == sorted({event.sequence for event in events})
    assert [Event.from_json(event.to_json()) for event in events] == events
    assert not [event for event in only(Diagnostic, events) if event.code != "not_gated"]
    assert (result.stop, second.text) == ("completed", "Second answer.")
    assert (second.usage.input_tokens, second.usage.cache_read_tokens, second.usage.output_tokens) == (100, 20, 10)


async def test_an_allowed_write_lands_and_a_denied_one_does_not(agent, runtime, scripted, tmp_path):
    model = scripted(
        [[WriteFile("yes.txt", "kept\n"), "Wrote."], [WriteFile("no.txt", "lost\n"), "Oh."], "Still here."]
    )
    asked = []

    async def decide(request):
        asked.append(request.tool)
        return Allow() if request.tool.paths[0].endswith("yes.txt") else Deny("Not that one.")

    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), on_request=decide) as session:
        allowed, denied = await session.run("write one"), await session.run("write another")
        assert (await session.run("and now?")).text == "Still here."
    assert (tmp_path / "yes.txt").read_text() == "kept\n"
    assert not (tmp_path / "no.txt").exists()
    assert [(tool.kind, tool.paths) for tool in asked] == [
        (ToolKind.EDIT, (str(tmp_path / name),)) for name in ("yes.txt", "no.txt")
    ]
    assert "+kept" in asked[0].diffs[0].unified()
    assert [(tool.status, tool.diffs[0].new_text) for tool in allowed.tools] == [(ToolStatus.COMPLETED, "kept\n")]
    assert (denied.stop, [tool.id for tool in denied.denied]) == ("completed", [asked[1].id])


@pytest.mark.parametrize(("permissions", "made"), [("ask", []), ("accept_edits", ["a"]), ("allow_all", ["a", "b"])])
async def test_each_permission_mode(agent, runtime, scripted, tmp_path, permissions, made):
    model = scripted([[WriteFile("a", "x"), "Done."], [RunCommand("rm -rf c && touch b && echo made-it"), "Done."]])
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), permissions=permissions) as session:
        await session.run("write")
        [command] = (await session.run("run")).tools
    assert sorted(path.name for path in tmp_path.iterdir()) == made
    assert (command.kind, command.command) == (ToolKind.EXECUTE, "rm -rf c && touch b && echo made-it")
    assert command.status == (ToolStatus.COMPLETED if "b" in made else ToolStatus.DENIED)
    assert ("made-it" in (command.output or "")) == ("b" in made)


async def test_a_cancel_ends_a_streaming_turn_and_the_session_goes_on(agent, runtime, scripted):
    model = scripted([[Say("Starting on it now. "), Pause(), Say("Never said.")], "Next."])
    async with runtime.open(agent, **model.options(agent)) as session:
        async with session.stream("go") as turn:
            await model.script.pause().wait()
            await session.cancel()
            events = [event async for event in turn]
        assert (events[-1].stop, events[-1].inferred) == ("cancelled", False)
        assert "Never" not in turn.result.text
        assert (await session.run("again")).text == "Next."


async def test_a_cancel_stops_a_running_command(agent, runtime, scripted, tmp_path):
    model = scripted([[RunCommand("echo go && sh -c 'echo $$ > pid; exec sleep 60'"), "Never."], "Next."])
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), permissions="allow_all") as session:
        async with session.stream("go") as turn:
            await until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
            await session.cancel()
        assert (turn.result.stop, [tool.status for tool in turn.result.tools]) == ("cancelled", ["cancelled"])
        await until(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))
        assert (await session.run("again")).text == "Next."


async def test_a_cancel_withdraws_an_open_request(agent, runtime, scripted, tmp_path):
    model = scripted([[WriteFile("a", "x"), "Never."], "Next."])
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), on_request="manual") as session:
        async with session.stream("go") as turn:
            await until(lambda: session.requests)
            await session.cancel()
            events = [event async for event in turn]
        assert (events[-1].stop, events[-1].inferred, session.requests) == ("cancelled", False, ())
        assert (await session.run("again")).text == "Next."
    assert not (tmp_path / "a").exists()


async def test_a_cancel_right_behind_its_prompt_holds(agent, runtime, scripted):
    model = scripted({"first": [Pause(), "Never."], "second": "Next."})
    async with runtime.open(agent, **model.options(agent)) as session:
        async with session.stream("first") as turn:
            await session.cancel()
        assert turn.result.stop == "cancelled"
        assert (await session.run("second")).text == "Next."


async def test_queued_prompts_each_get_a_turn(agent, runtime, scripted):
    model = scripted(["One.", "Two."])
    async with runtime.open(agent, **model.options(agent)) as session:
        await session.prompt("a")
        assert (await session.run("b")).text == "Two."
        assert text_of(session.events.take_ready()) == "One.Two."


async def test_provider_failures_are_typed_and_the_session_goes_on(agent, runtime, scripted):
    model = scripted({"bad": Fail(400, "no such luck"), "ok": "Fine."})
    async with runtime.open(agent, **model.options(agent)) as session:
        with pytest.raises(TurnFailed, match="no such luck") as failure:
            await session.run("bad")
        assert not isinstance(failure.value, RateLimited)
        assert (failure.value.result.stop, failure.value.result.text) == ("failed", "")
        assert (await session.run("ok")).text == "Fine."
        assert last_turn_request(model).prompt.endswith("ok")
