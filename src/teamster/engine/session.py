"""One conversation with one agent."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

import anyio.lowlevel

from teamster.engine.attachments import load as load_attachments
from teamster.engine.attachments import load_for_elsewhere
from teamster.engine.buffer import Events
from teamster.engine.driver import Awaited
from teamster.engine.feature import Draft
from teamster.engine.reentry import refuse_deadlock
from teamster.engine.stream import TurnStream
from teamster.engine.subscription import Subscription
from teamster.engine.turn import new_id
from teamster.engine.waiting import Outcome
from teamster.model import checks
from teamster.model.agents import Agent, SessionInfo
from teamster.model.errors import InvalidRequest, SessionBusy
from teamster.model.events import ContextUsage
from teamster.model.history import HistoryMessage
from teamster.model.mcp import McpServer
from teamster.model.options import AgentOptions, Permissions, StrPath
from teamster.model.requests import Answer, Request
from teamster.model.tools import PlanStep
from teamster.model.turns import Delivery, Prompt, Status, TurnResult
from teamster.model.usage import Usage
from teamster.model.values import as_flag, as_text

if TYPE_CHECKING:
    from teamster.control.output import Shape
    from teamster.engine.engine import Engine
    from teamster.model.host_tools import Tool
    from teamster.model.policy import PolicyLike
    from teamster.store.base import SessionStore

T = TypeVar("T")


class Session:
    """Made by `Runtime.open`. Any task of the same event loop may call it, and close it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._operations = engine.operations
        self._reads_events = self._subscribed = False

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
        self._reads_events = True
        return self._engine.events()

    @property
    def permissions(self) -> Permissions:
        """The mode in force. `plan` becomes `ask` once the plan is approved."""
        return self._engine.gate.mode

    @property
    def policy(self) -> PolicyLike | None:
        return self._engine.options.policy

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The host's tools, those of `memory` included."""
        return tuple(self._engine.gate.host_tools.values())

    @property
    def mcp_servers(self) -> dict[str, McpServer]:
        """Those that the application gave."""
        return dict(self._engine.binding.options.mcp_servers)

    @property
    def context(self) -> ContextUsage | None:
        """The agent's latest figure. None until it gives one, and again after the history has been cut."""
        return self._engine.conversation.context

    @property
    def plan(self) -> tuple[PlanStep, ...]:
        """The agent's task list."""
        return self._engine.conversation.transcript.plan

    @property
    def store(self) -> SessionStore | None:
        return self._engine.options.store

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
        if not self._subscribed:
            self._engine.events()
        return self._engine.submit(draft, steer=when_busy == "steer")

    @overload
    async def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: type[T], literal: bool = False
    ) -> TurnResult[T]: ...
    @overload
    async def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnResult[Any]: ...
    async def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnResult[Any]:
        """Run a turn of its own and wait for it. A failed turn raises; cancelling this call cancels the turn.

        `output` is a type that pydantic knows, or a JSON Schema, for `result.output`.
        """
        await anyio.lowlevel.checkpoint()
        draft = self._draft(text, attachments, literal, output)
        self._check_not_in_command()
        await refuse_deadlock(self._engine, text)
        self._engine.check_open()
        outcome: Outcome[TurnResult] = Outcome()
        self._engine.submit(draft, Awaited(outcome, None))
        try:
            with self._engine.hub.waiting():
                return await outcome.get()
        finally:
            self._engine.give_up(draft.prompt.id)

    @overload
    def stream(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: type[T], literal: bool = False
    ) -> TurnStream[T]: ...
    @overload
    def stream(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnStream[Any]: ...
    def stream(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnStream[Any]:
        """The same as `run`, with the turn's events as they come."""
        self._check_not_in_command()
        return TurnStream(self._engine, self._draft(text, attachments, literal, output))

    def subscribe(self, after: int | None = None) -> Subscription:
        """With a store: a further reader, of the events whose `sequence` is above `after`, stored and then live.

        From then on `prompt()` does not start `events`, which nobody might read.
        """
        from teamster.engine.features.journal import Journal

        if self.store is None:
            raise InvalidRequest("subscribe needs a store, such as Runtime(store=InMemoryStore())")
        if after is not None and (type(after) is not int or after < 0):
            raise InvalidRequest(f"after is an event's sequence, not {after!r}")
        self._subscribed = True
        if not self._reads_events:
            self._engine.drop_events()
        self._engine.listen()
        return Subscription(self._engine.feature(Journal), after or 0)

    async def history(self) -> list[HistoryMessage]:
        """The messages so far, oldest first, without those that were rolled back or cleared."""
        await anyio.lowlevel.checkpoint()
        return self._engine.conversation.transcript.messages(running=not self._operations.in_command)

    async def diff(self) -> str:
        """With `checkpoints`: what the turns in the history did to the files, as one unified diff."""
        return await self._operations.diff()

    async def answer(self, request_id: str, answer: Answer) -> bool:
        """Answer a request. False if it had already closed."""
        checks.check_argument("request_id", as_text, request_id)
        checks.check_answer(answer)
        await anyio.lowlevel.checkpoint_if_cancelled()
        with self._engine.command() as rules:
            return rules.answer(request_id, answer)

    async def cancel(self, clear_queue: bool = False, turn_id: str | None = None) -> None:
        """Stop the running turn, and wait until it has ended. Given `turn_id`, stop only that one, even if queued."""
        checks.check_argument("clear_queue", as_flag, clear_queue)
        checks.check_argument("turn_id", as_text, "" if turn_id is None else turn_id)
        with self._engine.command() as rules:
            turn = rules.turn if rules.turn and turn_id in (None, rules.turn.id) else None
            if clear_queue or turn_id:
                rules.dequeue(None if clear_queue else turn_id)
            if turn:
                turn.keeps_steers &= not clear_queue
                rules.cancel()
            if turn or turn_id is None:
                self._operations.cancel()
        await anyio.lowlevel.checkpoint()
        while turn and turn.result is None:
            await self._engine.changed.wait()
        await self._engine.outlet.drained()

    async def dequeue(self, prompt_id: str | None = None) -> tuple[Prompt, ...]:
        """Drop one waiting prompt, or all of them. Returns those dropped."""
        checks.check_argument("prompt_id", as_text, "" if prompt_id is None else prompt_id)
        await anyio.lowlevel.checkpoint_if_cancelled()
        with self._engine.command() as rules:
            return tuple(rules.dequeue(prompt_id))

    async def configure(self, id: str, value: str) -> None:
        """Change `permissions`, or a setting from `info.details.config_options` such as `model` or `effort`."""
        await self._operations.configure(id, value)

    async def compact(self) -> None:
        """Have the conversation summarised, to free its context. `cancel()` stops it."""
        await self._operations.compact()

    async def rollback(
        self, turns: int = 1, *, to: str | None = None, files: bool = False, force: bool = False
    ) -> Path | None:
        """Forget the latest `turns` prompts, or all after the turn whose id is `to`. With `files`, undo their edits.

        Returns the backup of the files that it removed or overwrote, if any. `force` overrides a `RollbackConflict`.
        """
        return await self._operations.rollback(turns, to, files, force)

    async def backups(self) -> list[Path]:
        """The backups that any session has made of this folder, newest first. Each is a folder of plain files."""
        return await self._operations.backups()

    async def restore_backup(self, backup: StrPath | None = None) -> Path | None:
        """Copy back the files of one of `backups()`, by default the newest. Returns a backup of those it replaced."""
        return await self._operations.restore_backup(backup)

    async def clear(self, history: Sequence[HistoryMessage] = ()) -> None:
        """Begin a new conversation, with the same options. It starts from `history`, if that is given."""
        await self._operations.clear(history)

    async def handoff(self, agent: Agent | str, **options: Unpack[AgentOptions]) -> None:
        """Go on with this conversation on another agent. If that one does not open, the present one keeps it."""
        await self._operations.handoff(agent, options)

    async def aclose(self) -> None:
        """End the agent and all that it started. Safe from any task, any number of times."""
        await self._engine.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _check_not_in_command(self) -> None:
        if self._operations.in_command:
            raise SessionBusy("this turn would wait for itself: return Rewrite(prompt), or call prompt()")

    def _draft(self, text: str, attachments: Sequence[StrPath], literal: bool, output: object = None) -> Draft:
        self._engine.check_open()
        checks.check_argument("literal", as_flag, literal)
        info, elsewhere = self.info, self._engine.options.launcher
        files = load_for_elsewhere(attachments, info) if elsewhere else load_attachments(attachments, info.cwd)
        text = checks.check_argument("the prompt", as_text, text) if files else check_prompt(text)
        return Draft(Prompt(new_id(), text, literal, tuple(files)), files, shape_of(output))


def shape_of(output: object) -> Shape | None:
    if output is None:
        return None
    from teamster.control.output import Shape

    return output if isinstance(output, Shape) else Shape(output)


def check_prompt(text: object) -> str:
    if not (checked := checks.check_argument("the prompt", as_text, text)).strip():
        raise InvalidRequest("the prompt is empty")
    return checked
