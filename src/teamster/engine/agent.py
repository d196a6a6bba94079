"""Gives a session its agent: at `open`, after a restart or a sleep, and at a handoff."""

import copy
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import anyio

from teamster.control.permissions import Gate
from teamster.engine import support
from teamster.engine.awake import Place
from teamster.engine.binding import NOT_HANDED_OVER, Binding, RuntimeServices, is_plain_fallback
from teamster.engine.conversation import Conversation
from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import Feature
from teamster.engine.starter import AgentStarter
from teamster.engine.tasks import SessionTasks
from teamster.model.agents import Agent, AuthKind, Capability
from teamster.model.checks import check_option
from teamster.model.errors import (
    AuthRequired,
    InvalidConfiguration,
    NotInstalled,
    SpawnFailed,
    TeamsterError,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.events import Diagnostic, HistoryChange, HistoryChanged
from teamster.model.options import Permissions, Purpose, check_agent_options
from teamster.model.turns import TurnError
from teamster.model.usage import PlanUsage
from teamster.wire.adapter import Adapter
from teamster.wire.signals import Signal

_log = logging.getLogger("teamster")
_Value = TypeVar("_Value")


class AgentManager:
    def __init__(
        self,
        agent: CurrentAgent,
        dispatcher: Dispatcher,
        tasks: SessionTasks,
        conversation: Conversation,
        gate: Gate,
        features: Sequence[Feature],
        services: RuntimeServices,
    ) -> None:
        self._agent = agent
        self._dispatcher = dispatcher
        self._tasks = tasks
        self._conversation = conversation
        self._gate = gate
        self._features = features
        self._services = services
        self.starter = AgentStarter(
            agent, dispatcher, tasks, conversation, gate, features, services, self._restart_after
        )
        self._given = dict(agent.binding.given)
        """The keywords of `open`. Those of a handoff, such as a key in `env`, are for that agent alone."""
        self._launched = self._falling_asleep = False
        self.place = Place(services.awake, dispatcher.changed.notify)

    @cached_property
    def _waking(self) -> anyio.Lock:
        return anyio.Lock(fast_acquire=True)

    @cached_property
    def _restarting(self) -> anyio.Lock:
        """The adapter and the engine may both ask for a restart, and one would end the other's new process."""
        return anyio.Lock(fast_acquire=True)

    # Opening

    async def open(self) -> None:
        for feature in self._features:
            await feature.start()
        if self._launched:
            self.starter.refresh_info()
        else:
            await self.launch()
        for feature in self._features:
            await feature.opened()
        self.starter.opened()

    async def launch(self) -> None:
        """The slow part of opening, which a warm session has done in advance."""
        options = self._agent.options
        if token := options.fork_from or options.resume:
            await self.starter.load_adapter(self._agent.binding)
            await self.starter.resume_or_fork(token, fork=token == options.fork_from)
        else:
            await self._open_or_fall_back()
        self.starter.check_supported()
        self._launched = True
        info = self._agent.info
        _log.debug("%s %s is ready, from %s", info.agent.id, info.details.version, info.agent.path)

    async def ask_adapter(self, ask: Callable[[Adapter], Awaitable[_Value]]) -> _Value:
        """For a call that stands in place of `open`."""
        await self.starter.load_adapter(self._agent.binding)
        return await self.starter.in_time(ask(self._agent.adapter))

    async def read_plan_usage(self) -> PlanUsage:
        await self.open()
        agent, details = self._agent, self._agent.info.details
        if details.auth.logged_in is False:
            raise AuthRequired(agent.id, details.auth.login)
        if details.auth.kind == AuthKind.KEY and not agent.supports(Capability.PLAN_USAGE):
            raise UnsupportedFeature(agent.id, "plan_usage", "it reports no quotas when logged in with a key")
        support.require(agent.info, Capability.PLAN_USAGE)
        return await self.starter.in_time(agent.adapter.plan_usage())

    async def _open_or_fall_back(self) -> None:
        try:
            await self.starter.load_adapter(self._agent.binding)
            await self.starter.resume_or_replay(self._conversation.stored_token)
        except (AuthRequired, NotInstalled, SpawnFailed, TurnFailed) as error:  # the last: its provider is down
            if not await self.replace_agent(error):
                raise
        self._conversation.instructions = self.starter.unsent_instructions  # they may differ from the stored session's

    async def replace_agent(self, error: TeamsterError) -> bool:
        """Whether another agent has taken the session from one that does not start."""
        for feature in self._features:
            if await feature.replace_agent(error):
                return True
        return False

    # Restarts and handoffs

    async def restart(self, fresh: bool = False, replay: bool = False) -> None:
        """Replace the agent's process. The new one resumes the conversation, or with `fresh` starts an empty one."""

        async def restart() -> None:
            try:
                with self._dispatcher.holding_turns():
                    async with self._restarting:
                        if self._agent.asleep:  # it was asked for while the agent was being put to sleep
                            return
                        await self._stop()
                        await (
                            self.starter.start_fresh(replay)
                            if fresh
                            else self.starter.resume_or_replay(self._native_token)
                        )
            except Exception as error:
                self._tasks.fail(error)
                raise

        await self._tasks.perform(restart)

    async def _restart_after(self, last: Sequence[Signal]) -> None:
        with self._dispatcher.holding_turns():
            self._dispatcher.receive(last)
            await self.restart()

    @property
    def _native_token(self) -> str | None:
        resumes = self._agent.reported.details.capabilities.supports(Capability.RESUME)
        return self._agent.info.resume_token if resumes else None

    async def _stop(self) -> None:
        for feature in self._features:
            feature.interrupted()
        await self._agent.link.stop()
        with self._dispatcher.update() as rules:
            rules.agent_gone()

    async def sleep(self, may_sleep: Callable[[], Awaitable[bool]]) -> None:
        """Give up the agent's process and all that serves it. A turn that waits for an answer ends first.

        No turn starts while `may_sleep` has its last look.
        """
        dispatcher, agent = self._dispatcher, self._agent
        with dispatcher.holding_turns():
            self._falling_asleep = True
            try:
                if not await may_sleep():
                    return
                with dispatcher.update() as rules:
                    rules.asleep = True
                    rules.park()
                while rules.turn:
                    await dispatcher.changed.wait()
                async with self._restarting:
                    await self._stop()
                    await self._free_link()
                    agent.asleep = True
            except Exception as error:
                if dispatcher.rules.asleep:  # the agent is neither there nor gone
                    self._tasks.fail(error)
                raise
            finally:
                self._falling_asleep = False
        self.place.give_back()

    async def _free_link(self) -> None:
        await self._agent.link.close()
        self._agent.link.release()
        for feature in self._features:
            await feature.slept()

    async def wait_while_falling_asleep(self) -> None:
        while self._falling_asleep:
            await self._dispatcher.changed.wait()

    async def take_place(self) -> None:
        """Wait until `max_awake` leaves room. Work that another session's turn waits for must not wait for that one."""
        await self.place.take(beyond_limit=self._tasks.serves_another_turn)

    async def wake(self) -> None:
        """If the agent does not start, this raises and the session sleeps on."""
        async with self._waking:
            if self._agent.asleep:
                await self.relaunch()

    async def relaunch(self) -> None:
        """Like `restart`, with a new link too."""
        await self._switch([self._agent.binding], resume=True)

    async def relaunch_in_mode(self, mode: Permissions) -> None:
        """Launch the agent again for `mode`.

        In a read-only one, the user's own settings then allow no change unasked. A sandbox opens or closes `cwd`.
        """
        binding, before = self._agent.binding, self._gate.mode
        given = {**binding.given, "permissions": mode}
        relaunched = self._services.bind(binding.agent, Purpose.SESSION, self._agent.options.cwd, given)
        self._gate.mode = mode
        try:
            await self._switch([relaunched], resume=True)
        except BaseException:
            self._gate.mode = before
            raise
        self._given["permissions"] = mode  # so that every later agent is launched for that mode too

    def bind(self, agent: Agent | str, options: Mapping[str, Any]) -> Binding:
        """Find another agent for this session. It gets `options`, and those of `open` that suit any agent."""
        own, cwd, launcher = check_agent_options(options), self._agent.options.cwd, self._agent.options.launcher
        if own.get("launcher", launcher) != launcher:
            raise InvalidConfiguration("launcher: a session stays on its machine", option="launcher")
        if bool(own.get("sandbox", sandbox := self._agent.options.sandbox)) != bool(sandbox):
            raise InvalidConfiguration("sandbox: either all agents of a session have one, or none", option="sandbox")
        if check_option("cwd", own.pop("cwd", cwd), launcher is not None) != cwd:
            raise InvalidConfiguration(f"cwd: a session stays in its folder, {cwd}", option="cwd")
        carried = {name: value for name, value in self._given.items() if name not in NOT_HANDED_OVER}
        binding = self._services.bind(agent, Purpose.SESSION, cwd, carried | own)
        if binding.missing:
            raise binding.missing
        return binding

    async def hand_off(self, candidates: Sequence[Binding], cause: TurnError | None = None) -> Binding:
        """Give the conversation to the first candidate that opens. If none does, the current agent keeps it."""
        starter, options = self.starter, self._agent.binding.options
        first = starter.before_fallback or (self._agent.binding, starter.settings)
        binding = await self._switch(candidates, resume=False)
        # What the application gives to `reopen` again is for the first agent, and must not reach another.
        differ = options.args or not is_plain_fallback(options.fallback)
        starter.before_fallback = first if cause and (differ or starter.before_fallback) else None
        self.announce_handoff(cause)
        return binding

    def announce_handoff(self, cause: TurnError | None = None) -> None:
        if self._conversation.transcript.partial:
            lost = "what came before the resume could not be handed over"
            self._dispatcher.notify(Diagnostic("history_partial", lost))
        self._dispatcher.emit(HistoryChanged(HistoryChange.HANDOFF, agent=self._agent.binding.agent.id, error=cause))

    async def _switch(self, candidates: Sequence[Binding], resume: bool) -> Binding:
        """Launch the first candidate that works. If none does, go back to the current agent and raise."""
        agent, conversation = self._agent, self._conversation
        before, settings, token = copy.copy(agent), self.starter.settings, self._native_token
        placeholder_token, adapter = conversation.placeholder_token, getattr(agent.link, "adapter", None)
        if agent.asleep and not (conversation.has_history or conversation.transcript.partial):
            token = None  # most agents save a conversation only with its first prompt
        failures: list[TeamsterError] = []
        with self._dispatcher.holding_turns():
            if not resume:
                await conversation.transcript.load()
            if agent.asleep:
                await self.take_place()
            for binding in candidates:
                await self._stop()
                try:
                    await self.starter.load_adapter(binding)
                    if resume:
                        self._take_over(adapter)
                        self.starter.chosen = settings
                        await self.starter.resume_or_replay(token)
                    else:
                        conversation.schedule_replay(bool(conversation.transcript.messages()))
                        await self.starter.handshake(agent.adapter.open(None))
                    self.starter.check_supported()
                except Exception as error:
                    failures.append(self._tasks.as_teamster_error(error))
                    if binding is not candidates[-1]:
                        self._dispatcher.notify(Diagnostic("fallback_failed", str(error)))
                    continue
                if not resume:
                    conversation.reset_agent(self.starter.unsent_instructions)
                agent.asleep = self._dispatcher.rules.asleep = False
                return binding
            try:
                await self._stop()
                if agent.asleep:
                    await self._free_link()
                    vars(agent).update(vars(before), info=agent.info)
                    self.starter.chosen, conversation.placeholder_token = settings, placeholder_token
                    self.starter.refresh_info()
                    self.place.give_back()
                else:
                    await self.starter.load_adapter(before.binding)
                    self._take_over(adapter)
                    self.starter.chosen, conversation.placeholder_token = settings, placeholder_token
                    await self.starter.resume_or_replay(token)
            except Exception as error:
                self._tasks.fail(error)
        raise failures[-1]

    def _take_over(self, earlier: Adapter | None) -> None:
        """There is no earlier adapter if the session's first agent was not found."""
        if earlier:
            self._agent.adapter.take_over(earlier)
