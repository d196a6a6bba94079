"""The mock agent: an adapter that plays a script to the real engine, with no process."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

import anyio
import anyio.lowlevel

from teamster.engine.waiting import Outcome
from teamster.model.agents import AgentDetails, AuthKind, AuthStatus, Capabilities, Capability, SessionInfo
from teamster.model.errors import InvalidConfiguration, UnsupportedFeature
from teamster.model.requests import Allow, Answer, PermissionRequest
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.testing import steps
from teamster.testing.script import Received, Script, ScriptLike, as_script, words
from teamster.wire import signals
from teamster.wire.adapter import Adapter, Message, Profile, Setup
from teamster.wire.framing import Frame


@dataclass(slots=True)
class _Playing:
    """A script, and how many of its turns have been played."""

    script: Script
    turns: int = 0


def mock_profiles(
    script: ScriptLike | Callable[[], ScriptLike], capabilities: Iterable[Capability | str] | None
) -> Callable[[Profile], Profile]:
    """A function that puts the mock behind any profile."""
    try:
        native = frozenset(map(Capability, Capability if capabilities is None else capabilities))
    except ValueError as error:
        raise InvalidConfiguration(f"capabilities: {error}", option="capabilities") from None
    shared = None if callable(script) else _Playing(as_script(script))

    def build(setup: Setup) -> Adapter:
        playing = _Playing(as_script(script())) if callable(script) else shared
        assert playing is not None
        return MockAdapter(setup, playing, Capabilities(native))

    return lambda profile: replace(profile, adapter=build)


class MockAdapter(Adapter):
    def __init__(self, setup: Setup, playing: _Playing, capabilities: Capabilities) -> None:
        super().__init__(setup)
        self._playing = playing
        self._capabilities = capabilities
        self._turn = anyio.CancelScope()
        self._numbers = itertools.count(1)
        self._asked: dict[str, Outcome[Answer]] = {}

    def _note(self, kind: str, value: object) -> None:
        self._playing.script.received.append(Received(kind, value))

    async def open(self, resume: str | None) -> SessionInfo:
        if resume and not self._capabilities.supports(Capability.RESUME):
            raise UnsupportedFeature(self.agent.id, "resume")
        self._note("open", self.options)
        gated = frozenset(ToolKind if self._capabilities.supports(Capability.PERMISSIONS) else ())
        details = AgentDetails("mock", AuthStatus(True, AuthKind.KEY), self._capabilities, gated)
        return SessionInfo(self.agent, self.options.cwd, details, resume or str(uuid4()), self.options.model)

    def decode(self, frame: Frame) -> Iterable[signals.Signal]:
        return (signals.unknown("frame", frame),)

    def prompt(self, prompt: Message) -> None:
        self._note("prompt", prompt.text)
        turn = self._playing.script.turn_for(prompt.text, self._playing.turns)
        self._playing.turns += 1
        self._turn = anyio.CancelScope()
        self.link.spawn(partial(self._play, prompt, turn, self._turn))

    def interrupt(self) -> None:
        if not self._turn.cancel_called:
            self._note("cancel", None)
            self._turn.cancel()

    def answer(self, request_id: str, answer: Answer) -> None:
        self._note("answer", answer)
        self._asked.pop(request_id).succeed(answer)

    async def _play(self, prompt: Message, turn: tuple[steps.Step, ...] | None, scope: anyio.CancelScope) -> None:
        error = None
        with scope:
            if turn is None:
                error = TurnError(ErrorKind.PROVIDER, f"the script has no turn for the prompt {prompt.text!r}")
            for step in turn or ():
                await anyio.lowlevel.checkpoint()
                if isinstance(step, steps.Fail):
                    error = TurnError.from_status(step.status, step.message)
                    break
                await self._step(step)
        stop = StopReason.CANCELLED if scope.cancel_called else StopReason.FAILED if error else StopReason.COMPLETED
        self.link.emit(signals.TurnDone(prompt.id, stop, error))

    async def _step(self, step: steps.Step) -> None:
        match step:
            case steps.Say(text) | steps.Think(text):
                reasoning = isinstance(step, steps.Think)
                self.link.emit(*(signals.Text(word, reasoning=reasoning) for word in words(text)))
            case steps.Delay(seconds):
                await anyio.sleep(seconds)
            case steps.Pause():
                await step.hold()
            case steps.RunCommand(command, output):
                tool = ToolCall("", ToolKind.EXECUTE, command, name="shell", input={"command": command})
                await self._call(replace(tool, command=command), output, asks=True)
            case steps.WriteFile(path, content):
                full = str(self.options.cwd / path)
                tool = ToolCall(
                    "", ToolKind.EDIT, f"Write {path}", name="write", input={"path": full, "content": content}
                )
                await self._call(replace(tool, paths=(full,), diffs=(FileDiff(full, None, content),)), "", asks=True)
            case steps.CallTool(name, input, output, asks):
                await self._call(ToolCall("", title=name, name=name, input=input), output, asks)

    async def _call(self, tool: ToolCall, output: str, asks: bool) -> None:
        number = next(self._numbers)
        tool = replace(tool, id=f"tool-{number}")
        self.link.emit(signals.ToolSeen(tool))
        if asks and self._capabilities.supports(Capability.PERMISSIONS):
            answer = self._asked[f"request-{number}"] = Outcome()
            self.link.emit(signals.Asked(PermissionRequest(f"request-{number}", tool)))
            if not isinstance(await answer.get(), Allow):
                return
        self.link.emit(signals.ToolSeen(replace(tool, status=ToolStatus.COMPLETED, output=output)))
