"""Hermes, as seen on 0.19.0."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from teamster.model.agents import AuthStatus, Capability
from teamster.model.errors import ResumeFailed, TurnFailed
from teamster.model.options import Purpose
from teamster.wire.adapter import Message
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.expiry import deny_after
from teamster_adapters.acp.hermes_decode import HermesDecoder
from teamster_adapters.acp.prompts import Captured

ANSWER_SECONDS = 58.0
"""After 60 s Hermes refuses the call by itself, and a later `Allow` would do nothing."""

_ADMINISTRATORS_FOLDER = Path("/etc/hermes")
_COMMANDS = ("help", "model", "tools", "context", "reset", "compact", "steer", "queue", "version")


class HermesAdapter(AcpAdapter):
    decoder: HermesDecoder
    gated = frozenset()  # most commands never ask, and neither do the edits of a subagent
    asking_modes: ClassVar = {"default": "default"}
    mcp_transports = frozenset({"stdio", "http"})
    earned = frozenset(
        {
            Capability.PERMISSIONS,
            Capability.RESUME,
            Capability.FORK,
            Capability.STEER,
            Capability.COMPACT,
            Capability.IMAGES,
            Capability.SLASH_COMMANDS,
            Capability.CONTEXT_USAGE,
            Capability.MCP,
        }
    )
    _has_credential = False

    def _new_decoder(self) -> HermesDecoder:
        decoder = HermesDecoder()
        decoder.settings.asking_modes = self.asking_modes
        decoder.wedged = lambda last: self.link.restart(*last)
        decoder.request_opened = lambda id: deny_after(ANSWER_SECONDS, self, id)
        return decoder

    def environment(self) -> dict[str, str | None]:
        env = super().environment() | {"HERMES_YOLO_MODE": None}
        if self.options.purpose == Purpose.PROBE:  # no plugin, hook or server starts
            return env | {"HERMES_SAFE_MODE": "1"}
        # The managed folder is the one layer above the user's settings. An administrator's own is not displaced.
        if not self.link.env.get("HERMES_MANAGED_DIR") and not _ADMINISTRATORS_FOLDER.is_dir():
            self.link.private_file("managed/.env", "HERMES_YOLO_MODE=0\n")
            settings = self.link.private_file("managed/config.yaml", json.dumps({"approvals": {"mode": "manual"}}))
            env["HERMES_MANAGED_DIR"] = str(settings.parent)
        return env

    def offers_transport(self, transport: str) -> bool:
        return transport in self.mcp_transports  # it advertises none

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
        return self._found(token, await super().resume_session(token))

    async def fork_session(self, token: str) -> Frame:
        return self._found(token, await super().fork_session(token))

    def _found(self, token: str, result: Frame) -> Frame:
        """It answers an unknown id with an empty success."""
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
        """Its list may not have come yet, and it takes a command in any case and after spaces."""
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
