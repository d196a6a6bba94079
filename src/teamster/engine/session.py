"""One conversation with one agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

import anyio.lowlevel

from teamster.engine.attachments import load as load_attachments
from teamster.engine.buffer import Events
from teamster.engine.driver import Awaited, Draft, new_id
from teamster.engine.operations import Operations
from teamster.engine.stream import TurnStream
from teamster.engine.supervisor import Supervisor
from teamster.engine.waiting import Outcome
from teamster.model import checks
from teamster.model.agents import SessionInfo
from teamster.model.errors import InvalidRequest
from teamster.model.options import StrPath
from teamster.model.requests import Answer, Request
from teamster.model.turns import Delivery, Prompt, Status, TurnResult
from teamster.model.usage import Usage
from teamster.model.values import as_text


class Session:
    """Made by `Runtime.open`. Any task of the same event loop may call it, and close it."""

    def __init__(self, engine: Supervisor) -> None:
        self._engine = engine
        self._operations = Operations(engine)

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
        return tuple(pending.request for pending in self._engine.rules.requests.values())

    @property
    def queue(self) -> tuple[Prompt, ...]:
        """The prompts that are waiting for a turn."""
        return self._engine.rules.waiting_prompts

    @property
    def usage(self) -> dict[str, Usage]:
        """The totals so far, by model."""
        return dict(self._engine.usage)

    async def prompt(
        self,
        text: str,
        attachments: Sequence[StrPath] = (),
        *,
        when_busy: Literal["steer", "queue"] = "steer",
        literal: bool = False,
    ) -> Delivery:
        """Hand over a prompt and return at once. Its events come on `events`.

        During a turn it steers, if the agent can, and otherwise waits in the queue. With `literal`, the agent expands
        no slash command or `@file` in it.
        """
        if when_busy not in ("steer", "queue"):
            raise InvalidRequest(f"when_busy is 'steer' or 'queue', not {when_busy!r}")
        await anyio.lowlevel.checkpoint()
        draft = self._draft(text, attachments, literal)
        self._engine.events()
        return self._engine.submit(draft, steer=when_busy == "steer")

    async def run(self, text: str, attachments: Sequence[StrPath] = (), *, literal: bool = False) -> TurnResult:
        """Run a turn of its own and wait for it. A failed turn raises; cancelling this call cancels the turn."""
        await anyio.lowlevel.checkpoint()
        draft = self._draft(text, attachments, literal)
        outcome: Outcome[TurnResult] = Outcome()
        self._engine.submit(draft, Awaited(outcome, None))
        try:
            with self._engine.hub.waiting():
                return await outcome.get()
        finally:
            self._engine.give_up(draft.prompt.id)

    def stream(self, text: str, attachments: Sequence[StrPath] = (), *, literal: bool = False) -> TurnStream:
        """The same as `run`, with the turn's events as they come."""
        return TurnStream(self._engine, self._draft(text, attachments, literal))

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
                turn.keeps_steers &= not clear_queue
                rules.cancel()
            elif turn_id is None:
                self._operations.cancel()
        await anyio.lowlevel.checkpoint()
        while turn and turn.result is None:
            await self._engine.changed.wait()

    async def dequeue(self, prompt_id: str | None = None) -> tuple[Prompt, ...]:
        """Drop one waiting prompt, or all of them. Returns those dropped."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        with self._engine.command() as rules:
            return tuple(rules.dequeue(prompt_id))

    async def configure(self, id: str, value: str) -> None:
        """Change `permissions`, or a setting from `info.details.config_options` such as `model` or `effort`."""
        await self._operations.configure(id, value)

    async def compact(self) -> None:
        """Have the conversation summarised, to free its context. `cancel()` stops it."""
        await self._operations.compact()

    async def rollback(self, turns: int = 1, *, to: str | None = None, files: bool = False) -> None:
        """Forget the latest `turns` prompts, or all after the turn whose id is `to`. With `files`, undo their edits."""
        await self._operations.rollback(turns, to, files)

    async def clear(self) -> None:
        """Begin a new conversation, with the same options."""
        await self._operations.clear()

    async def aclose(self) -> None:
        """End the agent and all that it started. Safe from any task, any number of times."""
        await self._engine.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _draft(self, text: str, attachments: Sequence[StrPath], literal: bool) -> Draft:
        self._engine.check_open()
        files = load_attachments(attachments, self.info.cwd)
        return Draft(Prompt(new_id(), check_prompt(text), literal, tuple(files)), files)


def check_prompt(text: object) -> str:
    if not (checked := _text("the prompt", text)).strip():
        raise InvalidRequest("the prompt is empty")
    return checked


def _text(what: str, value: object) -> str:
    try:
        return as_text(value)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"{what}: {error}") from None
