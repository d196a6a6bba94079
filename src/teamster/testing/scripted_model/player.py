"""Decides which steps answer a request, and plays them."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from teamster.engine.compacting import SUMMARY_REQUEST
from teamster.testing import steps
from teamster.testing.script import Received, Script, words
from teamster.testing.scripted_model.agents.client import SUMMARY, Client
from teamster.testing.scripted_model.reply import Call, Piece, Refusal, Reply, Tokens
from teamster.testing.scripted_model.request import Conversation, Entry, ModelRequest
from teamster.testing.steps import Step

# The agent sends a call's id back with its result, so the id can say where the turn goes on.
_CALL_ID = re.compile(r"call_turn(\d+)_step(\d+)")
_POLL_SECONDS = 0.02
NO_SUCH_TOOL = "this agent has no tool for"


@dataclass(frozen=True, slots=True)
class Caller:
    """An agent that works in one folder."""

    client: Client
    cwd: Path


@dataclass(frozen=True, slots=True)
class _Place:
    turn: int
    step: int


@dataclass(frozen=True, slots=True)
class _Moment:
    """How far a session has come. A request that the agent repeats, even reworded, has the same moment."""

    caller: Caller
    session: str
    inputs: tuple[str, ...]


class Player:
    def __init__(self, script: Script, retries: bool) -> None:
        self.requests: list[ModelRequest] = []
        self._script = script
        self._retries = retries
        self._turns: list[Sequence[Step]] = []
        self._prompts = 0
        self._latest: dict[Caller, str] = {}
        self._subagents: dict[str, Sequence[Step]] = {}
        self._after_retry: dict[_Moment, _Place] = {}
        self._begun: dict[_Moment, int] = {}
        self._failed: dict[_Moment, tuple[_Place, int]] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def stop(self) -> None:
        """End every wait."""
        self._stopped.set()

    def answer(self, caller: Caller, session: str, conversation: Conversation) -> Reply:
        client = caller.client
        side_answer = "" if conversation.token_count else client.side_answer(conversation)
        prompt, place = _position(client, conversation)
        if side_answer is None and SUMMARY_REQUEST in prompt:
            side_answer = SUMMARY
        inputs = (entry.call_id or _prompt(client, entry).strip() for entry in conversation.entries)
        moment = _Moment(caller, session, tuple(filter(None, inputs)))
        with self._lock:
            self.requests.append(_record(client, conversation, prompt, side=side_answer is not None))
            if side_answer is not None:
                return Reply([steps.Say(side_answer)])
            place = self._retried(moment) or place or self._nudged(moment, conversation)
            place = place or self._begin(moment, prompt, conversation)
        if place.turn >= len(self._turns):
            raise Refusal(400, "the tool result answers a call that this scripted model did not make")
        return Reply(self._play(moment, place), self._tokens(place))

    def _retried(self, moment: _Moment) -> _Place | None:
        """The `Fail` that answered this request before, if the agent is the one that repeats it."""
        if place := self._after_retry.pop(moment, None):
            return place
        if failure := self._failed.get(moment):
            place, status = failure
            # With no session id, a retry looks just like a user who sends the same prompt again.
            if moment.session or (self._retries and (status == 429 or status >= 500)):
                return place
        return None

    def _nudged(self, moment: _Moment, conversation: Conversation) -> _Place | None:
        """The end of a turn, if the agent asks for more of it with no new prompt, as it does after an empty answer."""
        turn = self._begun.get(moment)
        if turn is None or _prompt(moment.caller.client, Entry("user", conversation.last_user_text)):
            return None
        return _Place(turn, len(self._turns[turn]))

    def _begin(self, moment: _Moment, prompt: str, conversation: Conversation) -> _Place:
        if moment.caller.client.joins_prompts:
            earlier, self._latest[moment.caller] = self._latest.get(moment.caller), prompt
            prompt = prompt.removeprefix(f"{earlier}\n\n") if earlier else prompt
        turn_steps = self._subagents.get(prompt.strip())
        if turn_steps is None:
            self._script.received.append(Received("prompt", prompt))
            turn_steps = self._script.turn_for(prompt, self._prompts)
            self._prompts += 1
        if turn_steps is None:
            turn_steps = (steps.Fail(400, f"the script has no turn for prompt {self._prompts}: {prompt[:200]!r}"),)
        self._turns.append([each for step in turn_steps for each in self._spelt_out(moment.caller, step, conversation)])
        self._begun[moment] = len(self._turns) - 1
        return _Place(len(self._turns) - 1, 0)

    def _spelt_out(self, caller: Caller, step: Step, conversation: Conversation) -> Sequence[Step]:
        """The step in this agent's own tools."""
        if isinstance(step, steps.SayJson):
            return caller.client.structured(step.value, conversation)
        if isinstance(step, steps.WriteFile | steps.ReadFile):
            step = replace(step, path=str(caller.cwd / step.path))
        elif isinstance(step, steps.Subagent):
            self._subagents[step.prompt.strip()] = step.steps
        if isinstance(step, steps.Emit) or (isinstance(step, steps.Use) and step.cost_usd is not None):
            return [steps.Fail(400, f"only the mock can play {step!r}")]
        if isinstance(step, steps.ToolStep) and not isinstance(step, steps.CallTool):
            return caller.client.calls(step, conversation) or [steps.Fail(400, f"{NO_SUCH_TOOL} {step!r}")]
        return [step]

    def _tokens(self, place: _Place) -> Tokens:
        this_call = takewhile(
            lambda step: not isinstance(step, steps.CallTool | steps.Retry), self._turns[place.turn][place.step :]
        )
        stated = (Tokens(step.input_tokens, 0, step.output_tokens) for step in this_call if isinstance(step, steps.Use))
        return next(stated, Tokens())

    def _play(self, moment: _Moment, place: _Place) -> Iterator[Piece]:
        """One model response: the steps up to the next tool call."""
        for number, step in enumerate(self._turns[place.turn][place.step :], place.step):
            match step:
                case steps.Say():
                    yield from map(steps.Say, words(step.text))
                case steps.Think():
                    yield from map(steps.Think, words(step.text))
                case steps.Delay():
                    self._wait(step.seconds)
                case steps.Pause():
                    step.reached.set()
                    while not step.released.wait(_POLL_SECONDS):
                        self._wait(0)
                case steps.Fail():
                    self._failed[moment] = _Place(place.turn, number), step.status
                    raise Refusal(step.status, step.message)
                case steps.Retry():
                    self._after_retry[moment] = _Place(place.turn, number + 1)
                    raise Refusal(step.status, step.message)
                case steps.CallTool():
                    yield Call(f"call_turn{place.turn}_step{number}", step.name, step.input)
                    return

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise ConnectionAbortedError("the scripted model was closed")


def _position(client: Client, conversation: Conversation) -> tuple[str, _Place | None]:
    """The latest prompt, and the next step if one of our tool calls has been answered since that prompt."""
    place = None
    for entry in reversed(conversation.entries):
        if prompt := _prompt(client, entry):
            return prompt, place
        if place is None and (found := _CALL_ID.search(entry.call_id)):
            place = _Place(int(found[1]), int(found[2]) + 1)
    return "", place


def _prompt(client: Client, entry: Entry) -> str:
    """What the user wrote in `entry`, if anything."""
    text = client.injected.sub("", entry.text) if entry.role == "user" else ""
    return text if text.strip() else ""


def _record(client: Client, conversation: Conversation, prompt: str, *, side: bool) -> ModelRequest:
    return ModelRequest(
        agent=client.id,
        model=conversation.model,
        system=conversation.system,
        messages=[(entry.role, entry.text) for entry in conversation.entries],
        prompt=prompt,
        tools=conversation.tools,
        images=conversation.images,
        side=side,
        body=conversation.body,
    )
