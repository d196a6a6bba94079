"""Gives a session its agent: at first, after a restart, and at a handoff."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, TypeVar

import anyio

from teamster.engine import fitting, pricing
from teamster.engine.binding import Binding, Surroundings
from teamster.engine.conversation import STAND_IN
from teamster.engine.features import features_for
from teamster.engine.link import ProcessLink
from teamster.engine.operations import Operations
from teamster.engine.session import Session
from teamster.engine.storing import using_store
from teamster.engine.supervisor import Supervisor
from teamster.model.agents import Agent, AuthKind, AuthStatus, Capability, SessionInfo
from teamster.model.checks import check_agent_options, check_option
from teamster.model.errors import (
    AuthRequired,
    HandshakeTimeout,
    InvalidConfiguration,
    ResumeFailed,
    TeamsterError,
    UnsupportedFeature,
)
from teamster.model.events import Diagnostic, HistoryChange, HistoryChanged
from teamster.model.history import HistoryMessage
from teamster.model.options import Purpose
from teamster.model.turns import ErrorKind, TurnError
from teamster.model.usage import PlanUsage
from teamster.store.transcript import Transcript
from teamster.wire.adapter import Setup

_log = logging.getLogger("teamster")
_Value = TypeVar("_Value")
_STAY_BEHIND = ("model", "effort", "config", "args", "config_home", "resume", "fork_from", "fork_at")


class Engine(Supervisor):
    def __init__(self, binding: Binding, surroundings: Surroundings) -> None:
        super().__init__(binding.agent, binding.options)
        self.binding = binding
        self.surroundings = surroundings
        self.link = ProcessLink(self, binding, surroundings.watchdog)
        self.settings: dict[str, str] = {}
        """What the caller chose, to be set again on a restart."""
        self.given = dict(binding.given)
        """The session's own keywords. Those of a handoff, such as a key in `env`, are for that agent alone."""
        self.stored_token: str | None = None
        """From the store, if this agent may still hold that conversation."""
        self._launched = self._opened = False
        self._listed_as: str | None = None
        """The conversation's key among the runtime's transcripts."""
        self.after_close.append(self._keep_transcript)
        self.operations = Operations(self)
        self.session = Session(self)
        self.features = features_for(self)

    async def open_agent(self) -> None:
        for feature in self.features:
            await feature.start()
        if self._launched:
            self.refresh_info()
        else:
            await self.launch()
        for feature in self.features:
            await feature.opened()
        self._opened = True
        self._list_transcript(self.info.resume_token)

    async def launch(self) -> None:
        """The slow part of opening, which a warm engine has done before anyone asks."""
        await self.attach(self.binding)
        options = self.options
        if token := options.fork_from or options.resume:
            await self._continue(token, fork=token == options.fork_from)
        else:
            await self._open_or_fall_back()
        self.check_fit()
        self._launched = True
        _log.debug("%s %s is ready, from %s", self.info.agent.id, self.info.details.version, self.info.agent.path)

    async def _open_or_fall_back(self) -> None:
        try:
            await self._resume_or_replay(self.stored_token)
        except AuthRequired as error:
            if not self.options.fallback:
                raise
            from teamster.engine.features.fallback import Fallback

            self.notify(Diagnostic("fallback", f"the next agent is tried, since {error}"))  # nobody hears events yet
            if not await self.feature(Fallback).hand_on(TurnError(ErrorKind.AUTH, str(error))):
                raise
        self.conversation.instructions = self._owed_instructions  # they may have changed since it was stored

    async def check_auth(self) -> AuthStatus:
        await self.attach(self.binding)
        return await self._in_time(self.adapter.auth())

    async def read_plan_usage(self) -> PlanUsage:
        await self.open_agent()
        agent, details = self.info.agent.id, self.info.details
        if details.auth.logged_in is False:
            raise AuthRequired(agent, details.auth.login)
        if details.auth.kind == AuthKind.KEY and not details.capabilities.supports(Capability.PLAN_USAGE):
            raise UnsupportedFeature(agent, "plan_usage", "it reports no quotas when logged in with a key")
        fitting.require(agent, details, Capability.PLAN_USAGE)
        return await self._in_time(self.adapter.plan_usage())

    async def attach(self, binding: Binding) -> None:
        """Make that agent's adapter. Nothing is launched yet."""
        self.link.release()
        self.binding, self.link = binding, _link_class(binding)(self, binding, self.surroundings.watchdog)
        binding = self.binding = await self._in_time(self.link.reach())
        profile, options = binding.profile, binding.options
        self.reported = SessionInfo(binding.agent, options.cwd)
        for feature in self.features:
            options = await feature.prepare(options)
        self.options = options
        if profile.reports == {"tokens"} and options.purpose == Purpose.SESSION:
            self.spawn(pricing.preload)
        build = profile.adapter
        if isinstance(build, str):
            module, _, name = build.partition(":")
            build = getattr(import_module(module), name)
        assert callable(build)
        self.link.adapter = build(Setup(profile, binding.agent, options, self.link))
        fitting.check_honoured(binding.agent.id, options, self.adapter)
        named = {"model": options.model, "effort": options.effort}
        self.settings = {id: value for id, value in named.items() if value} | dict(options.config)

    def check_fit(self) -> None:
        agent, details = self.info.agent.id, self.info.details
        fitting.require(agent, details, *sorted(self.options.require))
        if warning := fitting.check_gated(agent, details, self.options, self.gate.mode):
            self.notify(warning)
        for feature in self.features:
            feature.check()

    def refresh_info(self) -> None:
        info = fitting.with_emulation(self.reported, self.adapter, self.options)
        if self.conversation.stand_in:
            info = replace(info, resume_token=self.conversation.stand_in)
        for feature in self.features:
            info = feature.dress(info)
        if info.resume_token != self.info.resume_token:
            self._list_transcript(info.resume_token)
        self.set_info(info)

    def _list_transcript(self, token: str | None) -> None:
        """Only once open: a resume that fails half way must not put its empty transcript in the real one's place."""
        if not self._opened or self.options.purpose != Purpose.SESSION or self.rules.closed:
            return
        known, transcript = self.surroundings.transcripts, self.conversation.transcript
        if self._listed_as:
            known.remove(self._listed_as, transcript)
        self._listed_as = token and self._key(token)
        if self._listed_as:
            known.open[self._listed_as] = transcript

    def _keep_transcript(self) -> None:
        if self._listed_as:
            stored = self.options.store is not None
            self.surroundings.transcripts.close(self._listed_as, self.conversation.transcript, stored)

    def _key(self, token: str | None) -> str:
        """A key by which no other tenant finds the conversation."""
        return f"{self.options.store.scope if self.options.store else ''} {token}"

    async def _continue(self, token: str, fork: bool) -> None:
        """`resume` and `fork_from`: by the agent if it can, and otherwise by a replay of what teamster knows."""
        agent, at = self.binding.agent.id, self.options.fork_at
        messages, partial = await self._known(token, at)
        try:
            if token.startswith(STAND_IN):
                raise ResumeFailed(
                    agent, token, "only the runtime that made it, or a store, can have that conversation"
                )
            if at and "fork_at" not in self.adapter.honours:
                raise UnsupportedFeature(agent, "fork_at")
            await self._handshake(self.adapter.fork(token, at) if fork else self._resume(token))
        except (UnsupportedFeature, ResumeFailed) as error:
            if isinstance(error, UnsupportedFeature) and error.feature not in ("fork", "fork_at", "resume"):
                raise
            if partial or (isinstance(error, ResumeFailed) and not token.startswith(STAND_IN)):
                if isinstance(error, UnsupportedFeature) and fork:
                    reason = (
                        f"{error}, and teamster's own fork needs a recent or held Session of this runtime, or a store"
                    )
                    raise ResumeFailed(agent, token, reason) from error
                raise
            await self.begin_anew(replay=bool(messages))
        else:
            self.conversation.instructions = self._owed_instructions
        loaded = HistoryChanged(HistoryChange.LOADED, messages=tuple(messages), partial=partial)
        if self.options.store:
            self.receive([loaded])
        else:  # nobody could hear it
            self.conversation.transcript.observe([loaded])

    async def _resume(self, token: str) -> SessionInfo:
        """An adapter has resumed if it declares that it can, whatever token it gives, or gives the same token back."""
        info = await self.adapter.open(token)
        resumed = info.details.capabilities.supports(Capability.RESUME) or info.resume_token == token
        if not resumed and info.details.auth.logged_in is not False:
            raise UnsupportedFeature(info.agent.id, Capability.RESUME)
        return info

    async def _known(self, token: str, at: str | None) -> tuple[Sequence[HistoryMessage], bool]:
        """That conversation's messages, and whether some are missing."""
        known, key, store = self.surroundings.transcripts, self._key(token), self.options.store
        transcript = known.open.get(key)
        if transcript is None and store:  # before a closed session's, since another process may have added to it
            with using_store(self.options.handshake_timeout):
                if stored := await store.find(token):
                    transcript = Transcript()
                    transcript.observe((await store.load(stored.id)).events)
        transcript = transcript or known.closed(key)
        messages = transcript.until(at) if transcript else None
        return messages or (), transcript is None or messages is None or transcript.partial

    async def _resume_or_replay(self, token: str | None) -> None:
        transcript, agent = self.conversation.transcript, self.binding.agent.id
        replay = bool(transcript.messages(running=False))
        try:
            if token and not token.startswith(STAND_IN):
                await self._handshake(self._resume(token))
                return
        except (ResumeFailed, UnsupportedFeature) as error:
            if isinstance(error, UnsupportedFeature) and error.feature != Capability.RESUME:
                raise
            if transcript.partial:  # a replay would lose the beginning
                raise
            if replay:
                self.notify(Diagnostic("replayed", f"the history is replayed to {agent}, since {error}"))
        await self.begin_anew(replay)

    async def begin_anew(self, replay: bool) -> None:
        """Launch the agent on an empty conversation, and with `replay` tell it ours along with the next message."""
        self.conversation.owe_replay(replay)
        await self._handshake(self.adapter.open(None))
        self.conversation.begin_anew(self._owed_instructions)

    @property
    def _owed_instructions(self) -> str:
        return "" if "instructions" in self.adapter.honours else self.options.instructions or ""

    async def apply_setting(self, id: str, value: str) -> None:
        if fitting.checked_setting(self.info.agent.id, self.info.details, id, value).value != value:
            await self.adapter.configure(id, value)
        self.settings[id] = value

    async def _handshake(self, opening: Awaitable[SessionInfo]) -> None:
        chosen = self._settings_in_force()
        info = await self._in_time(opening)
        if info.details.auth.logged_in is False and self.options.purpose != Purpose.PROBE:
            raise AuthRequired(info.agent.id, info.details.auth.login)
        self.gate.enforce(await self._in_time(self.adapter.project_denials()))
        self.link.opened()
        self.reported = info
        self.refresh_info()
        for id, value in chosen.items():
            await self._in_time(self.apply_setting(id, value))

    def _settings_in_force(self) -> dict[str, str]:
        """The agent changes some itself: it leaves its plan mode, and a new model may have other efforts."""
        if not (now := {option.id: option.value for option in self.reported.details.config_options}):
            return dict(self.settings)
        return {id: value for id in sorted(self.settings, key="model".__ne__) if (value := now.get(id))}

    async def _in_time(self, step: Awaitable[_Value]) -> _Value:
        with anyio.move_on_after(self.options.handshake_timeout):
            return await step
        raise HandshakeTimeout(self.binding.agent.id, self.options.handshake_timeout, self.link.stderr)

    async def restart(self, anew: bool = False, replay: bool = False) -> None:
        """Replace the agent's process. It goes on with its conversation, or else begins `anew`."""

        async def restart() -> None:
            try:
                with self.holding():
                    await self._stop_agent()
                    await (self.begin_anew(replay) if anew else self._resume_or_replay(self._agent_token))
            except Exception as error:
                self.fail(self.as_teamster_error(error))
                raise

        await self.perform(restart)

    @property
    def _agent_token(self) -> str | None:
        return self.info.resume_token if self.reported.details.capabilities.supports(Capability.RESUME) else None

    async def _stop_agent(self) -> None:
        for feature in self.features:
            feature.interrupted()
        await self.link.stop()
        with self.command() as rules:
            rules.agent_gone()

    def bind(self, agent: Agent | str, options: Mapping[str, Any]) -> Binding:
        """Another agent, with this session's options but for those that mean something to one agent only."""
        own, cwd = check_agent_options(options), self.options.cwd
        launcher = self.options.launcher
        if own.get("launcher", launcher) != launcher:
            raise InvalidConfiguration("launcher: a session stays on its machine", option="launcher")
        if check_option("cwd", own.pop("cwd", cwd), launcher is not None) != cwd:
            raise InvalidConfiguration(f"cwd: a session stays in its folder, {cwd}", option="cwd")
        carried = {name: value for name, value in self.given.items() if name not in _STAY_BEHIND}
        return self.surroundings.bind(agent, Purpose.SESSION, cwd, carried | own)

    async def hand_off(self, candidates: Sequence[Binding], cause: TurnError | None = None) -> Binding:
        """Give the conversation to the first that opens. If none does, the present agent keeps it."""
        binding = await self.rebind(candidates, resume=False)
        self.handed_over(cause)
        return binding

    def handed_over(self, cause: TurnError | None = None) -> None:
        if self.conversation.transcript.partial:
            self.notify(Diagnostic("history_partial", "what came before the resume could not be handed over"))
        self.receive([HistoryChanged(HistoryChange.HANDOFF, agent=self.binding.agent.id, error=cause)])

    async def rebind(self, candidates: Sequence[Binding], resume: bool) -> Binding:
        before, settings, token = self.binding, self._settings_in_force(), self._agent_token
        stand_in = self.conversation.stand_in
        failures: list[TeamsterError] = []
        with self.holding():
            for binding in candidates:
                await self._stop_agent()
                try:
                    await self.attach(binding)
                    if resume:
                        self.settings = settings
                        await self._resume_or_replay(token)
                    else:
                        self.conversation.owe_replay(bool(self.conversation.transcript.messages()))
                        await self._handshake(self.adapter.open(None))
                    self.check_fit()
                except Exception as error:
                    failures.append(self.as_teamster_error(error))
                    if binding is not candidates[-1]:
                        self.notify(Diagnostic("fallback_failed", str(error)))
                    continue
                if not resume:
                    self.conversation.begin_anew(self._owed_instructions)
                return binding
            try:
                await self._stop_agent()
                await self.attach(before)
                self.settings, self.conversation.stand_in = settings, stand_in
                await self._resume_or_replay(token)
            except Exception as error:
                self.fail(self.as_teamster_error(error))
        raise failures[-1]


def _link_class(binding: Binding) -> type[ProcessLink]:
    if binding.launcher is None:
        return ProcessLink
    from teamster.engine.remote_link import RemoteLink

    return RemoteLink
