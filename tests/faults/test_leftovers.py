"""Nothing that the agent started outlives it, and nothing else is touched."""

import asyncio
import contextlib
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anyio
import psutil
import pytest

from teamster import ProcessExited, SqliteStore
from teamster.process import family, table
from tests.faults.support import PATIENCE, SLEEPER, living_in, until
from tests.platforms import WINDOWS, windows_lacks

START_ALL = "start child setsid orphan large-environment no-environment deaf-to-term stopped heir"
PROCESSES = 10  # the agent, one for each kind, and the heir's own child
if WINDOWS:
    START_ALL, PROCESSES = "start child setsid orphan no-environment stopped", 6


@pytest.fixture
def bystander():
    """Starts a process that does not descend from the agent. Any signal that it gets ends it."""
    started = []

    def start():
        started.append(subprocess.Popen(SLEEPER, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("last_prompt", ["hello", "fault stubborn"])
async def test_aclose_ends_every_descendant_and_nothing_else(start, folder, short_shutdown, bystander, last_prompt):
    session = await start()
    younger = bystander()
    await session.run(START_ALL)
    await session.run(last_prompt)
    await until(lambda: len(living_in(folder)) == PROCESSES)
    with anyio.CancelScope() as closing:
        closing.cancel()
        await session.aclose()
    assert (living_in(folder), younger.poll()) == ([], None)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_native_cancel_of_the_closing_task_does_not_stop_the_shutdown(start, folder, short_shutdown):
    session = await start()
    await session.run(START_ALL)
    await session.run("fault stubborn")
    closing = asyncio.create_task(session.aclose())
    await anyio.sleep(0.01)
    closing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await closing
    await until(lambda: not living_in(folder))


async def test_a_crash_leaves_nothing_and_spares_another_session(start, folder, tmp_path_factory):
    session = await start()
    other = await start(cwd=(elsewhere := tmp_path_factory.mktemp("other")))
    await other.run("start orphan")
    await session.run("start child setsid orphan")
    with pytest.raises(ProcessExited):
        await session.run("fault exit")
    await session.aclose()
    assert (living_in(folder), len(living_in(elsewhere))) == ([], 2)


async def test_the_agent_has_time_to_save_its_transcript(start, folder):
    async with start() as session:
        await session.run("save_slowly")
    assert (folder / "transcript").read_text() == "saved"


def run_host(anyio_backend, wire, path, folder, ending):
    loop = anyio_backend if isinstance(anyio_backend, str) else "selector"
    argv = [loop, wire, path, folder, ending, START_ALL, "fault stubborn"]
    root = Path(__file__).parents[2]
    return subprocess.Popen(
        [sys.executable, "-m", "tests.faults.host", *argv], cwd=root, stdout=subprocess.PIPE, text=True
    )


async def test_nothing_outlives_a_killed_host(anyio_backend, wire, unruly_path, folder, bystander):
    with run_host(anyio_backend, wire, unruly_path, folder, "wait") as host:
        try:
            assert host.stdout.readline() == "ready\n"
            younger, helpers = bystander(), psutil.Process(host.pid).children()
            await until(lambda: len(living_in(folder)) == PROCESSES)
            if wire == "acp" and not WINDOWS:
                await until(lambda: any(map(is_resting_watchdog, helpers)))
        finally:
            host.kill()
    await until(lambda: not living_in(folder), seconds=3)
    await until(lambda: all(map(has_ended, helpers)))
    assert younger.poll() is None


@pytest.mark.parametrize("wire", ["claude"])
async def test_nothing_outlives_a_host_that_forgot_to_close(anyio_backend, wire, unruly_path, folder):
    with run_host(anyio_backend, wire, unruly_path, folder, "return") as host:
        assert (host.stdout.read(), host.wait()) == ("ready\n", 0)
    await until(lambda: not living_in(folder), seconds=3)


def is_resting_watchdog(process):
    return "teamster-watchdog" in process.cmdline()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("seconds_apart", [0.01, 5, -5])
def test_a_reused_pid_is_never_signalled(bystander, seconds_apart):
    process = bystander()
    started = table.start_time(process.pid)
    family.end([family.Family("TEAMSTER_MARK_test", process.pid, started - seconds_apart)])
    assert process.poll() is None
    family.end([family.Family("TEAMSTER_MARK_test", process.pid, started)])
    assert process.wait() != 0


@contextlib.contextmanager
def no_more_files():
    """Closing a file does not help either, as in a server whose next connection takes the freed descriptor."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("last_prompt", ["hello", "fault stubborn"])
@windows_lacks("a limit of open handles")
async def test_closing_at_the_limit_of_open_files_leaves_nothing(
    start, folder, short_shutdown, bystander, tmp_path_factory, last_prompt
):
    async with SqliteStore(tmp_path_factory.mktemp("store") / "sessions") as store:
        session = await start(store=store)
        younger = bystander()
        await session.run(START_ALL)
        await session.run(last_prompt)
        await until(lambda: len(living_in(folder)) == PROCESSES)
        events = session.events
        with no_more_files():
            await session.aclose()
        assert (living_in(folder), younger.poll()) == ([], None)
        with anyio.fail_after(PATIENCE):
            assert [event async for event in events] == []
        assert await store.remove(session.id)


@pytest.mark.parametrize("wire", ["claude"])
@windows_lacks("a watchdog")
async def test_a_watchdog_that_has_rested_still_knows_each_agent(runtime, start, folder, monkeypatch):
    monkeypatch.setattr("teamster.engine.link.connection.EXIT_SECONDS", 10 * PATIENCE)
    sessions = []
    for _ in range(2):
        sessions.append(await start())
        await sessions[-1].run("start orphan")
        watchdog = psutil.Process(runtime._fleet.watchdog._process.pid)
        await until(partial(is_resting_watchdog, watchdog))
    with anyio.fail_after(PATIENCE):  # the agent exits only once the watchdog has let go of its input
        await sessions[0].aclose()
    await until(partial(is_resting_watchdog, watchdog))
    assert len(living_in(folder)) == 2
    runtime._fleet.watchdog._process.stdin.close()  # as the host's death does
    await until(lambda: not living_in(folder))
    runtime._fleet.watchdog.close()


def test_an_agent_never_sees_its_input_close_when_the_host_is_killed(executable, tmp_path):
    """Grok takes that for a yes."""
    agent = executable("import sys\nopen('started', 'w').close()\nsys.stdin.read()\nopen('saw the end', 'w').close()")
    opening = f"teamster.sync.Runtime().open(teamster.Agent.at('claude', {str(agent)!r}), cwd='.')"
    with subprocess.Popen([sys.executable, "-c", f"import teamster.sync; {opening}"], cwd=tmp_path) as host:
        try:
            anyio.run(until, (tmp_path / "started").exists)
            time.sleep(0.2)  # the pipes are handed over just after the start
            family_now = psutil.Process(host.pid).children()
        finally:
            host.kill()
    anyio.run(until, lambda: all(map(has_ended, family_now)))
    assert not (tmp_path / "saw the end").exists()
