"""Puts the parts together."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import anyio

from teamster.engine.session import Session, check_prompt
from teamster.engine.supervisor import Supervisor
from teamster.model.agents import Agent, AgentDetails, AuthStatus, Capability, Discovery
from teamster.model.checks import check_options, check_timeout, suggestion
from teamster.model.errors import (
    AuthRequired,
    HandshakeTimeout,
    InvalidConfiguration,
    InvalidRequest,
    NotInstalled,
    ProcessExited,
    SessionClosed,
    SpawnFailed,
    TeamsterError,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.options import GenerateOptions, OpenOptions, ProcessOptions, Purpose, StrPath
from teamster.model.usage import PlanUsage
from teamster.process.discovery import SearchPath, discover
from teamster.process.environment import agent_environment
from teamster.process.watchdog import Watchdog
from teamster.wire.adapter import Profile

if TYPE_CHECKING:
    from teamster.testing.script import ScriptLike

_UNUSABLE = (NotInstalled, SpawnFailed, AuthRequired, UnsupportedFeature, HandshakeTimeout, ProcessExited)


class Opening:
    """What `Runtime.open` returns: `await` it, or use it with `async with`."""

    def __init__(self, start: Callable[[], Awaitable[Session]]) -> None:
        self._start = start
        self._session: Session | None = None

    def __await__(self) -> Generator[Any, None, Session]:
        return self._start().__await__()

    async def __aenter__(self) -> Session:
        self._session = await self._start()
        return self._session

    async def __aexit__(self, *_: object) -> None:
        if self._session:
            await self._session.aclose()


class Runtime:
    """Finds agents and owns their sessions. Use it with `async with`, or call `aclose()` from any task.

    `profiles` adds agents to the catalog. `login_shell` takes PATH from the user's login shell, for desktop apps.
    """

    def __init__(self, *, profiles: Iterable[Profile] = (), login_shell: bool = False) -> None:
        self._added = tuple(profiles)
        self._login_shell = login_shell
        self._mock: Callable[[Profile], Profile] | None = None
        self._watchdog = Watchdog()
        self._engines: set[Supervisor] = set()
        self._closed = False

    @classmethod
    def with_mock(
        cls,
        script: ScriptLike | Callable[[], ScriptLike],
        *,
        capabilities: Iterable[Capability | str] | None = None,
    ) -> Self:
        """The real engine over a scripted agent that answers to every id, so that no process can start.

        Given a function, each session plays the script that it returns.
        """
        from teamster.testing.mock import mock_profiles

        runtime = cls()
        runtime._mock = mock_profiles(script, capabilities)
        return runtime

    def discover(self, path: SearchPath | None = None) -> Discovery:
        """Find the installed agents, without starting any. Given `path`, look only in those folders."""
        if self._mock:
            return Discovery(tuple(Agent(id, Path("mock")) for id in self._profiles), ())
        return discover(self._profiles.values(), self._search_path, path)

    def open(self, agent: Agent | str, *, cwd: StrPath, **options: Unpack[OpenOptions]) -> Opening:
        """Start a session in the folder `cwd`."""
        return Opening(lambda: self._open(agent, Purpose.SESSION, cwd, options))

    async def probe(
        self, agent: Agent | str, *, cwd: StrPath | None = None, **options: Unpack[ProcessOptions]
    ) -> AgentDetails:
        """Ask the agent about itself. Calls no model, and starts none of the user's hooks or servers."""
        async with await self._open(agent, Purpose.PROBE, cwd, options) as session:
            return session.info.details

    async def probe_auth(
        self, agent: Agent | str, *, cwd: StrPath | None = None, **options: Unpack[ProcessOptions]
    ) -> AuthStatus:
        """Whether the agent has a login: the cheap part of `probe`."""
        engine = self._engine(agent, Purpose.PROBE, cwd, options)
        status = await engine.start(engine.check_auth)
        await engine.aclose()
        return status

    async def plan_usage(
        self,
        agent: Agent | str,
        model: str | None = None,
        *,
        cwd: StrPath | None = None,
        **options: Unpack[ProcessOptions],
    ) -> PlanUsage:
        """The subscription's quota windows; given `model`, only those that count it. Calls no model."""
        engine = self._engine(agent, Purpose.PROBE, cwd, options)
        usage = await engine.start(engine.read_plan_usage)
        await engine.aclose()
        if model is None:
            return usage
        counting = (window for window in usage.windows if (window.model or "").lower() in model.lower())
        return replace(usage, windows=tuple(counting))

    async def plan_usage_all(self) -> dict[str, PlanUsage | TeamsterError]:
        """For each installed agent, its `plan_usage`, or the error that says why there is none."""
        agents = self.discover().agents
        found: dict[str, PlanUsage | TeamsterError] = {}

        async def ask(agent: Agent) -> None:
            try:
                found[agent.id] = await self.plan_usage(agent)
            except TeamsterError as error:
                found[agent.id] = error

        async with anyio.create_task_group() as tasks:
            for agent in agents:
                tasks.start_soon(ask, agent)
        return {agent.id: found[agent.id] for agent in agents}

    async def generate(
        self,
        prompt: str,
        agent: Agent | str | Sequence[Agent | str] | None = None,
        *,
        timeout: float | None = 120,
        cwd: StrPath | None = None,
        **options: Unpack[GenerateOptions],
    ) -> str:
        """One answer in text, with tools off and the prompt taken literally.

        With no `agent`, uses `TEAMSTER_AGENT`, or else the first usable one. A list is tried in order, and each agent
        has `timeout` seconds.
        """
        check_prompt(prompt)
        check_timeout(timeout)
        failures: list[TeamsterError] = []
        for candidate in self._candidates(agent):
            try:
                return await self._generate(prompt, candidate, timeout, cwd, options)
            except (*_UNUSABLE, TurnFailed) as error:
                # A prompt that one vendor failed on goes to another only if the caller listed both.
                crashed = isinstance(error, ProcessExited) and error.result is not None
                if agent is None and (crashed or isinstance(error, TurnFailed)):
                    raise
                failures.append(error)
        # A missing agent says less than one that was there and failed.
        first = min(failures, key=lambda failure: isinstance(failure, NotInstalled))
        for other in failures:
            if other is not first:
                first.add_note(f"Also tried: {other}")
        raise first

    async def aclose(self) -> None:
        """Close every session. Safe from any task, any number of times."""
        self._closed = True
        engines = tuple(self._engines)
        for engine in engines:
            engine.request_close()
        for engine in engines:
            await engine.aclose()
        self._retire_watchdog()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        from teamster_adapters.catalog import installed_profiles

        return {profile.id: profile for profile in (*installed_profiles(), *self._added)}

    @cached_property
    def _own_profiles(self) -> dict[str, Profile]:
        """Those that are known without loading other packages' entry points."""
        from teamster_adapters.catalog import PROFILES

        return {profile.id: profile for profile in (*PROFILES, *self._added)}

    @property
    def _search_path(self) -> str:
        return self._login_path if self._login_shell else os.environ.get("PATH", os.defpath)

    @cached_property
    def _login_path(self) -> str:
        from teamster.process.login_shell import login_path

        return login_path(os.environ.get("PATH", os.defpath))

    def _resolve(self, agent: Agent | str) -> tuple[Profile, Agent]:
        from teamster_adapters.catalog import acp_profile

        if not isinstance(agent, Agent | str):
            raise InvalidConfiguration(f"expected an Agent or an agent's id, not {agent!r}", option="agent")
        id = agent if isinstance(agent, str) else agent.id
        profile = acp_profile(id) if isinstance(agent, Agent) and agent.wire else self._own_profiles.get(id)
        profile = profile or self._profiles.get(id)
        if self._mock:
            return self._mock(profile or acp_profile(id)), Agent(id, Path("mock"))
        if profile is None:
            hint = suggestion(id, self._profiles) or f"; the known ones are {', '.join(self._profiles)}"
            raise InvalidConfiguration(f"unknown agent {id!r}{hint}", option="agent")
        return profile, discover([profile], self._search_path).require(id) if isinstance(agent, str) else agent

    def _engine(
        self, agent: Agent | str, purpose: Purpose, cwd: StrPath | None, given: Mapping[str, Any]
    ) -> Supervisor:
        if self._closed:
            raise SessionClosed("the runtime is closed")
        with contextlib.ExitStack() as undo:
            if cwd is None and purpose != Purpose.SESSION:
                import tempfile

                cwd = undo.enter_context(tempfile.TemporaryDirectory(prefix="teamster-", ignore_cleanup_errors=True))
            options = check_options(purpose, cwd, given)
            profile, agent = self._resolve(agent)
            markers = {marker for known in (*self._own_profiles.values(), profile) for marker in known.markers}
            env = agent_environment(options, self._search_path, markers)
            engine = Supervisor(profile, agent, options, env, self._watchdog)
            self._engines.add(engine)
            undo.callback(self._retire_watchdog)
            undo.callback(self._engines.discard, engine)
            engine.after_close.append(undo.pop_all().close)
        return engine

    def _retire_watchdog(self) -> None:
        if self._closed and not self._engines:
            self._watchdog.close()

    async def _open(
        self, agent: Agent | str, purpose: Purpose, cwd: StrPath | None, given: Mapping[str, Any]
    ) -> Session:
        engine = self._engine(agent, purpose, cwd, given)
        await engine.start(engine.open_agent)
        return Session(engine)

    def _candidates(self, agent: Agent | str | Sequence[Agent | str] | None) -> Sequence[Agent | str]:
        if agent is None:
            named = os.environ.get("TEAMSTER_AGENT")
            if named and named not in self._own_profiles and named not in self._profiles and not self._mock:
                hint = suggestion(named, self._profiles)
                raise InvalidConfiguration(f"TEAMSTER_AGENT names the unknown agent {named!r}{hint}", option="agent")
            return [named] if named else list(self._profiles)
        if isinstance(agent, str) or not isinstance(agent, Sequence):
            return [agent]
        if not agent:
            raise InvalidRequest("the list of agents is empty")
        return agent

    async def _generate(
        self, prompt: str, agent: Agent | str, timeout: float | None, cwd: StrPath | None, given: Mapping[str, Any]
    ) -> str:
        async with contextlib.AsyncExitStack() as stack:
            with anyio.move_on_after(timeout):
                session = await stack.enter_async_context(await self._open(agent, Purpose.GENERATE, cwd, given))
                result = await session.run(prompt, literal=True)
                result.raise_for_stop()
                return result.text.strip()
        raise TurnFailed(f"{agent if isinstance(agent, str) else agent.id} gave no answer within {timeout:g} s")
