"""A turn that is asked for from inside the session's own handler, hook or tool never waits for itself."""

import asyncio
import inspect
import threading

import anyio
import anyio.from_thread
import pytest

import teamster as t
from teamster import sync
from teamster.testing import CallMcp, Fail, RunCommand

SCRIPT = {"outer": [RunCommand("ls"), CallMcp("host", "helper"), "Outer."], "": "Inner."}
PLACES = ["on_request", "tool", "pre_tool_use", "permission_request", "post_tool_use", "notification", "stop"]


def options_for(place, function):
    """Options under which `function`, which takes one optional argument, is called at that place."""

    async def async_helper() -> None:
        await function()

    def helper() -> None:
        function()

    body = async_helper if inspect.iscoroutinefunction(function) else helper
    tool = t.tool(name="helper")(body if place == "tool" else lambda: None)
    on_request = function if place == "on_request" else lambda _: t.Allow()
    return {"tools": [tool], "on_request": on_request, "hooks": {place: [function]} if place in PLACES[2:] else {}}


def answer_at(place):
    return t.Allow() if place == "on_request" else None


async def read_a_stream(session):
    async with session.stream("inner") as turn:
        return [event async for event in turn]


CALLS = [lambda session: session.run("inner"), read_a_stream, t.Session.rollback, t.Session.compact, t.Session.clear]


@pytest.mark.parametrize("place", PLACES)
async def test_a_call_that_would_wait_for_itself_is_refused(play, place):
    refused = []

    async def callback(_=None):
        for call in CALLS:
            with pytest.raises(t.SessionBusy):
                await call(session)
            refused.append(call)
        return answer_at(place)

    session = await play(SCRIPT, **options_for(place, callback))
    assert (await session.run("outer")).text == "Outer."
    assert (refused[: len(CALLS)], session.queue) == (CALLS, ())


@pytest.mark.parametrize("place", PLACES)
def test_on_the_blocking_face(tmp_path, place, monkeypatch):
    monkeypatch.setattr("teamster.engine.reentry.THREAD_GRACE_SECONDS", 1000)  # it must not need that wait
    refused = []

    def callback(_=None):
        for call in (lambda: session.run("inner"), lambda: session.stream("inner").__enter__(), session.compact):
            with pytest.raises(t.SessionBusy):
                call()
        refused.append(True)
        return answer_at(place)

    with sync.Runtime.with_mock(SCRIPT) as runtime:
        session = runtime.open("claude", cwd=tmp_path, **options_for(place, callback))
        assert (session.run("outer").text, refused[0]) == ("Outer.", True)


async def in_a_task_group(work):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work)


async def in_an_asyncio_task_group(work):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(work())


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    "wait_for",
    [
        in_a_task_group,
        in_an_asyncio_task_group,
        lambda work: asyncio.gather(work()),
        lambda work: asyncio.create_task(work()),
        lambda work: asyncio.wait_for(work(), 600),
        lambda work: asyncio.wait_for(asyncio.gather(asyncio.shield(work())), 600),
        lambda work: asyncio.wait([asyncio.create_task(work())]),
    ],
)
async def test_from_a_task_that_the_handler_waits_for(play, wait_for):
    async def work():
        with pytest.raises(t.SessionBusy):
            await session.run("inner")

    async def handler(_):
        await wait_for(work)
        return t.Allow()

    session = await play(SCRIPT, **options_for("on_request", handler))
    assert (await session.run("outer")).denied == ()


async def test_from_a_plain_handler_of_the_async_runtime(play, monkeypatch):
    monkeypatch.setattr("teamster.engine.reentry.THREAD_GRACE_SECONDS", 0.01)

    def handler(_):
        with pytest.raises(t.SessionBusy):
            anyio.from_thread.run(session.run, "inner")
        return t.Allow()

    session = await play(SCRIPT, **options_for("on_request", handler))
    assert (await session.run("outer")).denied == ()


@pytest.mark.parametrize("place", ["on_request", "tool", "post_tool_use", "stop"])
async def test_a_task_that_the_callback_does_not_wait_for_gets_its_turn(play, place):
    started, texts = [], []

    async def later():
        texts.append((await session.run("inner")).text)

    async def callback(_=None):
        if not started:
            started.append(True)
            tasks.start_soon(later)
            while not session.queue:
                await anyio.sleep(0.001)
        return answer_at(place)

    session = await play(SCRIPT, **options_for(place, callback))
    async with anyio.create_task_group() as tasks:
        texts.append((await session.run("outer")).text)
    assert texts == ["Outer.", "Inner."]


async def test_a_hook_between_turns_may_run_a_command_or_another_session(play):
    async def hook(_):
        with pytest.raises(t.SessionBusy):
            await session.run("inner")
        texts.extend([(await session.run("/tasks")).text, (await other.run("inner")).text])
        done.set()

    texts, done, other = [], anyio.Event(), await play(SCRIPT)
    session = await play([Fail(400)], hooks={"error": [hook]}, commands=t.BUILTIN_COMMANDS)
    await session.prompt("Go")
    await done.wait()
    assert texts == ["There are no tasks.", "Inner."]


def test_a_handler_that_has_answered_may_wait_for_the_next_turn(tmp_path):
    texts, done = [], threading.Event()

    def handler(request):
        session.answer(request.id, t.Allow())
        texts.append(session.run("inner").text)
        done.set()

    with sync.Runtime.with_mock({"outer": [RunCommand("ls")], "": "Inner."}) as runtime:
        session = runtime.open("claude", cwd=tmp_path, on_request=handler)
        session.run("outer")
        assert (done.wait(60), texts) == (True, ["Inner."])
