"""Gemini CLI, as seen on 0.72.0."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import ClassVar

from teamster.model.agents import AuthKind, AuthStatus, Capability
from teamster.model.errors import UnsupportedFeature
from teamster.model.options import Purpose
from teamster.model.tools import ToolKind
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster_adapters.acp import gemini_policy
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.gemini_decode import GeminiDecoder

_AUTH_KINDS = {
    "oauth-personal": AuthKind.SUBSCRIPTION,
    "gemini-api-key": AuthKind.KEY,
    "vertex-ai": AuthKind.CLOUD,
    "cloud-shell": AuthKind.CLOUD,
    "compute-default-credentials": AuthKind.CLOUD,
}
_NO_SERVER = "teamster-allows-no-server"  # an empty list would allow them all


class GeminiAdapter(AcpAdapter):
    decoder_class = GeminiDecoder
    gated = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.MCP})
    honours = frozenset({"generate", "project_settings", "inherit_mcp", "system_prompt", "builtin_tools"})
    asking_modes: ClassVar = {"default": "default", "plan": "plan"}
    earned = frozenset(
        {
            Capability.PERMISSIONS,
            Capability.RESUME,
            Capability.IMAGES,
            Capability.SLASH_COMMANDS,
            Capability.PLAN,
            Capability.CONTEXT_USAGE,
            Capability.MCP,
        }
    )
    _auth_kind: AuthKind | None = None

    def arguments(self) -> list[str]:
        options = self.options
        if options.mcp_servers and not options.project_settings:
            raise UnsupportedFeature(self.agent.id, "mcp_servers", "with project_settings=False it starts no server")
        # The mode is named because the user's default would apply otherwise.
        args = [*super().arguments(), "--approval-mode=default"]
        if options.purpose != Purpose.SESSION:
            args.append("--extensions=none")
        if not options.inherit_mcp:
            args += [f"--allowed-mcp-server-names={name}" for name in options.mcp_servers or [_NO_SERVER]]
        if rules := gemini_policy.rules(options):
            args.append(f"--policy={self.link.private_file('policy.toml', rules)}")
            if options.purpose == Purpose.SESSION:  # the flag replaces the user's folder of rules
                args.append("--policy=~/.gemini/policies")
        return args

    def environment(self) -> dict[str, str | None]:
        # It would start a second copy of itself only to raise Node's heap limit.
        env = super().environment() | {"GEMINI_CLI_NO_RELAUNCH": "true"}
        if not self.options.project_settings:  # in a folder that it does not trust, no hook or server starts
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        if self.options.system_prompt is not None:
            env["GEMINI_SYSTEM_MD"] = str(self.link.private_file("system.md", self.options.system_prompt))
        return env

    def session_params(self) -> Frame:
        params = super().session_params()
        for server in params["mcpServers"]:
            for pair in server.get("env") or server.get("headers") or ():
                pair["value"] = pair["value"].replace("$", r"\$")  # or it expands what looks like a variable
        return params

    async def session_opened(self) -> None:
        settings = self.decoder.settings.options
        if (model := settings.get("model")) and model.value and model.value not in model.choices:
            # The model of the user's settings may be unlisted, and there must be a way back to it.
            settings["model"] = replace(model, choices={**model.choices, model.value: model.value})
        if self.options.mcp_servers:
            await self._require_trust()
        await super().session_opened()
        if self.options.purpose == Purpose.PROBE:  # a prompt waits for the MCP servers, and a probe has none
            found = re.search(r"Auth Type: (\S+)", (await self.hidden_prompt("/about")).text)
            self._auth_kind = _AUTH_KINDS.get(found[1]) if found else None

    async def _require_trust(self) -> None:
        """In an untrusted folder it drops the servers in silence. The only sign is that it refuses this mode."""
        session = self.decoder.session_id
        try:
            await self.call("session/set_mode", sessionId=session, modeId="autoEdit")
        except RpcError as error:
            reason = "it starts no server in a folder that it does not trust; trust the folder in gemini first"
            raise UnsupportedFeature(self.agent.id, "mcp_servers", reason) from error
        await self.configure("mode", "default")

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, self._auth_kind, self.profile.login)
