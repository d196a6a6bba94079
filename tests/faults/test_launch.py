"""What the agent is started with, and which task may own its session."""

import anyio
import pytest

from teamster import InvalidConfiguration, Runtime, SessionClosed, TextDelta
from tests.faults.support import living_in, read_until, until

MORE_THAN_ARGV_HOLDS = 3 << 20


async def test_a_missing_cwd_is_named(start, folder):
    with pytest.raises(InvalidConfiguration, match="no-such-folder"):
        await start(cwd=folder / "no-such-folder")


async def test_large_values_and_flag_like_values_stay_out_of_argv(start, folder):
    session = await start(instructions="--secret " + "i" * MORE_THAN_ARGV_HOLDS, args=["a b; touch shell"])
    await session.run("--secret")
    assert (await session.run("measure " + "p" * MORE_THAN_ARGV_HOLDS)).text == f"t002 {MORE_THAN_ARGV_HOLDS}"
    argv = (await session.run("argv")).text
    assert "--secret" not in argv
    assert "a b; touch shell" in argv.splitlines()
    assert not (folder / "shell").exists()


@pytest.mark.parametrize(("inherit_env", "canary"), [(True, "sings"), (False, "unset")])
async def test_the_agents_shell_sees_no_outer_marker_and_only_what_it_inherits(start, monkeypatch, inherit_env, canary):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("CANARY", "sings")
    session = await start(inherit_env=inherit_env)
    assert (await session.run("shell_sees CLAUDECODE")).text == "t001 unset"
    assert (await session.run("shell_sees CANARY")).text == f"t002 {canary}"


async def test_open_read_and_close_in_different_tasks(start, folder):
    sessions = []

    async def opens():
        with anyio.CancelScope() as request:
            sessions.append(await start())
            await sessions[0].prompt("flood 5000 1000")
            await read_until(sessions[0].events, TextDelta)
            request.cancel()
            await anyio.sleep_forever()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(opens)
    await read_until(sessions[0].events, TextDelta)
    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(sessions[0].aclose)
    assert living_in(folder) == []
    with pytest.raises(SessionClosed):
        await sessions[0].run("hello")


async def test_the_callers_exception_comes_out_as_it_went_in(unruly, folder):
    mine = LookupError("mine")
    with pytest.raises(LookupError) as raised:
        async with (
            Runtime() as runtime,
            runtime.open(unruly, cwd=folder) as session,
            session.stream("fault stall") as turn,
        ):
            await read_until(turn, TextDelta)
            raise mine
    assert (raised.value is mine, living_in(folder)) == (True, [])


async def test_closing_the_runtime_ends_an_open_that_is_under_way(runtime, start, folder):
    async def opens():
        with pytest.raises(SessionClosed):
            await start(env={"UNRULY_START": "silent"})

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(opens)
        await until(lambda: living_in(folder))
        await runtime.aclose()
        assert living_in(folder) == []
