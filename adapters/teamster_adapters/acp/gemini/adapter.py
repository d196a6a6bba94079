"""The commands of a Gemini CLI session."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import anyio

from teamster.model.agents import AuthKind, AuthStatus, Capability
from teamster.model.errors import AuthRequired, ProcessExited, UnsupportedFeature
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER, STRUCTURED_HEADER
from teamster.model.options import Purpose
from teamster.model.tools import ToolKind
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster_adapters import generation
from teamster_adapters.acp.adapter import BASIC_CAPABILITIES, AcpAdapter
from teamster_adapters.acp.gemini import gate, project, provider
from teamster_adapters.acp.gemini.decode import GeminiDecoder
from teamster_adapters.node_preload import node_options
from teamster_adapters.saved_files import user_home

_AUTH_KINDS = {
    "oauth-personal": AuthKind.SUBSCRIPTION,
    "gemini-api-key": AuthKind.KEY,
    "vertex-ai": AuthKind.CLOUD,
    "cloud-shell": AuthKind.CLOUD,
    "compute-default-credentials": AuthKind.CLOUD,
}
_LOGIN_FAILED = 41
_NO_SERVER = "teamster-allows-no-server"  # an empty list would allow them all
# The variables that Gemini takes from the `.env` of a folder that it does not trust.
_LOGINS = [["GEMINI_API_KEY"], ["GOOGLE_API_KEY"], ["GOOGLE_CLOUD_PROJECT"], ["GOOGLE_CLOUD_LOCATION"]]


class GeminiAdapter(AcpAdapter):
    decoder: GeminiDecoder
    provider_apis = provider.APIS
    gated = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.MCP})
    honours = frozenset({"generate", "project_settings", "inherit_mcp", "system_prompt", "builtin_tools"})
    asking_modes: ClassVar = {"default": "default", "plan": "plan"}
    earned = BASIC_CAPABILITIES | {Capability.PLAN}
    _auth_kind: AuthKind | None = None
    _users_rules: tuple[Frame, ...] = ()
    _project_denials: tuple[Frame, ...] = ()
    _memory_folder: Path | None = None

    async def before_launch(self) -> None:
        options = self.options
        if options.guarded:
            self._users_rules = await gate.read_rules(self.link, Path(self._home, ".gemini", "policies"))
        if options.project_rules:
            self._project_denials = tuple(await project.denials(self.link, options.cwd))
            self._memory_folder = await project.memory_folder(self.link, options.cwd, Path(self._home))

    def arguments(self) -> list[str]:
        options = self.options
        # The mode is named because the user's default would apply otherwise.
        args = [*super().arguments(), "--approval-mode=default"]
        if options.purpose != Purpose.SESSION:
            args.append("--extensions=none")
        if options.provider:
            args.append(f"--model={options.model}")
        if self._memory_folder:
            args.append(f"--include-directories={self._memory_folder}")
        if not options.inherit_mcp or self._must_trust_folder:
            args += [f"--allowed-mcp-server-names={name}" for name in options.mcp_servers or [_NO_SERVER]]
        return args + [f"--policy={place}" for place in self._policies()]

    def _policies(self) -> list[Path | str]:
        """The values for `--policy`. The flag replaces the user's folder of rules, so that folder may be named too."""
        rules = list(filter(None, [gate.rules(self.options)]))
        users = ["~/.gemini/policies"] if rules and self.options.purpose == Purpose.SESSION else []
        if self.options.guarded:
            rules += gate.guarded_rules(self._users_rules, self._project_denials)
            users = []
        return [*(self.link.private_file(f"policy{n}.toml", each) for n, each in enumerate(rules)), *users]

    @property
    def _home(self) -> str:
        env = self.link.env
        return str(self.options.config_home or env.get("GEMINI_CLI_HOME") or user_home(env))

    @property
    def _must_trust_folder(self) -> bool:
        """Gemini starts MCP servers, and reads `GEMINI.md`, only in a folder that it trusts."""
        return self.options.project_rules or (bool(self.options.mcp_servers) and not self.options.project_settings)

    def new_decoder(self) -> GeminiDecoder:
        decoder = GeminiDecoder()
        decoder.cwd = self.options.cwd
        decoder.guarded_in = self.options.cwd if self.options.guarded else None
        decoder.settings.asking_modes = {"default": "default"} if self.options.guarded else self.asking_modes
        decoder.settings.only_model = self.options.model if self.options.provider else None
        return decoder

    def capabilities(self) -> set[Capability]:
        return super().capabilities() - ({Capability.PLAN} if self.options.guarded else set())

    def gated_kinds(self) -> frozenset[ToolKind]:
        if not self.options.guarded:
            return self.gated
        # A server of the user's or the project's with `trust` set gets past every rule.
        inherits = self.options.project_settings and self.options.inherit_mcp
        return frozenset(ToolKind) - ({ToolKind.MCP, ToolKind.OTHER} if inherits else set())

    def environment(self) -> dict[str, str | None]:
        # Gemini would start a second copy of itself only to raise Node's heap limit.
        env = super().environment() | {"GEMINI_CLI_NO_RELAUNCH": "true"}
        env["NO_BROWSER"] = "true"  # or it opens one as soon as it finds that a Google login has lapsed
        hiding = None
        if not self.options.project_settings:
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"  # unless the preload, once it works, says otherwise
            hiding = {
                "folder": ".gemini",
                "logins": _LOGINS,
                "trusted": self._must_trust_folder,
                "hideMemory": self.options.hides_project and self._must_trust_folder,
            }
        parts = {}
        if server := self.options.provider:
            env |= provider.environment(server.url, server.key)
            parts["provider"] = {"authType": provider.AUTH_TYPE, "model": self.options.model}
        if self.options.sandbox:
            parts["sandbox"] = {"variable": "GEMINI_SANDBOX"}
        if self.options.purpose == Purpose.GENERATE:
            parts["generate"] = {}
        env["NODE_OPTIONS"] = node_options(self.link, Path(__file__).with_name("observer.js"), hiding, parts)
        if (system_prompt := generation.system_prompt(self.options)) is not None:
            env["GEMINI_SYSTEM_MD"] = str(self.link.private_file("system.md", system_prompt))
        return env

    async def initialize(self) -> Frame:
        try:
            hello = await super().initialize()
        except ProcessExited as error:
            if error.status == _LOGIN_FAILED:  # as before it starts its own sandbox
                raise AuthRequired(self.agent.id, self.profile.login) from error
            raise
        if self.options.provider:
            self.decoder.require_provider(self.agent.id)
        return hello

    def session_params(self) -> Frame:
        params = super().session_params()
        for server in params["mcpServers"]:
            for pair in server.get("env") or server.get("headers") or ():
                pair["value"] = pair["value"].replace("$", r"\$")  # or Gemini expands what looks like a variable
            if server["name"] == HOST_SERVER and "headers" in server:
                # Or Gemini parses the text as `structuredContent`, and fails the call if that is JSON but no object.
                server["headers"].append({"name": STRUCTURED_HEADER, "value": "1"})
        return params

    async def session_opened(self) -> None:
        self.reports_each_call = isinstance(self.decoder, GeminiDecoder) and self.decoder.observing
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
        """Raise in an untrusted folder, where Gemini drops the servers silently. A refused `autoEdit` is the sign."""
        session = self.decoder.session_id
        try:
            await self.call("session/set_mode", sessionId=session, modeId="autoEdit")
        except RpcError as error:
            reason = "it starts no server in a folder that it does not trust; trust the folder in gemini first"
            raise UnsupportedFeature(self.agent.id, "mcp_servers", reason) from error
        await self.configure("mode", "default")

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.gemini import saved

        return await anyio.to_thread.run_sync(saved.conversations, self.agent.id, saved.folder(self), cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.gemini import saved

        return await anyio.to_thread.run_sync(saved.read, self.agent.id, saved.folder(self), token)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, self._auth_kind, self.profile.login)
