"""A turn with hooks, tools or a plan ends once, wherever it is when something stops it."""

import anyio
import pytest

import teamster as t
from teamster import sync
from teamster.testing import CallMcp, Pause, ReadFile, RunCommand, Script

CALLBACKS = ["user_prompt_submit", "pre_tool_use", "permission_request", "on_request", "tool", "post_tool_use", "stop"]
PHASES = [*CALLBACKS, "plan", "answer", "repair"]
OPEN_REQUESTS = ["on_request", "plan"]


def reaching(phase, callback, pause=None):
    """A script and options whose first turn calls `callback`, or else plays `pause`, at that phase."""
    turns, options = {
        "on_request": ([[RunCommand("ls")]], {"on_request": callback, "budget": t.Budget(tokens=9)}),
        "plan": (["<proposed_plan>Do it</proposed_plan>"], {"on_request": callback, "permissions": "plan"}),
        "tool": ([[CallMcp("host", "work")]], {"tools": [t.Tool("work", "", {"type": "object"}, callback)]}),
        "answer": ([["so", pause]], {}),
        "repair": (["no JSON", [pause]], {}),
        "user_prompt_submit": ([], {"hooks": {phase: [callback]}}),
    }.get(phase, ([[ReadFile("a"), RunCommand("ls"), "1"]], {"hooks": {phase: [callback]}}))
    return Script([*turns, "again"]), options


@pytest.mark.parametrize(
    ("phase", "how"),
    [
        (phase, how)
        for phase in PHASES
        for how in ("cancel", "timeout", "close", "death")
        if how != "timeout" or phase not in OPEN_REQUESTS  # the timer stands still there
    ],
)
async def test_a_turn_ends_once(phase, how, play):
    pause = Pause()

    async def hold(*_):
        await pause.hold()

    script, options = reaching(phase, hold, pause)
    session = await play(script, turn_timeout=0.05 if how == "timeout" else None, **options)
    events, outcomes = session.events, []

    async def run():
        try:
            outcomes.append((await session.run("go", output=int)).stop)
        except t.TeamsterError as error:
            outcomes.append(type(error))
        pause.release()

    with anyio.fail_after(20):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            if how != "timeout":
                await pause.wait()
            if how == "death":
                session._tasks.fail(t.ProcessExited("claude", 1, ""))
            elif how != "timeout":
                await (session.cancel() if how == "cancel" else session.aclose())
        if how == "cancel":
            assert (await session.run("next")).text == "again"
        await session.aclose()
        seen = []
        try:
            async for event in events:
                seen.append(event)
        except t.ProcessExited:
            assert how == "death"

    def of(kind):
        return [event for event in seen if isinstance(event, kind)]

    outcome, stops = {
        "cancel": ("cancelled", ["cancelled", "completed"]),
        "timeout": ("limit", ["limit"]),
        "close": (t.SessionClosed, ["cancelled"]),
        "death": (t.ProcessExited, ["failed"]),
    }[how]
    assert (outcomes, [event.stop for event in of(t.TurnEnded)]) == ([outcome], stops)
    assert len(of(t.RequestOpened)) == len(of(t.RequestClosed))
    assert all({event.tool.id: event.tool.status.final for event in of(t.ToolUpdated)}.values())


@pytest.mark.parametrize("phase", OPEN_REQUESTS)
async def test_the_timer_stands_still_while_the_handler_thinks(phase, play):
    async def slow(_):
        await anyio.sleep(0.3)
        return t.Deny()

    script, options = reaching(phase, slow)
    session = await play(script, turn_timeout=0.25, **options)
    assert (await session.run("go")).stop == "completed"


@pytest.mark.parametrize("whole_runtime", [False, True])
@pytest.mark.parametrize("phase", [*CALLBACKS, "plan"])
async def test_a_callback_may_close_its_own_session(phase, whole_runtime, tmp_path, anyio_backend):
    async def close(*_):
        await (runtime if whole_runtime else session).aclose()

    script, options = reaching(phase, close)
    with anyio.fail_after(20):
        async with t.Runtime.with_mock(script) as runtime:
            session = await runtime.open("claude", cwd=tmp_path, **options)
            with pytest.raises(t.SessionClosed):
                await session.run("go")


@pytest.mark.parametrize("phase", CALLBACKS)
def test_a_plain_callback_may_close_its_own_blocking_session(phase, tmp_path):
    script, options = reaching(phase, lambda *_: session.close())
    with sync.Runtime.with_mock(script) as runtime:
        session = runtime.open("claude", cwd=tmp_path, **options)
        with pytest.raises(t.SessionClosed):
            session.run("go")


@pytest.mark.parametrize("phase", CALLBACKS)
async def test_a_callback_may_cancel_its_own_turn(phase, play):
    async def cancel(*_):
        await session.cancel()

    script, options = reaching(phase, cancel)
    session = await play(script, **options)
    with anyio.fail_after(20):
        assert (await session.run("go")).stop == "cancelled"


async def test_hooks_of_two_sessions_may_close_the_runtime_at_once(tmp_path, anyio_backend):
    arrived, both = [], anyio.Event()

    async def close(context):
        arrived.append(context)
        if len(arrived) == 2:
            both.set()
        with anyio.CancelScope(shield=True):
            await both.wait()
        await runtime.aclose()

    async with t.Runtime.with_mock("hi") as runtime:
        sessions = [await runtime.open("claude", cwd=tmp_path, hooks={"stop": [close]}) for _ in range(2)]
        for session in sessions:
            await session.prompt("go")
        await both.wait()
        await anyio.wait_all_tasks_blocked()
    assert [session.closed for session in sessions] == [True, True]


async def test_a_death_while_idle_is_told_to_the_hooks(play):
    seen = []
    session = await play("hi", hooks={"error": [seen.append], "session_end": [seen.append]})
    session._tasks.fail(t.ProcessExited("claude", 1, ""))
    await session.aclose()
    assert [context.hook for context in seen] == ["error", "session_end"]
