"""Decides which steps answer a request, and plays them."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from teamster.testing.script import Received, Script, words
from teamster.testing.scripted_model.agents.client import Client
from teamster.testing.scripted_model.reply import Call, Piece, Refusal, Reply, Text, Thought
from teamster.testing.scripted_model.request import Conversation, Entry, ModelRequest
from teamster.testing.steps import CallTool, Delay, Fail, Pause, RunCommand, Say, Step, Think, WriteFile

# The agent sends a call's id back with its result, so the id can say where the turn goes on.
_CALL_ID = re.compile(r"call_turn(\d+)_step(\d+)")
_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Caller:
    """An agent that works in one folder."""

    client: Client
    cwd: Path


@dataclass(frozen=True, slots=True)
class _Place:
    turn: int
    step: int


class Player:
    def __init__(self, script: Script, retries: bool) -> None:
        self.requests: list[ModelRequest] = []
        self._script = script
        self._retries = retries
        self._turns: list[tuple[Step, ...]] = []
        self._failed: dict[tuple[Caller, tuple[Entry, ...]], tuple[int, int]] = {}
        """The turn and the status of each request that a `Fail` answered, by which a retry is known."""
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def stop(self) -> None:
        """End every wait."""
        self._stopped.set()

    def answer(self, caller: Caller, conversation: Conversation) -> Reply:
        client = caller.client
        side_answer = "" if conversation.token_count else client.side_answer(conversation)
        prompt, place = _position(client, conversation)
        with self._lock:
            self.requests.append(_record(client, conversation, prompt, side=side_answer is not None))
            if side_answer is not None:
                return Reply([Text(side_answer)])
            place = place or self._retried(caller, conversation) or self._begin(prompt)
        if place.turn >= len(self._turns):
            raise Refusal(400, "the tool result answers a call that this scripted model did not make")
        return Reply(self._play(caller, conversation, place))

    def _retried(self, caller: Caller, conversation: Conversation) -> _Place | None:
        if failure := self._failed.get((caller, conversation.entries)):
            turn, status = failure
            if (self._retries and status != 400) or caller.client.insists(status, conversation):
                return _Place(turn, 0)
        return None

    def _begin(self, prompt: str) -> _Place:
        number = len(self._turns)
        self._script.received.append(Received("prompt", prompt))
        steps = self._script.turn_for(prompt, number)
        if steps is None:
            steps = (Fail(400, f"the script has no turn for prompt {number + 1}: {prompt[:200]!r}"),)
        self._turns.append(steps)
        return _Place(number, 0)

    def _play(self, caller: Caller, conversation: Conversation, place: _Place) -> Iterator[Piece]:
        """One model response: the steps up to the next tool call."""
        for number, step in enumerate(self._turns[place.turn][place.step :], place.step):
            match step:
                case Say():
                    yield from map(Text, words(step.text))
                case Think():
                    yield from map(Thought, words(step.text))
                case Delay():
                    self._wait(step.seconds)
                case Pause():
                    step.reached.set()
                    while not step.released.wait(_POLL_SECONDS):
                        self._wait(0)
                case Fail():
                    self._failed[caller, conversation.entries] = place.turn, step.status
                    raise Refusal(step.status, step.message)
                case _:
                    yield _call(caller, step, f"call_turn{place.turn}_step{number}")
                    return

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise ConnectionAbortedError("the scripted model was closed")


def _call(caller: Caller, step: RunCommand | WriteFile | CallTool, call_id: str) -> Call:
    match step:
        case RunCommand():
            return Call(call_id, *caller.client.run_command(step.command))
        case WriteFile():
            return Call(call_id, *caller.client.write_file(str(caller.cwd / step.path), step.content))
        case CallTool():
            return Call(call_id, step.name, step.input)


def _position(client: Client, conversation: Conversation) -> tuple[str, _Place | None]:
    """The latest prompt, and the next step if one of our tool calls has been answered since that prompt."""
    place = None
    for entry in reversed(conversation.entries):
        if entry.role == "user" and (prompt := client.injected.sub("", entry.text)).strip():
            return prompt, place
        if place is None and (found := _CALL_ID.search(entry.call_id)):
            place = _Place(int(found[1]), int(found[2]) + 1)
    return "", place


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
