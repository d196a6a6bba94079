"""One conversation with one agent, blocking."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload

from teamster.engine import session
from teamster.model.agents import Agent, SessionInfo
from teamster.model.events import ContextUsage
from teamster.model.history import HistoryMessage
from teamster.model.mcp import McpServer
from teamster.model.options import AgentOptions, Permissions, StrPath
from teamster.model.requests import Answer, Request
from teamster.model.tools import PlanStep
from teamster.model.turns import Delivery, Prompt, Status, TurnResult
from teamster.model.usage import Usage
from teamster.sync.bridge import Bridge
from teamster.sync.streams import Events, Subscription, TurnStream

if TYPE_CHECKING:
    from teamster.model.host_tools import Tool
    from teamster.model.policy import PolicyLike
    from teamster.store.base import SessionStore

T = TypeVar("T")


class Session:
    """Made by `Runtime.open`. Any thread may call it, and close it."""

    def __init__(self, bridge: Bridge, opened: session.Session) -> None:
        self._bridge = bridge
        self._async = opened

    def __repr__(self) -> str:
        return repr(self._async)

    @property
    def id(self) -> str:
        return self._async.id

    @property
    def info(self) -> SessionInfo:
        return self._async.info

    @property
    def status(self) -> Status:
        return self._bridge.call(lambda: self._async.status)

    @property
    def closed(self) -> bool:
        """True once `close` has been called, or the agent has died."""
        return self._async.closed

    @property
    def events(self) -> Events:
        """All of the session's events, kept from the first `prompt()` or the first use of this property."""
        return self._bridge.call(lambda: self._events)

    @property
    def permissions(self) -> Permissions:
        """The mode in force. `plan` becomes `ask` once the plan is approved."""
        return self._async.permissions

    @property
    def policy(self) -> PolicyLike | None:
        return self._async.policy

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The host's tools, those of `memory` included."""
        return self._async.tools

    @property
    def mcp_servers(self) -> dict[str, McpServer]:
        """Those that the application gave."""
        return self._async.mcp_servers

    @property
    def context(self) -> ContextUsage | None:
        """The agent's latest figure. None until it gives one, and again after the history has been cut."""
        return self._async.context

    @property
    def plan(self) -> tuple[PlanStep, ...]:
        """The agent's task list."""
        return self._async.plan

    @property
    def store(self) -> SessionStore | None:
        return self._async.store

    @property
    def requests(self) -> tuple[Request, ...]:
        """The open requests, oldest first."""
        return self._bridge.call(lambda: self._async.requests)

    @property
    def queue(self) -> tuple[Prompt, ...]:
        """The prompts that are waiting for a turn."""
        return self._bridge.call(lambda: self._async.queue)

    @property
    def usage(self) -> dict[str, Usage]:
        """The totals so far, by model."""
        return self._bridge.call(lambda: self._async.usage)

    def prompt(
        self,
        text: str,
        attachments: Sequence[StrPath] = (),
        *,
        when_busy: Literal["steer", "queue"] = "steer",
        literal: bool = False,
    ) -> Delivery:
        """Hand over a prompt and return at once. Its events come on `events`."""
        return self._bridge.wait(self._async.prompt, text, attachments, when_busy=when_busy, literal=literal)

    @overload
    def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: type[T], literal: bool = False
    ) -> TurnResult[T]: ...
    @overload
    def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnResult[Any]: ...
    def run(
        self, text: str, attachments: Sequence[StrPath] = (), *, output: object = None, literal: bool = False
    ) -> TurnResult[Any]:
        """Run a turn of its own and wait for it. A failed turn raises; Ctrl-C cancels the turn."""
        return self._bridge.wait(self._async.run, text, attachments, output=output, literal=literal)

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
        return TurnStream(
            self._bridge, self._bridge.call(self._async.stream, text, attachments, output=output, literal=literal)
        )

    def subscribe(self, after: int | None = None) -> Subscription:
        """With a store: a further reader, of the events whose `sequence` is above `after`, stored and then live."""
        return Subscription(self._bridge, self._bridge.call(self._async.subscribe, after))

    def history(self) -> list[HistoryMessage]:
        """The messages so far, oldest first, without those that were rolled back or cleared."""
        return self._bridge.wait(self._async.history)

    def diff(self) -> str:
        """With `checkpoints`: what the turns in the history did to the files, as one unified diff."""
        return self._bridge.wait(self._async.diff)

    def answer(self, request_id: str, answer: Answer) -> bool:
        """Answer a request. False if it had already closed."""
        return self._bridge.wait(self._async.answer, request_id, answer)

    def cancel(self, clear_queue: bool = False, turn_id: str | None = None) -> None:
        """Stop the running turn, and wait until it has ended. Given `turn_id`, stop only that one, even if queued."""
        return self._bridge.wait(self._async.cancel, clear_queue, turn_id)

    def dequeue(self, prompt_id: str | None = None) -> tuple[Prompt, ...]:
        """Drop one waiting prompt, or all of them. Returns those dropped."""
        return self._bridge.wait(self._async.dequeue, prompt_id)

    def configure(self, id: str, value: str) -> None:
        """Change `permissions`, or a setting from `info.details.config_options` such as `model` or `effort`."""
        return self._bridge.wait(self._async.configure, id, value)

    def compact(self) -> None:
        """Have the conversation summarised, to free its context. `cancel()` stops it."""
        return self._bridge.wait(self._async.compact)

    def rollback(
        self, turns: int = 1, *, to: str | None = None, files: bool = False, force: bool = False
    ) -> Path | None:
        """Forget the latest `turns` prompts, or all after the turn whose id is `to`. With `files`, undo their edits.

        Returns the backup of the files that it removed or overwrote, if any. `force` overrides a `RollbackConflict`.
        """
        return self._bridge.wait(self._async.rollback, turns, to=to, files=files, force=force)

    def backups(self) -> list[Path]:
        """The backups that any session has made of this folder, newest first. Each is a folder of plain files."""
        return self._bridge.wait(self._async.backups)

    def restore_backup(self, backup: StrPath | None = None) -> Path | None:
        """Copy back the files of one of `backups()`, by default the newest. Returns a backup of those it replaced."""
        return self._bridge.wait(self._async.restore_backup, backup)

    def clear(self, history: Sequence[HistoryMessage] = ()) -> None:
        """Begin a new conversation, with the same options. It starts from `history`, if that is given."""
        return self._bridge.wait(self._async.clear, history)

    def handoff(self, agent: Agent | str, **options: Unpack[AgentOptions]) -> None:
        """Go on with this conversation on another agent. If that one does not open, the present one keeps it."""
        return self._bridge.wait(self._async.handoff, agent, **options)

    def close(self) -> None:
        """End the agent and all that it started. Safe from any thread, any number of times."""
        return self._bridge.wait(self._async.aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _events(self) -> Events:
        return Events(self._bridge, self._async.events)
