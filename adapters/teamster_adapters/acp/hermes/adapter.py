"""The commands of a Hermes session."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from teamster.model.agents import AuthStatus, Capability, SessionInfo
from teamster.model.errors import ResumeFailed, TurnFailed, UnsupportedFeature
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpHttp
from teamster.model.options import Purpose
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.adapter import Message, Setup
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster_adapters import generation
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import BASIC_CAPABILITIES, AcpAdapter
from teamster_adapters.acp.hermes import provider
from teamster_adapters.acp.hermes.decode import HermesDecoder
from teamster_adapters.acp.hermes.gate import PLUGIN, Gate
from teamster_adapters.acp.prompts import Captured

ANSWER_SECONDS = 58.0
"""After 60 s Hermes refuses the call by itself, and a later `Allow` would do nothing."""

_ADMINISTRATORS_FOLDER = Path("/etc/hermes")
_STARTUP = Path(__file__).with_name("startup.py")
_REPORTER = Path(__file__).with_name("reporter.py")
_ROUTER = Path(__file__).with_name("router.py")
_HOST_TOOL_SECONDS = 7 * 24 * 3600
_COMMANDS = ("help", "model", "tools", "context", "reset", "compact", "steer", "queue", "version")


class HermesAdapter(AcpAdapter):
    decoder: HermesDecoder
    honours = frozenset({"generate", "project_settings", "inherit_mcp", "mcp_timeout"})
    asking_modes: ClassVar = {"default": "default"}
    mcp_transports = frozenset({"stdio", "http"})
    earned = BASIC_CAPABILITIES | {Capability.FORK, Capability.STEER, Capability.COMPACT}
    provider_apis = tuple(provider.API_MODES)
    _has_credential = False
    _administrators_folder: Path | None = None
    _startup_folder: Path | None = None

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._gate = Gate(self.link, self.options, lambda: self.decoder)
        self._gate_folder: Path | None = None

    def new_decoder(self) -> HermesDecoder:
        decoder = HermesDecoder()
        decoder.settings.asking_modes = self.asking_modes
        decoder.cwd = self.options.cwd
        decoder.restart = lambda last: self.link.restart(*last)
        decoder.request_opened = lambda id: self.deny_after(ANSWER_SECONDS, id)
        return decoder

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.hermes import saved

        return await saved.conversations(self, cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.hermes import saved

        return await saved.read(self, token)

    async def start_session(self, token: str | None, forking: bool) -> SessionInfo:
        options = self.options
        self._administrators_folder = await self.link.real_folder(str(_ADMINISTRATORS_FOLDER))
        if options.provider and self._administered():
            raise UnsupportedFeature(self.agent.id, "provider", "an administrator's settings are in charge")
        if options.purpose != Purpose.PROBE and self._administered():
            for name, wanted in (("project_settings", options.project_settings), ("inherit_mcp", options.inherit_mcp)):
                if not wanted:
                    raise UnsupportedFeature(self.agent.id, name, "an administrator's settings are in charge")
        elif options.guarded or options.purpose == Purpose.GENERATE:
            self._gate_folder = await self._gate.install()
        self._startup_folder = self._install_startup()
        info = await super().start_session(token, forking)
        if options.provider and "provider" not in self.decoder.reports.applied:
            raise UnsupportedFeature(self.agent.id, "provider", "this build did not load teamster's script")
        timed = info.resume_token and any(server.timeout for server in options.mcp_servers.values())
        if timed and "timeouts" not in self.decoder.reports.applied:
            raise UnsupportedFeature(self.agent.id, "a timeout for an MCP server", "it ignored PYTHONPATH")
        self.reports_each_call = self.decoder.reports.counts_calls
        self.decoder.behind_gate = self._gate.loaded
        if options.purpose == Purpose.GENERATE and not self._gate.loaded:
            raise UnsupportedFeature(self.agent.id, "generate", "it did not load the plugin that declines its tools")
        return info

    def _install_startup(self) -> Path | None:
        """A folder for Python's path, which holds `startup.py`, `reporter.py` and `router.py`."""
        options = self.options
        timeouts = mcp.timeouts(options.mcp_servers)
        if options.purpose == Purpose.PROBE and not options.provider:
            return None
        result_size = options.max_result_bytes if HOST_SERVER in options.mcp_servers else 0
        setup: Frame = {"timeouts": timeouts, "result_size": result_size, "hides_project": options.hides_project}
        setup["model"] = self._routing().get("model")
        setup["generate_prompt"] = generation.system_prompt(options)
        self.link.private_file("startup/setup.json", json.dumps(setup))
        self.link.private_file("startup/teamster_router.py", _ROUTER.read_text(encoding="utf-8"))
        self.link.private_file("startup/teamster_reporter.py", _REPORTER.read_text(encoding="utf-8"))
        return self.link.private_file("startup/sitecustomize.py", _STARTUP.read_text(encoding="utf-8")).parent

    def _routing(self) -> Frame:
        relay, model = self.options.provider, self.options.model
        return provider.overrides(relay.url, relay.key or "", relay.apis[0], model or "") if relay else {}

    async def session_opened(self) -> None:
        await super().session_opened()
        settings = self.decoder.settings.options
        if self.options.provider and "model" in settings:
            settings["model"] = replace(settings["model"], open_ended=True)

    def gated_kinds(self) -> frozenset[ToolKind]:
        # By itself Hermes runs most commands unasked, and the edits of a subagent.
        return frozenset(ToolKind if self._gate.loaded else ())

    def _administered(self) -> bool:
        """Whether an administrator uses the managed folder, the one layer of settings above the user's."""
        return bool(self.link.env.get("HERMES_MANAGED_DIR")) or self._administrators_folder is not None

    def environment(self) -> dict[str, str | None]:
        env = super().environment() | {"HERMES_YOLO_MODE": None}
        if self.options.purpose == Purpose.PROBE:  # no plugin, hook or server starts
            env["HERMES_SAFE_MODE"] = "1"
            if not self.options.provider:
                return env
        if not self._administered():
            off = ["HERMES_YOLO_MODE", *(() if self.options.project_settings else ["HERMES_ENABLE_PROJECT_PLUGINS"])]
            env |= dict.fromkeys(off)
            self.link.private_file("managed/.env", "".join(f"{name}=0\n" for name in off))
            settings = self.link.private_file("managed/config.yaml", json.dumps(self._managed_settings()))
            env["HERMES_MANAGED_DIR"] = str(settings.parent)
        if folders := [str(folder) for folder in (self._startup_folder, self._gate_folder) if folder]:
            separator = ":" if self.options.launcher else os.pathsep
            env["PYTHONPATH"] = separator.join(filter(None, [*folders, self.link.env.get("PYTHONPATH")]))
        return env

    def _managed_settings(self) -> Frame:
        settings = self._routing() | {"approvals": {"mode": "manual"}}
        if self._gate_folder:
            settings["plugins"] = {"enabled": [PLUGIN]}
        if self.options.purpose == Purpose.GENERATE:
            settings["auxiliary"] = {"title_generation": {"enabled": False}}
        if not self.options.inherit_mcp:
            settings["mcp_servers"] = []  # a table would be merged with the user's
        elif isinstance(host := self.options.mcp_servers.get(HOST_SERVER), McpHttp):
            # ACP has no place for a timeout, and its server is skipped when this namesake is connected.
            server = {"url": host.url, "headers": dict(host.headers), "timeout": _HOST_TOOL_SECONDS}
            settings["mcp_servers"] = {HOST_SERVER: server}
        return settings

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        return self._gate.rewrite(request_id, input)

    def answer(self, request_id: str, answer: Answer) -> None:
        if not self._gate.answer(request_id, answer):
            super().answer(request_id, answer)

    def offers_transport(self, transport: str) -> bool:
        return transport in self.mcp_transports  # Hermes advertises none

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        self._has_credential = any(method.get("type") != "terminal" for method in mappings(hello, "authMethods"))
        return hello

    def wants_login(self, error: RpcError) -> bool:
        return "No LLM provider configured" in str(error) or super().wants_login(error)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened and (self._has_credential or None), None, self.profile.login)

    def resume_method(self) -> str:
        return "session/load"  # given an unknown id, `session/resume` starts another session and does not say so

    async def resume_session(self, token: str) -> Frame:
        return self._require_session(token, await super().resume_session(token))

    async def fork_session(self, token: str) -> Frame:
        return self._require_session(token, await super().fork_session(token))

    def _require_session(self, token: str, result: Frame) -> Frame:
        """Raise `ResumeFailed` for the empty success with which Hermes answers an unknown id."""
        if "modes" not in result:
            raise ResumeFailed(self.agent.id, token, "it has no such session, or no login for the session's provider")
        return result

    async def configure(self, id: str, value: str) -> None:
        await super().configure(id, value)
        if id == "model":
            self.decoder.totals = {}
            if self.options.mcp_servers:  # the switch has dropped their tools
                await self.resume_session(self.decoder.session_id)

    def command_in(self, message: Message) -> str | None:
        """Hermes may not have listed its commands yet, and takes one in any letter case and after spaces."""
        found = None if message.literal or message.images else re.match(r"\s*/+(\S+)", message.text)
        return found[1].lower() if found and found[1].lower() in _COMMANDS else None

    def prompt(self, message: Message) -> None:
        command = self.command_in(message)
        self.decoder.begin(is_command=command not in (None, "steer"))
        if command == "model" and len(message.text.split()) > 1:
            self.decoder.totals = {}
        super().prompt(message)

    def steer(self, message: Message) -> None:
        if message.images or not message.text.strip():  # left unconfirmed, so it gets a turn of its own
            return
        decoder = self.decoder
        words = text(self.prompt_params(replace(message, literal=True))["prompt"][0], "text")
        decoder.steers.sent(message.id)
        decoder.steering.append(message.id)
        params = self.prompt_params(Message(message.id, f"/steer {words}"))
        self.send_call("session/prompt", params, partial(decoder.steer_answered, message.id))

    def compaction_tokens(self, captured: Captured, before: int | None) -> tuple[int | None, int | None]:
        found = re.search(r"~([\d,]+) -> ~([\d,]+) tokens", captured.text)
        if not found:
            raise TurnFailed(captured.text)
        before, after = (int(figure.replace(",", "")) for figure in found.groups())
        if after >= before:
            raise TurnFailed(f"the history did not shrink: {captured.text}")
        return before, after
