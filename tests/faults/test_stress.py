"""The same tests at two sizes: small by default, and full with `--stress`."""

import asyncio
import gc
import itertools
import threading
import types
import weakref

import anyio
import psutil
import pytest
import trio

from teamster.engine.tasks import SessionTasks
from tests.faults.support import PAIRS, living_in, open_files, play, until


@pytest.fixture
def sized(request):
    return lambda small, full: full if request.config.getoption("--stress") else small


def holdings(backend):
    """What a session could leak. The event loops keep idle worker threads for a while, so those are counted apart."""
    host = psutil.Process()
    tasks = len(asyncio.all_tasks()) if backend != "trio" else trio.lowlevel.current_statistics().tasks_living
    return {*open_files(), ("tasks", tasks), *(("child", child.pid) for child in host.children())}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("wire", "anyio_backend"), PAIRS, indirect=["anyio_backend"])
async def test_cycles_leave_nothing_behind(start, anyio_backend, sized):
    engines = weakref.WeakSet()

    async def cycle():
        async with start() as session:
            engines.add(session._tasks)
            assert (await session.run("hello")).text == "t001 ok"

    await cycle()  # starts the watchdog
    await anyio.wait_all_tasks_blocked()
    before, threads = holdings(anyio_backend), threading.active_count()
    for _ in range(sized(3, 1000)):
        await cycle()
    await anyio.wait_all_tasks_blocked()
    assert holdings(anyio_backend) <= before
    assert threading.active_count() <= threads + 1
    gc.collect()
    assert len(engines) <= 1


@pytest.mark.timeout(300)
async def test_many_sessions_at_once(start, folder, sized):
    count, opened, answers = sized(4, 100), [], []

    async def opens():
        opened.append(await start())

    async def uses(session, length):
        async with session:
            await session.run("start orphan")
            answers.append((await session.run("measure " + "x" * length)).text == f"t002 {length}")

    async with anyio.create_task_group() as tasks:
        for _ in range(count):
            tasks.start_soon(opens)
    assert len(living_in(folder)) == count
    async with anyio.create_task_group() as tasks:
        for length, session in enumerate(opened, 1):
            tasks.start_soon(uses, session, length)
    assert (answers, living_in(folder)) == ([True] * count, [])


async def test_a_long_line_arrives_whole(start, sized):
    mebibytes = sized(3, 150)
    _, result = await play(await start(), f"big {mebibytes}")
    assert len(result.tools[0].output) == 63 * (mebibytes << 14) - 1  # less the final line break


@types.coroutine
def stepped(coroutine, on_suspend):
    """Awaits the coroutine, and calls `on_suspend` each time that it gives way to the event loop."""
    resume, value = coroutine.send, None
    while True:
        try:
            trap = resume(value)
        except StopIteration as stop:
            return stop.value
        on_suspend()
        try:
            resume, value = coroutine.send, (yield trap)
        except BaseException as error:
            resume, value = coroutine.throw, error


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("anyio_backend", "native"), [("asyncio", False), ("asyncio", True), ("trio", False)])
async def test_a_cancel_at_any_await_point_leaves_nothing(start, folder, monkeypatch, anyio_backend, native, sized):
    """The points are those of the caller and of every task that works for the session."""
    suspensions, cancel = 0, None

    def on_suspend():
        nonlocal suspensions
        suspensions += 1
        if suspensions == point:
            cancel()

    def counted(method):
        async def run(*args):
            return await stepped(method(*args), on_suspend)

        return run

    @counted
    async def life():
        async with start(env={"UNRULY_START": "child"}) as session:
            await play(session, "ask")

    await (await start()).aclose()  # starts the watchdog
    await anyio.wait_all_tasks_blocked()
    before = holdings(anyio_backend)
    for name in ("_supervise", "_guarded"):
        monkeypatch.setattr(SessionTasks, name, counted(getattr(SessionTasks, name)))
    for point in itertools.count(1, sized(7, 1)):
        suspensions = 0
        if native:
            task = asyncio.create_task(life())
            cancel = task.cancel
            await asyncio.wait([task])
            assert task.cancelled() or task.result() is None
            await until(lambda: holdings(anyio_backend) <= before)  # the shutdown goes on by itself
        else:
            with anyio.CancelScope() as scope:
                cancel = scope.cancel
                await life()
        assert living_in(folder) == [], point
        await until(lambda: holdings(anyio_backend) <= before)
        if suspensions < point:
            break
    assert point > 15
