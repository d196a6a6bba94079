"""The commands of a Grok session."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar
from uuid import uuid4

import anyio

from teamster.model.agents import AuthKind, AuthStatus, Capability, SessionInfo
from teamster.model.errors import InvalidConfiguration, ProtocolFailed, UnsupportedFeature
from teamster.model.events import Diagnostic
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpStdio
from teamster.model.options import Purpose
from teamster.model.requests import Allow, Answer, Withdraw
from teamster.model.tools import ToolKind
from teamster.wire import jsonrpc
from teamster.wire.adapter import Message, PastTurn
from teamster.wire.fields import count, get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters import generation
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.grok import generate, nested, provider
from teamster_adapters.acp.grok.decode import OUR_PROMPT, SERVERS_STARTED, GrokDecoder
from teamster_adapters.acp.grok.gate import GATED, HOOK_SECONDS, HOOKS, PLUGIN, HookCall, install_plugin
from teamster_adapters.acp.grok.launch import BORROWED_SERVERS, Isolation, isolate
from teamster_adapters.acp.grok.mentions import without_mentions

ANSWER_SECONDS = HOOK_SECONDS - 30.0
"""An open request is denied after this long, before Grok stops waiting and runs the call."""
_SERVER_SECONDS = 30.0
_OUTPUT_LIMIT = "GROK_MAX_MCP_OUTPUT_BYTES"
_RULES = "\n\n<human_rules>\n"


class GrokAdapter(AcpAdapter):
    decoder: GrokDecoder
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "system_prompt", "instructions", "builtin_tools", "fork_at"}
        | {"mcp_timeout"}
    )
    asking_modes: ClassVar = {"default": "default", "plan": "plan"}
    mcp_transports = frozenset({"stdio", "http"})  # Grok advertises SSE, and then speaks HTTP to such a server
    rolls_back_commands = False
    reports_each_call = True
    provider_apis = tuple(provider.APIS)
    earned = frozenset(Capability) - {Capability.PLAN_USAGE, Capability.HOST_TOOLS, Capability.OUTPUT_SCHEMA}
    _auth_method = ""
    _default_model = ""
    _models: Frame
    _lost_instructions = ""
    _isolation = Isolation()

    def new_decoder(self) -> GrokDecoder:
        decoder = GrokDecoder()
        decoder.settings.asking_modes = self.asking_modes
        decoder.cwd = self.options.cwd
        decoder.ledger.priced = self.options.prices
        decoder.builtin_tools = self.options.builtin_tools
        decoder.guarded_in = self.options.cwd if self._asks_about_all else None
        decoder.hook_opened = lambda id: self.deny_after(ANSWER_SECONDS, id)
        decoder.late.ping = lambda then: self.send_call("_x.ai/session/info", {"sessionId": decoder.session_id}, then)
        decoder.late.cancel = self.interrupt
        decoder.settings.only_model = self.options.model if self.options.provider else None
        return decoder

    @property
    def _asks_about_all(self) -> bool:
        return self.options.guarded or self.options.purpose == Purpose.GENERATE

    def gated_kinds(self) -> frozenset[ToolKind]:
        return frozenset(ToolKind) if self._asks_about_all else GATED

    def environment(self) -> dict[str, str | None]:
        env = super().environment() | self._isolation.env
        if HOST_SERVER in self.options.mcp_servers:
            env[_OUTPUT_LIMIT] = str(self.options.max_result_bytes)
        if self._asks_about_all:  # a search that runs at the provider passes no hook
            env["GROK_BACKEND_SEARCH"] = "0"
        if (server := self.options.provider) and self.options.model:
            env |= provider.environment(self.link, server, self.options.model)
        if self.options.purpose == Purpose.GENERATE:
            env |= generate.ENVIRONMENT
        if self.options.sandbox:
            env |= nested.environment(self.link)
        return env if self.options.inherit_mcp else env | dict.fromkeys(BORROWED_SERVERS, "0")

    def arguments(self) -> list[str]:
        *options, subcommand = super().arguments()
        if self.options.purpose != Purpose.PROBE:
            options.append(f"--plugin-dir={install_plugin(self.link, self._asks_about_all)}")
        return [*options, subcommand]

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.grok import saved

        return await saved.conversations(self, cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.grok import saved

        return await saved.read(self, token)

    async def project_denials(self) -> Sequence[str]:
        return self._isolation.denials

    async def before_launch(self) -> None:
        if not (self.options.project_settings and self.options.inherit_mcp):
            self._isolation = Isolation()
            self._isolation = await isolate(self.link, self.options, self.environment())

    async def open(self, resume: str | None) -> SessionInfo:
        return await (self._probe() if self.options.purpose == Purpose.PROBE else super().open(resume))

    async def _probe(self) -> SessionInfo:
        """Probe with `initialize` alone, since opening a session would start the user's servers and hooks."""
        await self.launch_agent()
        try:
            hello = await self.initialize()
        except jsonrpc.RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to start: {error}") from error
        settings, models = self.decoder.settings, mapping(hello, "_meta", "modelState")
        settings.read({"models": models, "configOptions": _effort_option(models)})
        settings.read_commands(mapping(hello, "_meta"))
        return self.session_info(hello, bool(self._auth_method))

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        if "pre_tool_use" not in (get(self.offers, "_meta", "x.ai/hooks", "blockingEvents") or ()):
            raise ProtocolFailed(self.agent.id, "is too old to ask before it runs a tool; run `grok update`")
        self._auth_method = text(hello, "_meta", "defaultAuthMethodId")
        models = self._models = mapping(hello, "_meta", "modelState")
        self._default_model = text(models, "currentModelId")
        if self.options.provider and self._default_model != provider.MODEL_ID:
            reason = "this version, or an administrator's requirements.toml, keeps it on another model"
            raise UnsupportedFeature(self.agent.id, "provider", reason)
        self.decoder.read_models(models)
        return hello

    def client_capabilities(self) -> Frame:
        return {"_meta": {"x.ai/userMessageEcho": True}}  # the echo has the index that a rewind or a fork takes

    def version(self, hello: Frame) -> str | None:
        return maybe_text(hello, "_meta", "agentVersion")

    def auth_status(self, session_opened: bool) -> AuthStatus:
        kind = AuthKind.KEY if self._auth_method == "xai.api_key" else None
        return AuthStatus(session_opened, kind, self.profile.login)

    @property
    def _instructions(self) -> str:
        return "\n\n".join(filter(None, [self._isolation.instructions, self.options.instructions]))

    def session_params(self) -> Frame:
        options = self.options
        meta: Frame = {"yoloMode": False, "autoMode": False, "x.ai/hooks": HOOKS}
        instructions = self._instructions
        if (system_prompt := generation.system_prompt(options)) is not None:
            meta["systemPromptOverride"] = "\n\n".join(filter(None, [system_prompt, instructions]))
        elif instructions:
            meta["rules"] = instructions
        if options.purpose == Purpose.GENERATE:
            meta["agentProfile"] = generate.profile(self._models, options.model)
        elif self._isolation.hides_instructions:
            meta["agentProfile"] = {"name": "teamster", "description": "Reads no instruction files", "agentsMd": False}
        if timeouts := mcp.timeouts(options.mcp_servers):
            meta["mcpConfig"] = {name: {"toolTimeoutMs": timeout} for name, timeout in timeouts.items()}
        params = super().session_params()
        # A server that comes by ACP takes the place of its namesake, and one with no command starts nothing.
        params["mcpServers"] += mcp.listed(dict.fromkeys(self._isolation.unwanted_servers, McpStdio("")))
        return params | {"_meta": meta}

    async def session_opened(self) -> None:
        await self._load_plugin()
        if self.options.mcp_servers and not self.decoder.servers_started:  # a prompt would go ahead without them
            with anyio.move_on_after(min(_SERVER_SECONDS, self.options.handshake_timeout / 2)):
                await self.link.expect(SERVERS_STARTED)
        await super().session_opened()

    async def _load_plugin(self) -> None:
        """In 1.0.41, the hooks of `--plugin-dir` come into force only with a reload."""
        session = self.decoder.session_id
        await self.call("_x.ai/hooks/action", sessionId=session, action={"type": "reload"})
        hooks = mappings(await self.call("_x.ai/hooks/list", sessionId=session), "result", "hooks")
        if not any(text(hook, "name").startswith(f"plugin/{PLUGIN}/") for hook in hooks):
            reason = "grok did not load teamster's plugin, so it runs a call if this process stalls for 10 minutes"
            self.link.emit(Diagnostic("weak_gate", reason))

    async def new_session(self) -> Frame:
        if self.options.purpose == Purpose.GENERATE and self._auth_method:
            with contextlib.suppress(jsonrpc.RpcError):  # another version then makes its call for a title
                model = generate.first_model(self._models, self.options.model)
                session = generate.titled_session(str(uuid4()), self.options.cwd, model)
                await self.call("_x.ai/session/import", **session)
                return await self.resume_session(session["sessionId"])
        return await super().new_session()

    async def resume_session(self, token: str) -> Frame:
        result = await super().resume_session(token)
        await self.call("session/set_mode", sessionId=token, modeId="default")  # Grok does not report the saved mode
        # In the place of a model that is gone, such as a provider's, 1.0.41 takes one of xAI's and not the default.
        strayed = text(result, "models", "currentModelId") != self._default_model
        if strayed and (self.decoder.lost_model or self.options.provider):
            changed = await self.call(
                "session/set_config_option", sessionId=token, configId="model", value=self._default_model
            )
            return changed | {"sessionId": token}
        return result

    async def open_session(self, token: str | None, forking: bool) -> bool:
        if (opened := await super().open_session(token, forking)) and token:
            await self._restore_system_prompt()
        return opened

    async def configure(self, id: str, value: str) -> None:
        await super().configure(id, value)
        if id == "model":
            await self._restore_system_prompt()

    async def _restore_system_prompt(self) -> None:
        """With another model, 1.0.41 goes back to its own system prompt. It takes `rules` only for a new session."""
        from teamster_adapters.acp.grok import saved

        if generation.system_prompt(self.options) is not None:
            await self._resume_in_place()
        elif self._instructions:
            await self._resume_in_place()
            if own := await saved.system_prompt(self, self.decoder.session_id):
                await self._resume_in_place(own.partition(_RULES)[0] + f"{_RULES}{self._instructions}\n</human_rules>")
            else:
                self._lost_instructions = self._words(Message("", self._instructions, literal=True))

    async def _resume_in_place(self, system_prompt: str = "") -> None:
        """For a session that is open, Grok writes out what it has yet to save, and takes the system prompt anew."""
        params = self.session_params()
        if system_prompt:
            params["_meta"]["systemPromptOverride"] = system_prompt
        await self.call("session/resume", sessionId=self.decoder.session_id, **params)

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        if at is not None and not at.isdecimal():
            raise InvalidConfiguration(f"fork_at: {at!r} is not the fork_point of a Grok turn", option="fork_at")
        return await super().fork(token, at)

    async def fork_session(self, token: str) -> Frame:
        cwd = str(self.options.cwd)
        forked = await self.call("_x.ai/session/fork", sourceSessionId=token, sourceCwd=cwd, newCwd=cwd)
        result = await self.resume_session(copy := text(forked, "newSessionId"))
        # The copy is rewound, since in 1.0.41 a fork's own `targetPromptIndex` keeps later turns after a compaction.
        if self.fork_point:
            points = await self.call("_x.ai/rewind/points", sessionId=copy)
            indexes = (count(point, "prompt_index") or 0 for point in mappings(points, "rewind_points"))
            if later := [index for index in indexes if index > int(self.fork_point)]:
                await self._rewind(copy, min(later), files=False)
        return result

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        first = next((turn.fork_point for turn in dropped if turn.fork_point), None)
        if first is None:  # only slash commands, which are not in its history
            return
        await self._rewind(self.decoder.session_id, int(first), files)

    async def _rewind(self, session: str, first_dropped: int, files: bool) -> None:
        params = {"targetPromptIndex": first_dropped, "mode": "all" if files else "conversation_only", "force": True}
        try:
            result = await self.call("_x.ai/rewind/execute", sessionId=session, **params)
        except jsonrpc.RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to roll back: {error}") from error
        if not result.get("success"):
            raise ProtocolFailed(self.agent.id, f"refused to roll back: {text(result, 'error')}")

    def prompt_params(self, message: Message) -> Frame:
        meta = {"promptId": f"{OUR_PROMPT}{uuid4()}"} | ({"verbatim": True} if message.literal else {})
        return super().prompt_params(replace(message, text=self._words(message))) | {"_meta": meta}

    def _words(self, message: Message) -> str:
        cwd = None if self.options.launcher else self.options.cwd
        return without_mentions(message.text, cwd) if message.literal else message.text

    def prompt(self, message: Message) -> None:
        self.decoder.late.steered = self.decoder.late.interrupted = False
        if self._lost_instructions and (message.literal or not message.text.startswith("/")):
            message = replace(message, text=f"{self._lost_instructions}\n\n{message.text}")
            self._lost_instructions = ""
        super().prompt(message)

    def interrupt(self) -> None:
        self.decoder.late.interrupted = True
        super().interrupt()

    def steer(self, message: Message) -> None:
        if message.images:  # left unconfirmed, so it gets a turn of its own
            return
        params = {"sessionId": self.decoder.session_id, "text": self._words(message)}
        self.send_steer(message, "_x.ai/interject", params, partial(self._taken, message.id))
        self.decoder.late.steered = True

    def _taken(self, message_id: str, frame: Frame) -> bool:
        queued = text(frame, "result", "result", "status") == "queued"
        if self.decoder.steers.holding:  # too late for the prompt, so it gets a turn of its own
            self.decoder.late.wait_for_more()
            return queued
        if queued:
            self.decoder.unread.add(message_id)
        return False

    def answer(self, request_id: str, answer: Answer) -> None:
        pending = self.decoder.asked.get(request_id)
        if isinstance(pending, HookCall) and isinstance(answer, Allow):
            self.decoder.allowed.add(pending.tool.id)
        super().answer(request_id, answer)

    async def farewell(self) -> bool:
        """Have the session saved. Grok's own exit is not worth a wait: in 1.0.41 it only sleeps for 2 seconds."""
        decoder = self.decoder
        if decoder.prompts or decoder.tools or decoder.asked or decoder.own_turn:  # a subagent is among the tools
            return await self._close_session()
        if not decoder.session_id:
            return True
        with contextlib.suppress(jsonrpc.RpcError):
            await self._resume_in_place()  # a close would start the user's SessionEnd and Stop hooks, and kill them
            return True
        return False

    async def _close_session(self) -> bool:
        """Stop the work and refuse each waiting call, since Grok may run a call once its input has ended."""
        closed = False
        try:
            with contextlib.suppress(jsonrpc.RpcError):
                await self.call("session/close", sessionId=self.decoder.session_id)
                closed = True
        finally:  # no earlier, or a subagent would take the refusal to its model
            for request_id in list(self.decoder.asked):
                self.answer(request_id, Withdraw())
        await super().farewell()
        return closed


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
