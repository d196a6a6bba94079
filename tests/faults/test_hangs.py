"""Whatever the agent does, every waiting call comes back."""

import anyio
import pytest

from teamster import HandshakeTimeout, ProcessExited, ProtocolFailed, RequestClosed, TextDelta, TurnEnded
from tests.faults.support import PATIENCE, codes, living_in, of, play, read_until, until
from tests.platforms import WINDOWS


@pytest.mark.parametrize("resume", [False, True], ids=["new", "resumed"])
async def test_an_exit_during_the_handshake(start, known_session, resume):
    with pytest.raises(ProcessExited, match="cannot start") as failure:
        await start(env={"UNRULY_START": "exit"}, resume=known_session if resume else None)
    assert failure.value.status == 1


async def test_a_handshake_that_never_ends(start, folder):
    with pytest.raises(HandshakeTimeout) as failure:
        await start(env={"UNRULY_START": "silent"}, handshake_timeout=0.05)
    assert (failure.value.timeout, living_in(folder)) == (0.05, [])


@pytest.mark.parametrize(
    ("prompt", "status", "stderr"),
    [
        ("fault exit", 3, "synthetic crash reason\n"),
        ("fault exit-zero", 0, ""),
        ("fault exit-held-pipe", 3, "synthetic crash reason\n"),
    ],
)
async def test_an_exit_reaches_every_waiting_call(start, folder, prompt, status, stderr):
    session = await start()
    seen, failures = [], []

    async def read():
        async for event in session.events:
            seen.append(event)

    async def expect_failure(call, *args):
        with pytest.raises(ProcessExited) as failure:
            await call(*args)
        failures.append((failure.value.status, failure.value.stderr.replace("\r\n", "\n")))

    await session.prompt(prompt)
    with anyio.fail_after(PATIENCE):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(expect_failure, read)
            tasks.start_soon(expect_failure, session.run, "queued")
            tasks.start_soon(expect_failure, play, session, "queued")
    await expect_failure(session.run, "afterwards")
    assert failures == [(status, stderr)] * 4
    assert [(event.stop, event.inferred) for event in of(TurnEnded, seen)] == [("failed", True)]
    await until(lambda: not living_in(folder))  # with no call to aclose


@pytest.mark.parametrize("wire", ["claude"])
async def test_a_grandchild_that_floods_the_pipe_does_not_hide_the_exit(start):
    session = await start()
    with anyio.fail_after(PATIENCE), pytest.raises(ProcessExited):
        await session.run("noisy_heir")


async def test_an_exit_keeps_a_last_line_that_has_no_end(start):
    with pytest.raises(ProcessExited) as failure:
        await (await start()).run("last_words")
    assert failure.value.result.text == "last words"


async def test_an_exit_closes_the_open_request(start):
    session = await start()
    await session.prompt("ask_and_exit")
    events = await read_until(session.events)
    assert ([event.answer.kind for event in of(RequestClosed, events)], session.requests) == (["withdraw"], ())


async def test_a_kill_ends_a_waiting_cancel(start, folder):
    session = await start()
    await session.prompt("deaf")
    await read_until(session.events, TextDelta)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(session.cancel)
        (process,) = living_in(folder)
        process.kill()
    with pytest.raises(ProcessExited, match="status 15" if WINDOWS else "signal 9"):
        await session.run("hello")


async def test_an_agent_that_closes_its_output_and_stays(start, monkeypatch, short_shutdown):
    monkeypatch.setattr("teamster.engine.link.connection._CLOSED_PIPE_SECONDS", 0.02)
    with pytest.raises(ProtocolFailed, match="closed its output"):
        await (await start()).run("close_stdout")


async def test_an_agent_that_reads_nothing_does_not_block_a_long_prompt_or_the_close(start, folder, short_shutdown):
    session = await start()
    (process,) = living_in(folder)
    process.suspend()
    await session.prompt("x" * (1 << 20))
    await session.aclose()
    assert ((await read_until(session.events))[-1].stop, living_in(folder)) == ("cancelled", [])


async def test_an_unknown_request_gets_an_error_for_a_reply(start):
    events, result = await play(await start(), "strange_request")
    assert (result.text, len(codes(events))) == ("t001 error", 1)
