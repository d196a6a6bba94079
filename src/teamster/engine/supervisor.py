"""The one task that owns a session: it hosts the session's other tasks, and does the shutdown."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

import anyio
import anyio.abc

from teamster.engine.consulting import inside
from teamster.engine.driver import Driver
from teamster.engine.outbox import Effect
from teamster.engine.waiting import Outcome, start_detached
from teamster.model.agents import Agent
from teamster.model.errors import ProtocolFailed, SessionClosed, TeamsterError
from teamster.model.options import Options

_log = logging.getLogger("teamster")
_Value = TypeVar("_Value")


class Supervisor(Driver):
    """The task is detached from whoever opened the session, so no caller's cancel can cut the shutdown short."""

    def __init__(self, agent: Agent, options: Options) -> None:
        super().__init__(agent, options)
        self.after_close: list[Callable[[], object]] = []
        self._tasks: anyio.abc.TaskGroup | None = None
        self._has_task = False
        self._started = anyio.Event()
        self._closing = anyio.Event()
        self._agent_ended = anyio.Event()
        self._closed = anyio.Event()
        self._operations: dict[anyio.CancelScope, Callable[[Exception], None]] = {}

    async def start(self, first: Callable[[], Awaitable[_Value]]) -> _Value:
        """Start the task and have it do `first`. If that fails or the caller is cancelled, nothing is left."""
        if not self._started.is_set():  # a warm one has its task already
            self._has_task = True
            start_detached(self._supervise, f"teamster {self.info.agent.id}", self._finish)
        try:
            await self._started.wait()
            return await self.perform(first)
        except BaseException:
            await self.aclose()
            raise

    async def perform(self, operation: Callable[[], Awaitable[_Value]]) -> _Value:
        """Run `operation` in the session's task group, where the caller's cancel cannot leave it half done."""
        self.check_open()
        outcome: Outcome[_Value] = Outcome()
        scope = anyio.CancelScope()
        self._operations[scope] = outcome.fail

        async def attempt() -> None:
            try:
                with scope:
                    outcome.succeed(await operation())
            except Exception as error:
                outcome.fail(error)
            finally:
                self._operations.pop(scope, None)
                self.changed.notify()

        self.spawn(attempt)
        return await outcome.get()

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        if self._tasks:
            self._tasks.start_soon(self._guarded, work)

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        inside.set(self)
        try:
            await work()
        except Exception as error:
            self.fail(self.as_teamster_error(error))

    def _carry_out(self, effect: Effect) -> None:
        """An adapter that raises has left its agent in an unknown state, so the session fails."""
        try:
            super()._carry_out(effect)
        except Exception as error:
            # In a task, since the other effects and events of this batch have yet to go out.
            self.spawn(partial(_raise, error))

    def as_teamster_error(self, error: Exception) -> TeamsterError:
        """Any other exception is a bug, in an adapter or in teamster, and its traceback goes to the log."""
        if isinstance(error, TeamsterError):
            return error
        _log.error("a task of the session failed", exc_info=error)
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        return ProtocolFailed(self.info.agent.id, f"the session failed: {type(error).__name__}: {error}")

    def fail(self, error: TeamsterError) -> None:
        """End the session now: every waiting call raises `error`."""
        if self.ending is None:
            self._begin_closing(error)
            self.close_rules()

    def _begin_closing(self, reason: TeamsterError) -> None:
        if self.ending is None:
            _log.debug("%s: session %s is closing: %s", self.info.agent.id, self.rules.out.session_id, reason)
        self.ending = reason
        self.rules.held += 1
        for scope, fail in list(self._operations.items()):
            fail(copy.copy(reason))
            scope.cancel()
        self._closing.set()

    def request_close(self) -> None:
        if self.ending is None:
            self._begin_closing(SessionClosed("the session is closed"))
            with self.command() as rules:
                rules.dequeue()
                rules.cancel()
            if not self._has_task:
                self._finish()

    async def aclose(self) -> None:
        self.request_close()
        if inside.get() is self:  # the rest of the shutdown waits for this hook, tool or handler
            await self._agent_ended.wait()
            return
        with anyio.CancelScope(shield=True):  # bounded, since each step of the shutdown is
            await (self._agent_ended if inside.get() else self._closed).wait()
        if not self._closed.is_set():  # another session's function stays cancellable: one of ours may wait for it
            await self._closed.wait()

    async def _close_features(self) -> None:
        while self._operations:  # they have been cancelled, and one may be in a step that must finish
            await self.changed.wait()
        self.close_rules()
        for feature in reversed(self.features):
            with _shutdown_step(), anyio.fail_after(max(self.options.hook_timeout, self.options.handshake_timeout)):
                await feature.close()

    async def _supervise(self) -> None:
        try:
            async with anyio.create_task_group() as self._tasks:
                self._started.set()
                await self._closing.wait()
                with _shutdown_step():
                    await self.link.stop()
                self._agent_ended.set()
                if self.features:
                    await self._close_features()
                self._tasks.cancel_scope.cancel()
        except Exception:
            _log.exception("the session's shutdown failed")

    def _finish(self) -> None:
        """Also reached when the event loop ends with the session open, so nothing here may wait."""
        self._tasks = None
        self._started.set()
        self._agent_ended.set()
        try:
            self._begin_closing(self.ending or SessionClosed("the session's event loop has ended"))
            releases = (feature.release for feature in self.features)
            for step in (self.link.release, self.close_rules, *releases, *self.after_close):
                with _shutdown_step():
                    step()
        finally:
            self._closed.set()


@contextlib.contextmanager
def _shutdown_step() -> Iterator[None]:
    """A step that fails must not cost the steps after it."""
    try:
        yield
    except Exception:
        _log.exception("a step of the session's shutdown failed")


async def _raise(error: Exception) -> None:
    raise error
