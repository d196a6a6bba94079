"""An adapter may be someone else's code. Whatever it raises or leaves undone, no call is left waiting."""

import contextlib
import sys
from uuid import uuid4

import anyio
import pytest

import teamster as t
from teamster.wire import signals
from teamster.wire.adapter import Adapter
from tests.faults.support import PATIENCE, living_in, of, read_until
from tests.history.support import replayed

plain_or_not = pytest.mark.parametrize("options", [{}, {"hooks": {"stop": [lambda _: None]}}], ids=["plain", "hooked"])


class Parrot(Adapter):
    """Says each prompt back, but holds its turn at `hold` and `ask`. It takes no notice of `resume`."""

    capabilities = frozenset({t.Capability.STEER})

    async def open(self, resume):
        details = t.AgentDetails(capabilities=t.Capabilities(self.capabilities))
        return t.SessionInfo(self.agent, self.options.cwd, details, self.token(resume))

    def token(self, resume):
        return str(uuid4())

    def decode(self, frame):
        return ()

    def prompt(self, message):
        self.turn = message.id
        if message.text == "ask":
            self.link.emit(signals.Asked(t.PermissionRequest(message.id, t.ToolCall("call"))))
        elif message.text == "hold":
            self.link.emit(signals.Text("Holding."))
        else:
            self.link.emit(signals.Text(message.text), signals.TurnDone(message.id, t.StopReason.COMPLETED))

    def interrupt(self):
        self.link.emit(signals.TurnDone(self.turn, t.StopReason.CANCELLED))

    def answer(self, request_id, answer):
        self.link.emit(signals.TurnDone(self.turn, t.StopReason.COMPLETED))


def bug(*_):
    raise KeyError("a bug")


@pytest.fixture
async def start(folder, anyio_backend):
    """Opens a `Parrot` that has the given attributes in place of its own."""
    async with contextlib.AsyncExitStack() as stack:

        async def make(**attributes):
            profile = t.Profile("parrot", "Parrot", type("Changed", (Parrot,), attributes))
            runtime = await stack.enter_async_context(t.Runtime(profiles=[profile]))
            return lambda **options: runtime.open(t.Agent.at("parrot", sys.executable), cwd=folder, **options)

        yield make


@plain_or_not
@pytest.mark.parametrize("method", ["prompt", "steer", "interrupt", "answer"])
async def test_a_bug_in_a_turn_command_fails_the_session_and_ends_the_turn_once(start, method, options):
    session = await (await start(**{method: bug}))(**options)
    seen = []
    with anyio.fail_after(PATIENCE):
        await session.prompt("ask" if method == "answer" else "hold")
        if method != "prompt":
            await read_until(session.events, t.RequestOpened if method == "answer" else t.TextDelta)
        if method == "steer":
            await session.prompt("more")
        elif method == "interrupt":
            await session.cancel()
        elif method == "answer":
            await session.answer(session.requests[0].id, t.Allow())
        with pytest.raises(t.ProtocolFailed, match="KeyError: 'a bug'"):
            async for event in session.events:
                seen.append(event)
        with pytest.raises(t.ProtocolFailed, match="a bug"):
            await session.run("hello")
    assert len(of(t.TurnEnded, seen)) == 1


@plain_or_not
async def test_a_prompt_that_the_adapter_refuses_fails_its_turn_alone(start, options):
    def prompt(self, message):
        if message.text == "odd":
            raise t.InvalidRequest("not that one")
        Parrot.prompt(self, message)

    session = await (await start(prompt=prompt))(**options)
    with anyio.fail_after(PATIENCE):
        with pytest.raises(t.InvalidRequest, match="not that one"):
            await session.run("odd")
        assert (await session.run("hello")).text == "hello"
    assert [message.text for message in await session.history()] == ["hello", "hello"]


async def test_a_bug_in_a_relaunch_fails_the_session(start):
    async def open_once(self, resume):
        self.open = bug
        return await Parrot.open(self, resume)

    session = await (await start(open=open_once))()
    with pytest.raises(t.ProtocolFailed, match="a bug"):
        await session.clear()
    assert session.closed


async def test_a_bug_in_the_agent_of_a_handoff_leaves_the_session_with_the_first(start):
    async def open(self, resume):
        return bug() if self.options.args else await Parrot.open(self, resume)

    session = await (await start(open=open))()
    await session.run("One")
    with pytest.raises(t.ProtocolFailed, match="a bug"):
        await session.handoff(session.info.agent, args=["--broken"])
    assert replayed((await session.run("Two")).text) == ["One", "One"]


async def test_bugs_met_while_closing_leave_no_process_and_no_claim(start, folder, short_shutdown):
    async def open(self, resume):
        await self.link.launch(["-c", "import time; time.sleep(60)"], {})
        return await Parrot.open(self, resume)

    store = t.InMemoryStore()
    session = await (await start(open=open, interrupt=bug, farewell=bug))(store=store)
    await session.prompt("hold")
    await session.aclose()
    assert living_in(folder) == []
    assert await store.remove(session.id)


@pytest.mark.parametrize("token", [Parrot.token, lambda self, resume: None], ids=["a new token", "no token"])
async def test_an_adapter_that_ignores_resume_is_not_believed(start, token):
    with pytest.raises(t.UnsupportedFeature, match="resume"):
        await (await start(token=token))(resume="from-elsewhere")


@pytest.mark.parametrize("way", ["resume", "session_id"])
async def test_an_adapter_that_ignores_resume_is_told_the_history_that_teamster_knows(start, way):
    open, store = await start(), t.InMemoryStore()
    async with open(store=store) as first:
        await first.run("One")
    second = await open(store=store, **{way: first.id if way == "session_id" else first.info.resume_token})
    assert replayed((await second.run("Two")).text) == ["One", "One"]


@pytest.mark.parametrize(
    "attributes",
    [{"capabilities": frozenset({t.Capability.RESUME})}, {"token": lambda self, resume: resume}],
    ids=["declared, with a new token", "undeclared, with the same token"],
)
async def test_an_adapter_that_shows_a_sign_of_resuming_is_believed(start, attributes):
    session = await (await start(**attributes))(resume="from-elsewhere")
    assert (await session.run("Two")).text == "Two"
