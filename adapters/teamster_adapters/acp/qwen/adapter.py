"""The commands of a Qwen Code session."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import anyio

from teamster.model.agents import AuthStatus, Capability
from teamster.model.errors import ProtocolFailed, TurnFailed
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpServer, McpStdio
from teamster.model.options import Purpose
from teamster.model.requests import Allow, Answer, Reply
from teamster.model.tools import ToolKind, ToolStatus
from teamster.wire.adapter import Message, Setup
from teamster.wire.fields import text
from teamster.wire.framing import Frame
from teamster.wire.signals import ToolSeen
from teamster_adapters import generation
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import BASIC_CAPABILITIES, AcpAdapter
from teamster_adapters.acp.prompts import Captured
from teamster_adapters.acp.qwen import project, provider
from teamster_adapters.acp.qwen.decode import QwenDecoder
from teamster_adapters.acp.qwen.gate import GATED, Approval, GuardCall
from teamster_adapters.acp.qwen.tools import NAMES
from teamster_adapters.gating.decision import GateRules
from teamster_adapters.node_preload import node_options
from teamster_adapters.saved_files import user_home

_GUARD = "required-v1"
# These tools work outside a prompt's own call, and there the guard fails every tool without asking.
_UNGUARDABLE = ("agent", "workflow", "create_sub_session", "team_create", "cron_create", "loop_wakeup")
_NO_SERVER = "teamster-allows-no-server"  # an empty list would allow them all
_LOGINS = [
    *([f"{name}_API_KEY", f"{name}_BASE_URL", f"{name}_MODEL"] for name in ("OPENAI", "ANTHROPIC", "GEMINI")),
    *([f"{name}_API_KEY"] for name in ("DASHSCOPE", "BAILIAN_CODING_PLAN")),
]
_BATCH_CHARS = 200_000  # Qwen cuts the results of one step to this size
_WRAPPING_CHARS = 1000
_DEFAULTS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_ADMINISTRATORS_FOLDERS = ("/etc/qwen-code", "/Library/Application Support/QwenCode", "C:/ProgramData/qwen-code")
_POLL_SECONDS = 0.05


class QwenAdapter(AcpAdapter):
    decoder: QwenDecoder
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "system_prompt", "builtin_tools", "fork_at", "mcp_timeout"}
    )
    asking_modes: ClassVar = {"default": "default", "plan": "plan"}
    reports_each_call = True
    provider_apis = tuple(provider.APIS)
    compact_command = "/compress"
    earned = BASIC_CAPABILITIES | {
        Capability.FORK,
        Capability.STEER,
        Capability.QUESTIONS,
        Capability.COMPACT,
        Capability.PLAN,
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._parent_token = secrets.token_hex(16)
        self._instructions = ""
        self._denials: list[str] = []
        self._defaults: Path | None = None

    async def before_launch(self) -> None:
        options, env = self.options, {**self.link.env, **super().environment()}
        if options.purpose == Purpose.SESSION and not options.project_settings:
            home = str(user_home(env))
            own_folder = options.cwd / re.sub(r"^~(?=[/\\]|$)", lambda _: home, env.get("QWEN_HOME") or "~/.qwen")
            self._instructions, self._denials = await project.load(self.link, options, own_folder)
        if options.max_result_chars + _WRAPPING_CHARS > _BATCH_CHARS and not await self._has_administrators_defaults():
            settings = {"$version": 4, "tools": {"toolOutputBatchBudget": options.max_result_chars + _WRAPPING_CHARS}}
            self._defaults = self.link.private_file("defaults.json", json.dumps(settings))

    async def _has_administrators_defaults(self) -> bool:
        if self.link.env.keys() & {_DEFAULTS_VARIABLE, "QWEN_CODE_SYSTEM_SETTINGS_PATH"}:
            return True
        return any([await self.link.real_folder(folder) for folder in _ADMINISTRATORS_FOLDERS])

    def new_decoder(self) -> QwenDecoder:
        decoder = QwenDecoder()
        decoder.cwd = self.options.cwd
        decoder.settings.asking_modes = self.asking_modes
        kinds = self.options.builtin_tools if self.options.purpose == Purpose.SESSION else ()
        decoder.rules = GateRules(self.options.guarded, kinds, mcp_search_tool="tool_search")
        decoder.settings.only_model = self.options.model if self.options.provider else None
        return decoder

    def gated_kinds(self) -> frozenset[ToolKind]:
        return frozenset(ToolKind) if self.options.guarded else GATED

    def arguments(self) -> list[str]:
        options, kinds = self.options, self.decoder.rules.builtin_tools
        off = [name for kind, names in NAMES.items() if kinds is not None and kind not in kinds for name in names]
        off += [*_UNGUARDABLE, *self._denials]
        args = [*super().arguments(), "--approval-mode=default", f"--exclude-tools={','.join(off)}"]
        if options.purpose != Purpose.SESSION:
            args.append("--chat-recording=false")
        if options.purpose != Purpose.SESSION or not options.project_settings:
            args.append("--safe-mode")
        elif not options.inherit_mcp:
            args += [f"--allowed-mcp-server-names={name}" for name in options.mcp_servers or [_NO_SERVER]]
        if timeouts := mcp.timeouts(options.mcp_servers):
            # These replace the entries given by ACP, which has no place for such settings.
            entries = {name: _entry(name, options.mcp_servers[name], timeout) for name, timeout in timeouts.items()}
            args.append(f"--mcp-config={self.link.private_file('mcp.json', json.dumps(entries))}")
        return args

    def environment(self) -> dict[str, str | None]:
        env = super().environment() | {
            "QWEN_CODE_NO_RELAUNCH": "true",  # Qwen would start a second process only to raise Node's heap limit
            "QWEN_CODE_PRIVATE_ACP_CAPABILITY": self._parent_token,
            "QWEN_CODE_PRIVATE_EXTERNAL_TOOL_GUARD": _GUARD,
            "QWEN_CODE_PRIVATE_EXTERNAL_TOOL_GUARD_PROVIDER": "attached-v1",
        }
        if self.options.mcp_servers:  # or the first turn may begin before their tools are known
            env["QWEN_CODE_LEGACY_MCP_BLOCKING"] = "1"
        if self._defaults:
            env[_DEFAULTS_VARIABLE] = str(self._defaults)
        hiding = None
        if not self.options.project_settings:  # safe mode still takes a project's providers and variables
            prompt = str(self.link.private_file("instructions.md", self._instructions)) if self._instructions else None
            hiding = {"folder": ".qwen", "logins": _LOGINS, "promptFile": prompt}
        parts: dict[str, object] = {"late_replies": {}}
        if (server := self.options.provider) and self.options.model:
            env[provider.KEY_VARIABLE] = server.key
            env["ENABLE_WEB_SEARCH"] = "false"  # a search is a call to a model of Alibaba's
            parts["provider"] = provider.script_setup(server.url, server.apis[0], self.options.model)
        if self.options.sandbox:
            parts["sandbox"] = {"variable": "QWEN_SANDBOX"}
        if self.options.purpose == Purpose.GENERATE:
            parts["generate"] = {}
        env["NODE_OPTIONS"] = node_options(self.link, Path(__file__).with_name("observer.js"), hiding, parts)
        if mcp.timeouts(self.options.mcp_servers):
            env["QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS"] = "0"
        if (system_prompt := generation.system_prompt(self.options)) is not None:
            env["QWEN_SYSTEM_MD"] = str(self.link.private_file("system.md", system_prompt))
        return env

    def initialize_params(self) -> Frame:
        return super().initialize_params() | {"_meta": {"qwen-code/private-parent-capability": self._parent_token}}

    def client_capabilities(self) -> Frame:
        return {}

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        if text(hello, "_meta", "qwen-code/external-tool-guard-ready") != _GUARD:
            reason = f"version {self.version(hello)} lacks the tool guard by which it is made to ask; 0.24.4 has it"
            raise ProtocolFailed(self.agent.id, reason)
        if self.options.provider:
            self.decoder.require_provider(self.agent.id)
        return hello

    async def session_opened(self) -> None:
        await super().session_opened()
        # In safe mode Qwen always connects to servers in the background, and does not say when it is done.
        while self.options.mcp_servers and not self.options.project_settings:
            status = await self.call("qwen/status/session/resources", sessionId=self.decoder.session_id)
            if text(status, "mcp", "discoveryState") != "in_progress":
                break
            await anyio.sleep(_POLL_SECONDS)

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.qwen import saved

        return await anyio.to_thread.run_sync(saved.conversations, self.agent.id, saved.folder(self), cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.qwen import saved

        return await anyio.to_thread.run_sync(saved.read, self.agent.id, saved.folder(self), token)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, None, self.profile.login)

    async def fork_session(self, token: str) -> Frame:
        await self.resume_session(token)  # Qwen copies only a session that it has open
        end = {"atRecordId": self.fork_point} if self.fork_point else {}
        copy = await self.call("qwen/control/session/branch", sessionId=token, **end)
        await self.call("qwen/control/session/close", sessionId=token)
        return await self.resume_session(text(copy, "newSessionId"))

    def prompt_params(self, message: Message) -> Frame:
        # Without this, the guard fails every call.
        invocation = {"version": 1, "sessionId": self.decoder.session_id, "promptId": message.id or "hidden"}
        return super().prompt_params(message) | {"_meta": {"qwen-code/invocation": invocation}}

    def steer(self, message: Message) -> None:
        if message.text.strip() and not message.images:  # any other message gets a turn of its own
            self.decoder.steering.append(message)

    def answer(self, request_id: str, answer: Answer) -> None:
        pending = self.decoder.asked.get(request_id)
        if isinstance(pending, Approval) and isinstance(answer, Allow | Reply):
            self.decoder.allowed[pending.tool.id] = pending.tool.input
        elif isinstance(pending, GuardCall) and pending.unreported and isinstance(answer, Allow):
            self.link.emit(ToolSeen(replace(pending.tool, status=ToolStatus.COMPLETED)))
        super().answer(request_id, answer)

    async def compact(self) -> None:
        self.decoder.compression = {}
        await super().compact()

    def compaction_tokens(self, captured: Captured, before: int | None) -> tuple[int | None, int | None]:
        if self.decoder.compression.get("phase") != "done":
            raise TurnFailed(captured.text or "nothing was compacted")
        return self.decoder.compression_tokens()


def _entry(name: str, server: McpServer, timeout: int) -> Frame:
    common: Frame = {"timeout": timeout, "alwaysLoadTools": name == HOST_SERVER}
    if isinstance(server, McpStdio):
        return common | {"command": server.command, "args": list(server.args), "env": dict(server.env)}
    return common | {"httpUrl" if server.transport == "http" else "url": server.url, "headers": dict(server.headers)}
