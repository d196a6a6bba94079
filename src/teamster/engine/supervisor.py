"""The one task that owns a session: it opens the agent, hosts the session's other tasks, and does the shutdown."""

from __future__ import annotations

import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from typing import TypeVar

import anyio
import anyio.abc

from teamster.engine import fitting
from teamster.engine.driver import Driver, consulted_by
from teamster.engine.link import ProcessLink
from teamster.engine.waiting import Outcome, start_detached
from teamster.model.agents import Agent, AuthStatus, Capability, SessionInfo
from teamster.model.errors import (
    AuthRequired,
    HandshakeTimeout,
    ProtocolFailed,
    ResumeFailed,
    SessionClosed,
    TeamsterError,
)
from teamster.model.events import Diagnostic
from teamster.model.options import Options, Permissions, Purpose
from teamster.model.tools import ToolKind
from teamster.model.usage import PlanUsage
from teamster.process.watchdog import Watchdog
from teamster.wire.adapter import Profile, Setup

_log = logging.getLogger("teamster")
_Value = TypeVar("_Value")


class Supervisor(Driver):
    """The task is detached from whoever opened the session, so no caller's cancel can cut the shutdown short."""

    def __init__(
        self, profile: Profile, agent: Agent, options: Options, env: Mapping[str, str], watchdog: Watchdog
    ) -> None:
        super().__init__(agent, options)
        self.link = ProcessLink(self, profile, agent, options, env, watchdog)
        build = profile.adapter
        if isinstance(build, str):
            module, _, name = build.partition(":")
            self.adapter = getattr(import_module(module), name)(Setup(profile, agent, options, self.link))
        else:
            self.adapter = build(Setup(profile, agent, options, self.link))
        honours = self.adapter.honours | ({"config_home"} if profile.config_home else set())
        fitting.check_honoured(agent.id, options, honours, self.adapter.mcp_transports)
        named = {"model": options.model, "effort": options.effort}
        self.settings = {id: value for id, value in named.items() if value} | dict(options.config)
        """What the caller chose, to be set again on a restart."""
        self.after_close: list[Callable[[], object]] = []
        self._tasks: anyio.abc.TaskGroup | None = None
        self._started = anyio.Event()
        self._closing = anyio.Event()
        self._closed = anyio.Event()
        self._operations: dict[anyio.CancelScope, Callable[[Exception], None]] = {}

    async def start(self, first: Callable[[], Awaitable[_Value]]) -> _Value:
        """Start the task and have it do `first`. If that fails or the caller is cancelled, nothing is left."""
        start_detached(self._supervise, f"teamster {self.info.agent.id}")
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

        self.spawn(attempt)
        return await outcome.get()

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        if self._tasks:
            self._tasks.start_soon(self._guarded, work)

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except TeamsterError as error:
            self.fail(error)
        except Exception as error:
            _log.exception("a task of the session failed")
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.fail(ProtocolFailed(self.info.agent.id, f"the session failed: {type(error).__name__}: {error}"))

    async def open_agent(self) -> None:
        options = self.options
        if options.fork_from:
            await self._handshake(self.adapter.fork(options.fork_from, options.fork_at))
        else:
            await self._handshake(self.adapter.open(options.resume))
        self._lead_with_instructions()
        details = self.info.details
        fitting.require(self.info.agent.id, details, *sorted(options.require))
        ungated = [kind for kind in (ToolKind.EDIT, ToolKind.EXECUTE) if kind not in details.gated]
        if ungated and self.options.purpose == Purpose.SESSION and self.options.permissions != Permissions.ALLOW_ALL:
            message = f"{self.info.agent.id} may run some {' and '.join(ungated)} tools without asking"
            self.notify(Diagnostic("not_gated", message))

    async def check_auth(self) -> AuthStatus:
        return await self._in_time(self.adapter.auth())

    async def read_plan_usage(self) -> PlanUsage:
        await self.open_agent()
        agent, details = self.info.agent.id, self.info.details
        if details.auth.logged_in is False:
            raise AuthRequired(agent, details.auth.login)
        fitting.require(agent, details, Capability.PLAN_USAGE)
        return await self._in_time(self.adapter.plan_usage())

    def _lead_with_instructions(self) -> None:
        if self.options.instructions and "instructions" not in self.adapter.honours:
            self.lead = f"<instructions>\n{self.options.instructions}\n</instructions>"

    async def apply_setting(self, id: str, value: str) -> None:
        if fitting.checked_setting(self.info.agent.id, self.info.details, id, value).value != value:
            await self.adapter.configure(id, value)
        self.settings[id] = value

    async def _handshake(self, opening: Awaitable[SessionInfo]) -> None:
        chosen = self._settings_in_force()
        info = await self._in_time(opening)
        if info.details.auth.logged_in is False and self.options.purpose != Purpose.PROBE:
            raise AuthRequired(info.agent.id, info.details.auth.login)
        self.link.opened()
        with self.command():
            self.set_info(info)
        for id, value in chosen.items():
            await self._in_time(self.apply_setting(id, value))

    def _settings_in_force(self) -> dict[str, str]:
        """The agent changes some itself: it leaves its plan mode, and a new model may have other efforts."""
        if not (now := {option.id: option.value for option in self.info.details.config_options}):
            return dict(self.settings)
        return {id: value for id in sorted(self.settings, key="model".__ne__) if (value := now.get(id))}

    async def _in_time(self, step: Awaitable[_Value]) -> _Value:
        with anyio.move_on_after(self.options.handshake_timeout):
            return await step
        raise HandshakeTimeout(self.info.agent.id, self.options.handshake_timeout, self.link.stderr)

    async def restart(self, fresh: bool = False) -> None:
        """Replace the agent's process, and go on with the same conversation unless `fresh`."""
        try:
            await self.perform(lambda: self._restart(fresh))
        except TeamsterError as error:
            self.fail(error)
            raise

    async def _restart(self, fresh: bool) -> None:
        with self.holding():
            await self.link.stop()
            with self.command() as rules:
                rules.agent_gone()
            if fresh or not await self._resumed():
                await self._handshake(self.adapter.open(None))
                self._lead_with_instructions()

    async def _resumed(self) -> bool:
        token = self.info.resume_token
        try:
            if token is None or not self.info.details.capabilities.supports(Capability.RESUME):
                raise ResumeFailed(self.info.agent.id, token or "", "it had to be restarted, and it cannot resume")
            await self._handshake(self.adapter.open(token))
        except ResumeFailed:
            if self.has_history:
                raise
            return False  # no turn had completed, so a fresh start loses nothing
        return True

    def fail(self, error: TeamsterError) -> None:
        """End the session now: every waiting call raises `error`."""
        if self.ending is None:
            self._begin_closing(error)
            self.close_rules()

    def _begin_closing(self, reason: TeamsterError) -> None:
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

    async def aclose(self) -> None:
        self.request_close()
        # The shutdown waits for the handler, so from there the wait must be one that the shutdown can cancel.
        with anyio.CancelScope(shield=consulted_by.get() is not self):  # bounded, since each step of the shutdown is
            await self._closed.wait()

    async def _supervise(self) -> None:
        try:
            async with anyio.create_task_group() as self._tasks:
                self._started.set()
                await self._closing.wait()
                await self.link.stop()
                self._tasks.cancel_scope.cancel()
        except Exception:
            _log.exception("the session's shutdown failed")
        finally:
            # Also reached when the event loop ends with the session open, so nothing here may wait.
            self._tasks = None
            self._started.set()
            try:
                self._begin_closing(self.ending or SessionClosed("the session's event loop has ended"))
                self.link.release()
                self.close_rules()
                for step in self.after_close:
                    step()
            finally:
                self._closed.set()
