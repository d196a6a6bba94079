"""The task that owns a session: it hosts the session's other tasks, and does the shutdown.

It is detached from whoever opened the session, so no caller's cancel can cut the shutdown short.
"""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

import anyio
import anyio.abc

from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.waiting import Flag, Outcome, start_detached
from teamster.model.errors import ProtocolFailed, SessionClosed, TeamsterError
from teamster.model.turns import ErrorKind, StopReason, TurnError

_log = logging.getLogger("teamster")
_Value = TypeVar("_Value")
_owner: ContextVar[SessionTasks | None] = ContextVar("owner", default=None)
"""Set in a session's tasks, and so in the application's functions that they call."""
_caller: ContextVar[SessionTasks | None] = ContextVar("caller", default=None)
"""The other session, if any, from whose hook or tool the work of this task was asked for."""


def calling_session_id() -> str:
    """The session whose hook or tool is running. A tool's function gets only its arguments, so it has no other way."""
    owner = _owner.get()
    assert owner is not None
    return owner._dispatcher.rules.out.session_id


class SessionTasks:
    def __init__(self, dispatcher: Dispatcher, agent: CurrentAgent) -> None:
        self.ending: TeamsterError | None = None
        """Why the session is closing, or has closed."""
        self.on_close: list[Callable[[], Awaitable[None]]] = []
        """Awaited in order once the agent has ended, each with a time limit."""
        self.after_close: list[Callable[[], object]] = []
        """Called last, and also when the event loop ends with the session open."""
        self._dispatcher = dispatcher
        self._agent = agent
        self._group: anyio.abc.TaskGroup | None = None
        self._has_task = False
        self._started = Flag()
        self._closing = Flag()
        self._agent_ended = Flag()
        self._closed = Flag()
        self._operations: dict[anyio.CancelScope, Callable[[Exception], None]] = {}

    @property
    def error(self) -> TeamsterError | None:
        """`ending`, unless the session was simply closed."""
        return None if isinstance(self.ending, SessionClosed) else self.ending

    @property
    def called_from_inside(self) -> bool:
        """Whether the caller is one of this session's hooks, tools or handlers."""
        return _owner.get() is self

    @property
    def serves_another_turn(self) -> bool:
        """Whether another session's turn may be waiting for this work, as with `agent_tool`."""
        return (caller := _caller.get()) is not None and caller._dispatcher.rules.turn is not None

    def check_open(self) -> None:
        if self.ending:
            raise copy.copy(self.ending)

    async def start(self, first: Callable[[], Awaitable[_Value]]) -> _Value:
        """Start the owning task and perform `first`. If that fails or the caller is cancelled, the session closes."""
        if not self._started.is_set():  # a warm session has its task already
            self._has_task = True
            start_detached(self._supervise, f"teamster {self._agent.id}", self._finish)
        try:
            await self._started.wait()
            return await self.perform(first)
        except BaseException:
            await self.aclose()
            raise

    async def perform(self, operation: Callable[[], Awaitable[_Value]]) -> _Value:
        """Run `operation` in a task of the session, where the caller's cancel cannot leave it half done."""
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
                self._dispatcher.changed.notify()

        self.spawn(attempt)
        return await outcome.get()

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` in a task of the session. If it raises, the session fails."""
        if self._group:
            self._group.start_soon(self._guarded, work)

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        if (caller := _owner.get()) not in (None, self):
            _caller.set(caller)
        _owner.set(self)
        try:
            await work()
        except Exception as error:
            self.fail(error)

    def as_teamster_error(self, error: Exception) -> TeamsterError:
        """Any other exception is a bug, in an adapter or in teamster, and its traceback goes to the log."""
        if isinstance(error, TeamsterError):
            return error
        _log.error("a task of the session failed", exc_info=error)
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        return ProtocolFailed(self._agent.id, f"the session failed: {type(error).__name__}: {error}")

    def fail(self, error: Exception) -> None:
        """End the session now: every waiting call raises `error`."""
        reason = self.as_teamster_error(error)
        if self.ending is None:
            self._begin_closing(reason)
            self._close_rules()

    def fail_after_this_read(self, error: TeamsterError) -> None:
        """Stop the turn and begin the shutdown. The streams end once the events of this read have been published."""

        async def close_rules() -> None:
            self._close_rules()

        self._dispatcher.rules.stop(StopReason.FAILED, TurnError(ErrorKind.AGENT, str(error)), copy.copy(error))
        if self.ending is None:
            self._begin_closing(error)
            self.spawn(close_rules)

    def request_close(self) -> None:
        """Begin the shutdown, without waiting for it."""
        if self.ending is None:
            self._begin_closing(SessionClosed("the session is closed"))
            with self._dispatcher.update() as rules:
                rules.begin_closing()
            if not self._has_task:
                self._finish()

    async def aclose(self) -> None:
        self.request_close()
        if self.called_from_inside:  # the rest of the shutdown waits for this hook, tool or handler
            await self._agent_ended.wait()
            return
        with anyio.CancelScope(shield=True):  # bounded, since each step of the shutdown is
            await (self._agent_ended if _owner.get() else self._closed).wait()
        if not self._closed.is_set():  # another session's hook stays cancellable, since one of ours may wait for it
            await self._closed.wait()

    def end_streams(self) -> None:
        """End `Session.events`, after the events that are still to be saved."""
        hub, publisher = self._dispatcher.hub, self._dispatcher.publisher
        publisher.after_events(lambda: hub.end_session_buffers(publisher.failure or self.error))

    def _begin_closing(self, reason: TeamsterError) -> None:
        rules = self._dispatcher.rules
        if self.ending is None:
            _log.debug("%s: session %s is closing: %s", self._agent.id, rules.out.session_id, reason)
        self.ending = reason
        rules.held += 1
        for scope, fail in list(self._operations.items()):
            fail(copy.copy(reason))
            scope.cancel()
        self._closing.set()

    def _close_rules(self) -> None:
        with self._dispatcher.update() as rules:
            rules.close(TurnError(ErrorKind.AGENT, str(self.error)) if self.error else None)
        self.end_streams()

    async def _supervise(self) -> None:
        try:
            async with anyio.create_task_group() as self._group:
                self._started.set()
                await self._closing.wait()
                await self._shut_down()
                self._group.cancel_scope.cancel()
        except Exception:
            _log.exception("the session's shutdown failed")

    async def _shut_down(self) -> None:
        with _shutdown_step():
            await self._agent.link.stop()
        self._agent_ended.set()
        while self._operations:  # they have been cancelled, but one may be in a step that must finish
            await self._dispatcher.changed.wait()
        with _shutdown_step():  # one may have launched an agent before its cancel arrived
            await self._agent.link.close()
        self._close_rules()
        options = self._agent.options
        for close in self.on_close:
            with _shutdown_step(), anyio.fail_after(max(options.hook_timeout, options.handshake_timeout)):
                await close()

    def _finish(self) -> None:
        """Also reached when the event loop ends with the session open, so nothing here may wait."""
        self._group = None
        self._started.set()
        self._agent_ended.set()
        try:
            self._begin_closing(self.ending or SessionClosed("the session's event loop has ended"))
            for step in (self._agent.link.release, self._close_rules, *self.after_close):
                with _shutdown_step():
                    step()
        finally:
            self._closed.set()


@contextlib.contextmanager
def _shutdown_step() -> Iterator[None]:
    """A step that fails is logged, and the later steps still run."""
    try:
        yield
    except Exception:
        _log.exception("a step of the session's shutdown failed")
