import sys
import threading

import anyio
import pytest

import teamster as t
from teamster.testing import RunCommand, Script


def asking():
    return Script({"": [RunCommand("ls", "a.txt"), "done"]})


def answers(script):
    return [entry.value for entry in script.received if entry.kind == "answer"]


@pytest.mark.parametrize(
    ("answer", "status"), [(t.Allow(), "completed"), (t.Deny("no"), "denied"), (t.Withdraw(), "cancelled")]
)
async def test_a_prompts_request_waits_for_its_answer(answer, status, play, until):
    session = await play(script := asking())
    await session.prompt("go")
    request = (await until(session, t.RequestOpened))[-1].request
    assert (session.requests, session.status, request.tool.command) == ((request,), "needs_input", "ls")
    assert await session.answer(request.id, answer) is True
    assert await session.answer(request.id, t.Allow()) is False
    events = await until(session, t.TurnEnded)
    assert [event.answer for event in events if isinstance(event, t.RequestClosed)] == answers(script) == [answer]
    assert [event.tool.status for event in events if isinstance(event, t.ToolUpdated)][-1] == status
    assert session.requests == ()


@pytest.mark.parametrize("answer", [True, "allow", t.Allow, t.Deny(5), t.Deny("\ud83d"), t.Allow("no")])
async def test_a_bad_answer_leaves_the_request_open(answer, play, until):
    session = await play(asking())
    await session.prompt("go")
    request = (await until(session, t.RequestOpened))[-1].request
    with pytest.raises(t.InvalidRequest):
        await session.answer(request.id, answer)
    assert session.requests == (request,)


async def test_run_denies_when_there_is_nobody_to_ask(play):
    result = await (await play(asking())).run("go")
    assert ([tool.command for tool in result.denied], result.text) == (["ls"], "done")


async def test_manual_makes_a_stream_wait_and_timers_stand_still(play):
    session = await play(asking(), on_request="manual", turn_timeout=0.2)
    async with session.stream("go") as turn:
        async for event in turn:
            if isinstance(event, t.RequestOpened):
                await anyio.sleep(0.25)
                assert await session.answer(event.request.id, t.Allow())
    assert (turn.result.stop, turn.result.tools[0].output) == ("completed", "a.txt")


async def allow(request):
    return t.Allow()


def allow_off_the_loop(request):
    return t.Deny() if threading.current_thread() is threading.main_thread() else t.Allow()


@pytest.mark.parametrize("handler", [allow, allow_off_the_loop, lambda request: allow(request)])
async def test_on_request_may_be_plain_or_async(handler, play):
    result = await (await play(asking(), on_request=handler)).run("go")
    assert (result.tools[0].output, result.denied) == ("a.txt", ())


async def broken(request):
    raise ValueError("broken")


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (broken, "ValueError: broken"),
        (lambda request: 1 / 0, "ZeroDivisionError"),
        (lambda request: sys.exit(1), "SystemExit"),
        (lambda request: True, "not an answer"),
        (lambda request: t.Deny(5), "message"),
        (lambda request: t.Allow("no"), "always"),
    ],
)
async def test_a_handler_that_fails_denies(handler, cause, play):
    session = await play(asking(), on_request=handler)
    events = session.events
    assert len((await session.run("go")).denied) == 1
    [notice] = [event for event in events.take_ready() if isinstance(event, t.Diagnostic)]
    assert notice.code == "handler_failed"
    assert cause in notice.message


async def test_cancel_withdraws_the_request_and_stops_its_handler(play):
    began, stopped = anyio.Event(), anyio.Event()

    async def ponder(request):
        began.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.set()

    session = await play(script := asking(), on_request=ponder)
    await session.prompt("go")
    await began.wait()
    await session.cancel()
    await stopped.wait()
    assert (answers(script), session.requests, session.status) == ([t.Withdraw()], (), "idle")


@pytest.mark.parametrize("method", ["cancel", "aclose"])
async def test_a_handler_may_stop_its_own_session(method, play, until):
    async def stop(request):
        await getattr(session, method)()
        return t.Allow()

    session = await play(script := asking(), on_request=stop)
    await session.prompt("go")
    assert (await until(session, t.TurnEnded))[-1].stop == "cancelled"
    assert answers(script) == [t.Withdraw()]
