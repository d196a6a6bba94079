"""Grok, as seen on 1.0.41."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar
from uuid import uuid4

import anyio

from teamster.model.agents import AgentDetails, AuthKind, AuthStatus, Capability, SessionInfo
from teamster.model.errors import InvalidConfiguration, ProtocolFailed
from teamster.model.options import Purpose
from teamster.model.requests import Allow, Answer
from teamster.model.tools import ToolKind
from teamster.wire import jsonrpc
from teamster.wire.adapter import Message, PastTurn
from teamster.wire.fields import get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.expiry import deny_after
from teamster_adapters.acp.grok_decode import OUR_PROMPT, SERVERS_STARTED, GrokDecoder
from teamster_adapters.acp.grok_gate import HOOK_SECONDS, HOOKS
from teamster_adapters.acp.grok_inspect import BORROWED_SERVERS, check_nothing_unwanted_starts
from teamster_adapters.acp.grok_mentions import without_mentions
from teamster_adapters.acp.grok_requests import GATED, Hook

ANSWER_SECONDS = HOOK_SECONDS - 30.0
"""A call is refused before Grok stops waiting, and takes the silence for consent."""
_SERVER_SECONDS = 30.0


class GrokAdapter(AcpAdapter):
    decoder: GrokDecoder
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "system_prompt", "instructions", "builtin_tools", "fork_at"}
    )
    asking_modes: ClassVar = {"default": "default", "plan": "plan"}
    mcp_transports = frozenset({"stdio", "http"})  # it advertises SSE, and then speaks HTTP to such a server
    earned = frozenset(Capability) - {Capability.PLAN_USAGE, Capability.HOST_TOOLS, Capability.OUTPUT_SCHEMA}
    _auth_method = ""
    _fork_at: str | None = None

    def _new_decoder(self) -> GrokDecoder:
        decoder = GrokDecoder()
        decoder.settings.asking_modes = self.asking_modes
        decoder.builtin_tools = self.options.builtin_tools
        decoder.guarded_in = self.options.cwd if self._shows_all else None
        decoder.hook_opened = lambda id: deny_after(ANSWER_SECONDS, self, id)
        decoder.late.ping = lambda then: self.send_call("_x.ai/session/info", {"sessionId": decoder.session_id}, then)
        decoder.late.cancel = self.interrupt
        return decoder

    @property
    def _shows_all(self) -> bool:
        return self.options.guarded or self.options.purpose == Purpose.GENERATE

    def gated_kinds(self) -> frozenset[ToolKind]:
        return frozenset(ToolKind) if self._shows_all else GATED

    def environment(self) -> dict[str, str | None]:
        env = super().environment()
        if self._shows_all:  # a search that runs at the provider passes no hook
            env["GROK_BACKEND_SEARCH"] = "0"
        return env if self.options.inherit_mcp else env | dict.fromkeys(BORROWED_SERVERS, "0")

    async def _start(self, token: str | None, forking: bool) -> SessionInfo:
        if not (self.options.project_settings and self.options.inherit_mcp):
            await check_nothing_unwanted_starts(self.link, self.options, self.environment())
        return await super()._start(token, forking)

    async def open(self, resume: str | None) -> SessionInfo:
        return await (self._probe() if self.options.purpose == Purpose.PROBE else super().open(resume))

    async def _probe(self) -> SessionInfo:
        """A session would start the user's servers and hooks, and the greeting tells all that is needed."""
        await self.link.launch([*self.arguments(), *self.agent.args, *self.options.args], self.environment())
        try:
            hello = await self.initialize()
        except jsonrpc.RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to start: {error}") from error
        settings, models = self.decoder.settings, mapping(hello, "_meta", "modelState")
        settings.read({"models": models, "configOptions": _effort_option(models)})
        settings.read_commands(mapping(hello, "_meta"))
        settings.capabilities = self.capabilities
        known, auth = settings.as_signal(), self.auth_status(bool(self._auth_method))
        details = AgentDetails(self.version(hello), auth, gated=self.gated_kinds(), **known.details)
        return SessionInfo(self.agent, self.options.cwd, details, **known.info)

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        if "pre_tool_use" not in (get(self.offers, "_meta", "x.ai/hooks", "blockingEvents") or ()):
            raise ProtocolFailed(self.agent.id, "is too old to ask before it runs a tool; run `grok update`")
        self._auth_method = text(hello, "_meta", "defaultAuthMethodId")
        self.decoder.read_models(mapping(hello, "_meta", "modelState"))
        return hello

    def client_capabilities(self) -> Frame:
        return {"_meta": {"x.ai/userMessageEcho": True}}  # the echo has the index that a rewind or a fork takes

    def version(self, hello: Frame) -> str | None:
        return maybe_text(hello, "_meta", "agentVersion")

    def auth_status(self, session_opened: bool) -> AuthStatus:
        kind = AuthKind.KEY if self._auth_method == "xai.api_key" else None
        return AuthStatus(session_opened, kind, self.profile.login)

    def session_params(self) -> Frame:
        options = self.options
        meta: Frame = {"yoloMode": False, "autoMode": False, "x.ai/hooks": HOOKS}
        if options.system_prompt is not None:
            meta["systemPromptOverride"] = "\n\n".join(filter(None, [options.system_prompt, options.instructions]))
        elif options.instructions:
            meta["rules"] = options.instructions
        return super().session_params() | {"_meta": meta}

    async def session_opened(self) -> None:
        if self.options.mcp_servers and not self.decoder.servers_started:  # a prompt would go ahead without them
            with anyio.move_on_after(min(_SERVER_SECONDS, self.options.handshake_timeout / 2)):
                await self.link.expect(SERVERS_STARTED)
        await super().session_opened()

    async def resume_session(self, token: str) -> Frame:
        result = await super().resume_session(token)
        await self.call("session/set_mode", sessionId=token, modeId="default")  # it does not say which it was left in
        return result

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        if at is not None and not at.isdecimal():
            raise InvalidConfiguration(f"fork_at: {at!r} is not the fork_point of a Grok turn", option="fork_at")
        self._fork_at = at
        return await super().fork(token, at)

    async def fork_session(self, token: str) -> Frame:
        cwd, end = str(self.options.cwd), {"targetPromptIndex": int(self._fork_at)} if self._fork_at else {}
        copy = await self.call("_x.ai/session/fork", sourceSessionId=token, sourceCwd=cwd, newCwd=cwd, **end)
        return await self.resume_session(text(copy, "newSessionId"))

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        first = next((turn.fork_point for turn in dropped if turn.fork_point), None)
        if first is None:  # only slash commands, which are not in its history
            return
        params = {"targetPromptIndex": int(first), "mode": "all" if files else "conversation_only", "force": True}
        try:
            result = await self.call("_x.ai/rewind/execute", sessionId=self.decoder.session_id, **params)
        except jsonrpc.RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to roll back: {error}") from error
        if not result.get("success"):
            raise ProtocolFailed(self.agent.id, f"refused to roll back: {text(result, 'error')}")

    def prompt_params(self, message: Message) -> Frame:
        meta = {"promptId": f"{OUR_PROMPT}{uuid4()}"} | ({"verbatim": True} if message.literal else {})
        return super().prompt_params(replace(message, text=self._words(message))) | {"_meta": meta}

    def _words(self, message: Message) -> str:
        return (
            without_mentions(message.text, None if self.options.launcher else self.options.cwd)
            if message.literal
            else message.text
        )

    def prompt(self, message: Message) -> None:
        self.decoder.late.steered = self.decoder.late.interrupted = False
        super().prompt(message)

    def interrupt(self) -> None:
        self.decoder.late.interrupted = True
        super().interrupt()

    def steer(self, message: Message) -> None:
        if message.images:  # left unconfirmed, so it gets a turn of its own
            return
        params = {"sessionId": self.decoder.session_id, "text": self._words(message)}
        self.send_steer(message, "_x.ai/interject", params, self._queued)
        self.decoder.late.steered = True

    def _queued(self, frame: Frame) -> bool:
        if self.decoder.steers.holding:
            self.decoder.late.wait_for_more()
        return text(frame, "result", "result", "status") == "queued"

    def answer(self, request_id: str, answer: Answer) -> None:
        pending = self.decoder.asked.get(request_id)
        if isinstance(pending, Hook) and isinstance(answer, Allow):
            self.decoder.allowed.add(pending.tool_id)
        super().answer(request_id, answer)


def _effort_option(models: Frame) -> list[Frame]:
    """The current model's efforts, as a session would list them."""
    return [
        {
            "id": "reasoning_effort",
            "name": "Reasoning Effort",
            "category": "thought_level",
            "currentValue": get(model, "_meta", "reasoningEffort"),
            "options": [{"value": text(each, "value"), "name": text(each, "label")} for each in efforts],
        }
        for model in mappings(models, "availableModels")
        if model.get("modelId") == models.get("currentModelId")
        and (efforts := mappings(model, "_meta", "reasoningEfforts"))
    ]
