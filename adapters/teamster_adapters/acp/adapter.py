"""The commands of an ACP session. As it stands it serves any agent; a known one adds what it can promise."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import anyio

from teamster.model.agents import AgentDetails, AuthStatus, Capabilities, Capability, SessionInfo
from teamster.model.errors import InvalidConfiguration, ProtocolFailed, ResumeFailed, UnsupportedFeature
from teamster.model.options import Purpose
from teamster.model.requests import Answer
from teamster.model.tools import ToolKind
from teamster.wire import jsonrpc
from teamster.wire.adapter import Adapter, Message, Setup
from teamster.wire.fields import get, mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster.wire.signals import Signal
from teamster_adapters.acp.decode import COMMANDS_LISTED, LOGIN_NEEDED, PROMPTS_ANSWERED, Decoder

_VERSION = 1
_COMMAND_LIST_SECONDS = 1.0
_WORD_JOINER = "\u2060"


class AcpAdapter(Adapter):
    decoder_class: ClassVar[type[Decoder]] = Decoder
    gated: ClassVar[frozenset[ToolKind]] = frozenset()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.decoder = self.decoder_class()
        self.offers: Frame = {}
        """The agent's `agentCapabilities`."""
        self._ids = itertools.count(1)

    def arguments(self) -> list[str]:
        return list(self.profile.args)

    async def open(self, resume: str | None) -> SessionInfo:
        await self.link.launch([*self.arguments(), *self.agent.args, *self.options.args], self.environment())
        self.decoder = self.decoder_class()
        try:
            hello = await self._initialize()
            logged_in = await self._open_session(resume)
        except RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to open a session: {error}") from error
        if logged_in and self.options.purpose == Purpose.PROBE and self.decoder.settings.commands is None:
            with anyio.move_on_after(_COMMAND_LIST_SECONDS):  # the list follows the session's result, if it comes
                await self.link.expect(COMMANDS_LISTED)
        settings = self.decoder.settings.as_signal()
        details = AgentDetails(
            version=maybe_text(hello, "agentInfo", "version"),
            auth=self.auth_status(logged_in),
            capabilities=Capabilities(frozenset(self.capabilities())),
            gated=self.gated,
        )
        details = replace(details, **settings.details)
        return SessionInfo(self.agent, self.options.cwd, details, self.decoder.session_id or None, **settings.info)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        # That a session opens does not prove a login: some agents find out only with the first prompt.
        return AuthStatus(None if session_opened else False, None, self.profile.login)

    def capabilities(self) -> set[Capability]:
        return {Capability.PERMISSIONS} | ({Capability.RESUME} if self._resume_method() else set())

    async def _initialize(self) -> Frame:
        hello = await self.call("initialize", protocolVersion=_VERSION, clientCapabilities={})
        if hello.get("protocolVersion") != _VERSION:
            raise ProtocolFailed(self.agent.id, f"speaks ACP version {hello.get('protocolVersion')}, not {_VERSION}")
        self.offers = mapping(hello, "agentCapabilities")
        return hello

    def _resume_method(self) -> str | None:
        if get(self.offers, "sessionCapabilities", "resume") is not None:
            return "session/resume"
        return "session/load" if self.offers.get("loadSession") else None

    async def _open_session(self, resume: str | None) -> bool:
        """False if the agent wants a login first."""
        method = self._resume_method() if resume else "session/new"
        if method is None:
            raise UnsupportedFeature(self.agent.id, "resume")
        params: Frame = {"cwd": str(self.options.cwd), "mcpServers": []}
        id = next(self._ids)
        if resume:
            self.decoder.replaying, params["sessionId"] = id, resume
        try:
            result = jsonrpc.result_of(await self.link.call(id, jsonrpc.request(id, method, params)))
        except RpcError as error:
            if error.code == LOGIN_NEEDED:
                return False
            if resume:
                raise ResumeFailed(self.agent.id, resume, str(error)) from error
            raise
        self.decoder.session_id = resume or text(result, "sessionId")
        if not self.decoder.session_id:
            raise ProtocolFailed(self.agent.id, "opened a session but gave it no id")
        self.decoder.settings.read(result)
        return True

    async def configure(self, id: str, value: str) -> None:
        settings = self.decoder.settings
        method, params = settings.change(id, value)
        try:
            result = await self.call(method, sessionId=self.decoder.session_id, **params)
        except RpcError as error:
            raise InvalidConfiguration(f"{id}: {self.agent.id} refused {value!r}: {error}", option=id) from error
        settings.note(id, value)
        settings.read(result)
        self.link.emit(settings.as_signal())

    async def call(self, method: str, **params: Any) -> Frame:
        id = next(self._ids)
        return jsonrpc.result_of(await self.link.call(id, jsonrpc.request(id, method, params)))

    def decode(self, frame: Frame) -> Iterable[Signal]:
        return self.decoder.decode(frame)

    def prompt(self, message: Message) -> None:
        words = message.text
        if words.lstrip().startswith(("/", "$")) and message.literal:
            words = (
                _WORD_JOINER + words
            )  # ACP has no literal mode; an invisible character keeps it from being a command
        id = next(self._ids)
        self.decoder.prompts[id] = message.id
        params = {"sessionId": self.decoder.session_id, "prompt": [{"type": "text", "text": words}]}
        self.link.send(jsonrpc.request(id, "session/prompt", params))

    def interrupt(self) -> None:
        if self.decoder.prompts:
            self.decoder.cancelling = True
            self.link.send(jsonrpc.notification("session/cancel", {"sessionId": self.decoder.session_id}))

    def answer(self, request_id: str, answer: Answer) -> None:
        if asking := self.decoder.asked.pop(request_id, None):
            self.link.send(asking.response(answer))

    async def farewell(self) -> None:
        if self.decoder.prompts:  # the cancel is what stops a running command; EOF would orphan it
            await self.link.expect(PROMPTS_ANSWERED)
