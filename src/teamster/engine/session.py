"""One conversation with one agent."""

from __future__ import annotations

from typing import Self

import anyio.lowlevel

from teamster.engine.buffer import Events
from teamster.engine.driver import Awaited, new_id
from teamster.engine.stream import TurnStream
from teamster.engine.supervisor import Supervisor
from teamster.engine.waiting import Outcome
from teamster.model import checks
from teamster.model.agents import SessionInfo
from teamster.model.errors import InvalidRequest
from teamster.model.requests import Answer, Request
from teamster.model.turns import Delivery, Prompt, Status, TurnResult


class Session:
    """Made by `Runtime.open`. Any task of the same event loop may call it, and close it."""

    def __init__(self, engine: Supervisor) -> None:
        self._engine = engine

    def __repr__(self) -> str:
        return f"<Session {self.id} on {self.info.agent.id}: {'closed' if self.closed else self.status}>"

    @property
    def id(self) -> str:
        return self._engine.rules.out.session_id

    @property
    def info(self) -> SessionInfo:
        return self._engine.info

    @property
    def status(self) -> Status:
        return self._engine.rules.status

    @property
    def closed(self) -> bool:
        """True once `aclose` has been called, or the agent has died."""
        return self._engine.ending is not None

    @property
    def events(self) -> Events:
        """All of the session's events, kept from the first `prompt()` or the first use of this property."""
        return self._engine.events()

    @property
    def requests(self) -> tuple[Request, ...]:
        """The open requests, oldest first."""
        return tuple(request for request, _ in self._engine.rules.requests.values())

    async def prompt(self, text: str, *, literal: bool = False) -> Delivery:
        """Hand over a prompt and return at once. Its events come on `events`.

        With `literal`, the agent expands no slash command or `@file` in it.
        """
        prompt = await self._accept(text, literal)
        self._engine.events()
        return self._engine.submit(prompt)

    async def run(self, text: str, *, literal: bool = False) -> TurnResult:
        """Run a turn of its own and wait for it. A failed turn raises; cancelling this call cancels the turn."""
        prompt = await self._accept(text, literal)
        outcome: Outcome[TurnResult] = Outcome()
        self._engine.submit(prompt, Awaited(outcome, None))
        try:
            with self._engine.hub.waiting():
                return await outcome.get()
        finally:
            self._engine.give_up(prompt.id)

    def stream(self, text: str, *, literal: bool = False) -> TurnStream:
        """The same as `run`, with the turn's events as they come."""
        return TurnStream(self._engine, self._checked(text, literal))

    async def answer(self, request_id: str, answer: Answer) -> bool:
        """Answer a request. False if it had already closed."""
        checks.check_answer(answer)
        await anyio.lowlevel.checkpoint_if_cancelled()
        with self._engine.command() as rules:
            return rules.answer(request_id, answer)

    async def cancel(self, clear_queue: bool = False, turn_id: str | None = None) -> None:
        """Stop the running turn, and wait until it has ended. Given `turn_id`, stop only that one, even if queued."""
        with self._engine.command() as rules:
            turn = rules.turn if rules.turn and turn_id in (None, rules.turn.id) else None
            if clear_queue or turn_id:
                rules.dequeue(None if clear_queue else turn_id)
            if turn:
                rules.cancel()
        await anyio.lowlevel.checkpoint()
        while turn and turn.result is None:
            await self._engine.changed.wait()

    async def dequeue(self, prompt_id: str | None = None) -> tuple[Prompt, ...]:
        """Drop one waiting prompt, or all of them. Returns those dropped."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        with self._engine.command() as rules:
            return tuple(rules.dequeue(prompt_id))

    async def aclose(self) -> None:
        """End the agent and all that it started. Safe from any task, any number of times."""
        await self._engine.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _accept(self, text: str, literal: bool) -> Prompt:
        await anyio.lowlevel.checkpoint()
        return self._checked(text, literal)

    def _checked(self, text: str, literal: bool) -> Prompt:
        self._engine.check_open()
        return Prompt(new_id(), check_prompt(text), literal)


def check_prompt(text: object) -> str:
    if not (checked := _text("the prompt", text)).strip():
        raise InvalidRequest("the prompt is empty")
    return checked


def _text(what: str, value: object) -> str:
    try:
        return checks.text(value)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"{what}: {error}") from None
