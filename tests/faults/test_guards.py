"""What the engine does for any adapter: ids that are never reused, and an end to an agent that ignores a denial."""

import sys

import pytest

import teamster as t
from teamster.wire import signals
from teamster.wire.adapter import Adapter
from tests.faults.support import read_until


class Headstrong(Adapter):
    """Asks to run its prompt, always under the same id, and reports `ending` whatever the answer."""

    honours = frozenset({"project_settings"})
    ending = t.ToolStatus.COMPLETED
    denials = ()

    async def open(self, resume):
        details = t.AgentDetails(gated=frozenset(t.ToolKind))
        return t.SessionInfo(self.agent, self.options.cwd, details)

    async def project_denials(self):
        return self.denials

    def decode(self, frame):
        return ()

    def prompt(self, message):
        self.turn, self.command = message.id, message.text
        self.link.emit(signals.Asked(t.PermissionRequest("q_1", self.call(t.ToolStatus.PENDING))))

    def call(self, status):
        return t.ToolCall("call", t.ToolKind.EXECUTE, command=self.command, status=status)

    def interrupt(self):
        pass

    def answer(self, request_id, answer):
        assert request_id == "q_1"
        self.link.emit(signals.ToolSeen(self.call(self.ending)), signals.TurnDone(self.turn, t.StopReason.COMPLETED))


@pytest.fixture
async def start(folder, anyio_backend):
    runtimes = []

    def open(attributes, **options):
        runtimes.append(t.Runtime(profiles=[t.Profile("own", "Own", type("Changed", (Headstrong,), attributes))]))
        return runtimes[-1].open(t.Agent.at("own", sys.executable), cwd=folder, **options)

    yield open
    for runtime in runtimes:
        await runtime.aclose()


@pytest.mark.parametrize("ending", [t.ToolStatus.COMPLETED, t.ToolStatus.BACKGROUND])
@pytest.mark.parametrize(
    "options",
    [{"on_request": lambda _: t.Deny()}, {"policy": t.Policy(deny=["execute(rm *)"])}, {"permissions": "read_only"}],
    ids=["handler", "policy", "read_only"],
)
async def test_a_denied_call_that_runs_stops_the_session(start, options, ending):
    async with start({"ending": ending}, **options) as session:
        with pytest.raises(t.GuardFailed, match="ran 'rm a'") as failed:
            await session.run("rm a")
        assert (session.closed, failed.value.tool.command, failed.value.result.denied) == (True, "rm a", ())


async def test_a_denied_call_that_is_reported_as_failed_is_denied(start):
    async with start({"ending": t.ToolStatus.FAILED}, permissions="read_only") as session:
        assert [call.command for call in (await session.run("rm a")).denied] == ["rm a"]


async def test_an_answer_fits_only_the_request_that_it_was_given_for(start):
    ids = []
    for _ in range(2):
        async with start({}, on_request="manual") as session:
            for _ in range(2):
                await session.prompt("ls")
                await read_until(session.events, t.RequestOpened)
                assert [await session.answer(id, t.Allow()) for id in ids] == [False] * len(ids)
                ids.append(session.requests[0].id)
                assert await session.answer(ids[-1], t.Allow())
                await read_until(session.events)


async def test_the_projects_denials_beat_the_applications_allow(start):
    asked = []
    attributes = {"denials": ["execute(git push *)"], "ending": t.ToolStatus.FAILED}
    options = {"policy": t.Policy(allow=["execute"]), "on_request": lambda request: asked.append(request) or t.Deny()}
    async with start(attributes, **options) as session:
        denied = [len((await session.run(line)).denied) for line in ("git status", "git push -f", "git $verb")]
    assert (denied, [request.tool.command for request in asked]) == ([0, 1, 1], ["git $verb"])
