"""A close at any moment leaves no process, no descriptor, and nothing that the event loop still watches."""

import asyncio
import contextlib
import itertools
import os

import anyio
import anyio.lowlevel
import pytest

from teamster import Runtime, SessionClosed
from teamster.engine.link.command import ChildCommand
from teamster.engine.link.connection import Connection
from teamster.process.child import Child
from teamster.process.pipes import on_trio
from teamster.process.watchdog import Watchdog
from tests.faults.support import PAIRS, PATIENCE, SLEEPER, living_in, open_files, until
from tests.platforms import WINDOWS

STEPS = [(Child, "note_descendants"), (Child, "end"), (Child, "wait"), (Connection, "stop"), (Connection, "run")]


def held():
    """The open descriptors, and those that the event loop watches."""
    if WINDOWS:  # where no event loop watches a pipe
        return open_files()
    if on_trio():
        import trio

        io = trio.lowlevel.current_statistics().io_statistics
        # One reader is trio itself, except in the moment after a thread has woken it.
        watched = [(max(getattr(io, "tasks_waiting_read", 0), 1), getattr(io, "tasks_waiting_write", 0))]
    else:
        watched = asyncio.get_running_loop()._selector.get_map()
    return open_files() | {("watched", each) for each in watched}


@pytest.fixture
def on_step(monkeypatch):
    """A list of functions, of which the first is taken and called whenever one of `STEPS` begins or ends."""
    due = []

    def announced(method):
        async def step(*args):
            if due:
                due.pop(0)()
            result = await method(*args)
            if due:
                due.pop(0)()
            return result

        return step

    for owner, name in STEPS:
        monkeypatch.setattr(owner, name, announced(getattr(owner, name)))
    return due


@pytest.mark.parametrize(("wire", "anyio_backend"), PAIRS[:2], indirect=["anyio_backend"])
@pytest.mark.parametrize("operation", ["open", "restart", "handoff"])
async def test_a_close_at_each_step_leaves_nothing(unruly, folder, on_step, operation, caplog):
    async def close_at(step):
        """Returns False once the operation has fewer steps."""
        async with Runtime() as runtime:
            session = None if operation == "open" else await runtime.open(unruly, cwd=folder)
            with contextlib.suppress(SessionClosed), anyio.CancelScope() as opening:
                close = session._tasks.request_close if session else opening.cancel
                on_step[:] = [*[list] * step, close]
                if session is None:
                    await runtime.open(unruly, cwd=folder)
                else:
                    await (session.clear() if operation == "restart" else session.handoff(unruly))
            reached = not on_step
            on_step.clear()
        return reached

    await close_at(0)  # what a first use opens for good is no leak
    before = held()
    for step in itertools.count():
        reached = await close_at(step)
        assert (step, living_in(folder)) == (step, [])
        with contextlib.suppress(TimeoutError):  # a cancelled scan of processes ends in its thread, with a file open
            await until(lambda: held() <= before, 2)
        assert (step, held() - before) == (step, set())
        if not reached:
            break
    assert step >= 2
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_close_during_a_restart_lets_the_agent_save_its_transcript(start, folder, on_step):
    session = await start()
    await session.run("save_slowly")
    on_step.append(session._tasks.request_close)
    with pytest.raises(SessionClosed):
        await session.clear()
    await session.aclose()
    assert (folder / "transcript").read_text() == "saved"


async def test_two_restarts_at_once_leave_one_agent(start, folder):
    session = await start()
    await session.run("hello")
    async with anyio.create_task_group() as group:
        for _ in range(2):
            group.start_soon(session._history._restart)
    assert (await session.run("hello")).stop == "completed"
    assert len(living_in(folder)) == 1


@pytest.fixture
def sleeper(folder):
    watchdog = Watchdog()
    yield lambda **options: Child(SLEEPER, folder, os.environ, watchdog, **options)
    watchdog.close()


@pytest.mark.parametrize("passes", range(4))
async def test_a_release_ends_the_reads_and_writes_under_way(sleeper, passes):
    async def read(pipe):
        assert await pipe.read() == b""

    async def write(pipe):
        with pytest.raises(BrokenPipeError):
            await pipe.write(memoryview(b"x"))

    sleeper().release()
    before, child = held(), sleeper()
    while child.stdin.write_nowait(bytes(4096)):
        pass
    with anyio.fail_after(PATIENCE):
        async with anyio.create_task_group() as group:
            group.start_soon(read, child.stdout)
            group.start_soon(read, child.stderr)
            group.start_soon(write, child.stdin)
            for _ in range(passes):
                await anyio.lowlevel.checkpoint()
            child.release()
            assert held() <= before
    assert held() <= before


@pytest.mark.parametrize("passes", range(5))
async def test_a_command_that_is_cancelled_as_it_starts_leaves_nothing(sleeper, folder, passes):
    sleeper().release()
    before = held()
    async with anyio.create_task_group() as group:
        group.start_soon(ChildCommand(sleeper(one_output=True), print).run)
        for _ in range(passes):
            await anyio.lowlevel.checkpoint()
        group.cancel_scope.cancel()
    assert (living_in(folder), held() - before) == ([], set())
