"""GitHub Copilot CLI, as seen on 1.0.102."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import anyio

from teamster.model.agents import AuthStatus, Capability, SessionInfo
from teamster.model.errors import ProtocolFailed, TurnFailed, UnsupportedFeature
from teamster.model.mcp import McpStdio
from teamster.model.options import Purpose
from teamster.model.requests import Allow, Answer
from teamster.model.tools import ToolStatus
from teamster.wire.adapter import Setup
from teamster.wire.fields import mapping
from teamster.wire.framing import Frame, parse
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.copilot_decode import CopilotDecoder
from teamster_adapters.acp.copilot_gate import GATED, HookCall
from teamster_adapters.acp.copilot_hook import PLUGIN, Hook
from teamster_adapters.acp.prompts import Captured

_PAIRING_SECONDS = 3.0
_NO_TOOL = "teamster-allows-no-tool"  # an empty list would allow them all


class CopilotAdapter(AcpAdapter):
    decoder: CopilotDecoder
    gated = GATED
    honours = frozenset({"generate", "inherit_mcp", "builtin_tools"})
    asking_modes: ClassVar = {"default": "https://agentclientprotocol.com/protocol/session-modes#agent"}
    earned = frozenset(
        {
            Capability.PERMISSIONS,
            Capability.RESUME,
            Capability.COMPACT,
            Capability.SUBAGENTS,
            Capability.IMAGES,
            Capability.SLASH_COMMANDS,
            Capability.CONTEXT_USAGE,
            Capability.MCP,
        }
    )

    def __init__(self, setup: Setup) -> None:
        self._hook = Hook(setup.link, setup.options.max_line_bytes)
        self._plugin: Path | None = None
        self._unwanted_servers: list[str] = []
        super().__init__(setup)

    def _new_decoder(self) -> CopilotDecoder:
        decoder = CopilotDecoder()
        decoder.settings.asking_modes = self.asking_modes
        decoder.builtin_tools = self.options.builtin_tools
        decoder.reply = self._hook.reply
        decoder.hook_parked = lambda id: self.link.spawn(partial(self._stop_pairing, decoder, id))
        return decoder

    async def _stop_pairing(self, decoder: CopilotDecoder, hook_id: str) -> None:
        await anyio.sleep(_PAIRING_SECONDS)
        if decoder is self.decoder:
            self.link.emit(*decoder.unpaired(hook_id))

    @property
    def _in_session(self) -> bool:
        return self.options.purpose == Purpose.SESSION

    async def open(self, resume: str | None) -> SessionInfo:
        if self._in_session and self._plugin is None:
            self._plugin = await self._hook.install()
        if not (self._in_session and self.options.inherit_mcp):
            self._unwanted_servers = await self._users_servers()
        info = await super().open(resume)
        if not (self._in_session and info.details.auth.logged_in) or await self._hook_is_loaded():
            return info
        # A trusted project or an administrator can turn hooks off. That leaves Copilot's own asking, and no promise.
        if self.options.builtin_tools is not None:
            raise UnsupportedFeature(self.agent.id, "builtin_tools", "its hooks are turned off here")
        return replace(info, details=replace(info.details, gated=frozenset()))

    async def _hook_is_loaded(self) -> bool:
        return bool(re.search(rf"^- preToolUse: .*`{PLUGIN}`", (await self.hidden_prompt("/env")).text, re.MULTILINE))

    async def _users_servers(self) -> list[str]:
        listed = await self.link.run(["--no-auto-update", "mcp", "list", "--json"], self.environment())
        if listed.status or (listing := parse(listed.stdout.encode())) is None:
            raise ProtocolFailed(self.agent.id, f"could not list its MCP servers: {listed.stderr.strip()}")
        return [name for name in mapping(listing, "mcpServers") if name not in self.options.mcp_servers]

    def arguments(self) -> list[str]:
        args = [*super().arguments(), *(f"--disable-mcp-server={name}" for name in self._unwanted_servers)]
        args.append(f"--plugin-dir={self._plugin}" if self._in_session else f"--available-tools={_NO_TOOL}")
        if not (self._in_session and self.options.inherit_mcp):
            args.append("--disable-builtin-mcps")
        if local := self._local_servers():  # it drops those that come by ACP
            listing = self.link.private_file("mcp.json", json.dumps({"mcpServers": local}))
            args.append(f"--additional-mcp-config=@{listing}")
        return args

    def _local_servers(self) -> Frame:
        return {
            name: {
                "type": "local",
                "command": _protected(server.command),
                "args": [_protected(arg) for arg in server.args],
                "env": {key: _protected(value) for key, value in server.env.items()},
                "tools": ["*"],
            }
            for name, server in self.options.mcp_servers.items()
            if isinstance(server, McpStdio)
        }

    def environment(self) -> dict[str, str | None]:
        return super().environment() | {"COPILOT_ALLOW_ALL": None, "TEAMSTER_DOLLAR": "$"}

    def client_capabilities(self) -> Frame:
        return {"_meta": {"github.com/copilot": {"events": list(self.decoder.events)}}}

    def session_params(self) -> Frame:
        remote = {name: each for name, each in self.options.mcp_servers.items() if not isinstance(each, McpStdio)}
        # No switch keeps a trusted project's hooks from starting, so a session that needs no tools is held elsewhere.
        cwd = self.options.cwd if self._in_session else self.link.private_file("empty/.keep", "").parent
        return {"cwd": str(cwd), "mcpServers": mcp.listed(remote)}

    async def session_opened(self) -> None:
        await super().session_opened()
        settings = self.decoder.settings.options
        if "/" in (self.decoder.settings.value("model") or ""):
            # With a file of providers it names the first model, whichever is in use, until a turn begins.
            settings["model"] = replace(settings["model"], value=None)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, None, self.profile.login)

    def answer(self, request_id: str, answer: Answer) -> None:
        decoder = self.decoder
        call = decoder.asked.get(request_id)
        if not isinstance(call, HookCall):
            super().answer(request_id, answer)
            return
        del decoder.asked[request_id]
        self._hook.reply(call.wire_id, call.response(answer))
        if isinstance(answer, Allow) and call.tool_id in decoder.tools:
            decoder.allowed.add(call.tool_id)
            decoder.tools[call.tool_id] = replace(decoder.tools[call.tool_id], status=ToolStatus.RUNNING)

    def compaction_tokens(self, captured: Captured, before: int | None) -> tuple[int | None, int | None]:
        if not self.decoder.compaction_reported:
            raise TurnFailed(captured.text or "nothing was compacted")
        return None, None


def _protected(value: str) -> str:
    """Copilot expands `$NAME`, so each `$` is spelt as a variable that holds one."""
    return value.replace("$", "${TEAMSTER_DOLLAR}")
