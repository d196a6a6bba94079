"""The commands of a Cline session."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from teamster.model.agents import Capability
from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpServer, McpStdio
from teamster.model.tools import ToolKind
from teamster.wire.adapter import Adapter
from teamster.wire.fields import mapping
from teamster.wire.framing import Frame, parse
from teamster_adapters.acp import mcp
from teamster_adapters.acp.cline import provider
from teamster_adapters.acp.cline.decode import ClineDecoder
from teamster_adapters.acp.preload import PreloadAdapter
from teamster_adapters.saved_files import user_home

_MAX_BYTES = 4 << 20


class ClineAdapter(PreloadAdapter):
    decoder_class = ClineDecoder
    never_gated = frozenset({ToolKind.FETCH})  # the provider itself may run a web search
    asking_modes: ClassVar = {"default": "act"}  # in 3.0.76 a change of mode does nothing after the first prompt
    provider_apis = tuple(provider.APIS)
    # 3.0.76 has no `session/list`, and its `session/load` rewrites the session's record.
    conversations, read_conversation = Adapter.conversations, Adapter.read_conversation

    _server_list: Path | None = None

    async def before_launch(self) -> None:
        """Cline ignores ACP's MCP servers, so it gets a copy of the user's list with the session's added."""
        inherits, timeouts = self.script_setup()["inheritMcp"], mcp.timeouts(self.options.mcp_servers)
        servers = {name: _entry(server, timeouts.get(name)) for name, server in self.options.mcp_servers.items()}
        if inherits and not servers and not self.options.sandbox:
            return
        if inherits:  # Cline too goes on without a file that is missing or broken
            file = _server_list_path({**self.link.env, **super().environment()})
            servers = mapping(parse(await self.link.read_file(str(file), _MAX_BYTES) or b""), "mcpServers") | servers
        self._server_list = self.link.private_file("mcp.json", json.dumps({"mcpServers": servers}))

    def environment(self) -> dict[str, str | None]:
        users = self.link.env.get("BUN_OPTIONS", "")
        setup = json.dumps(self.script_setup() | {"bunOptions": users, "sandboxed": self.options.sandbox is not None})
        source = Path(__file__).with_name("preload.js").read_text(encoding="utf-8")
        script = self.link.private_file("preload.mjs", f"const setup = {setup};\n{source}")
        env, word = super().environment(), script.as_posix().replace(" ", "\\ ")
        if self._server_list:
            env["CLINE_MCP_SETTINGS_PATH"] = str(self._server_list)
        if HOST_SERVER in self.options.mcp_servers:  # Cline would cut a host tool's result to 8000 characters
            env["CLINE_MESSAGE_BUILDER_MAX_TOOL_RESULT_CHARS"] = str(self.options.max_result_bytes)
        if self.options.provider and self.options.model:
            env |= provider.environment(self.options.provider, [self.options.model], self.link.private_file)
        return env | {
            "BUN_OPTIONS": f"{users} --preload={word}".lstrip(),
            "CLINE_SESSION_BACKEND_MODE": "local",  # or else the session runs in a shared daemon, which outlives it
        }

    def needs_script(self) -> dict[str, bool]:
        options = self.options
        return super().needs_script() | {
            "budget": options.budget is not None,
            "MCP": bool(options.mcp_servers),
            "provider": options.provider is not None,
        }

    def capabilities(self) -> set[Capability]:
        by_script = {Capability.MCP, Capability.IMAGES} if self.decoder.preloaded else set()
        return {Capability.PERMISSIONS, Capability.RESUME} | by_script

    def offers_transport(self, transport: str) -> bool:
        return True

    def session_params(self) -> Frame:
        return super().session_params() | {"mcpServers": []}  # they are in its list


def _server_list_path(env: Mapping[str, str | None]) -> Path:
    folder = env.get("CLINE_DIR") or user_home(env) / ".cline"
    data = env.get("CLINE_DATA_DIR") or Path(folder, "data")
    return Path(env.get("CLINE_MCP_SETTINGS_PATH") or Path(data, "settings", "cline_mcp_settings.json"))


def _entry(server: McpServer, milliseconds: int | None) -> Frame:
    transport: Frame
    if isinstance(server, McpStdio):
        transport = {"type": "stdio", "command": server.command, "args": list(server.args), "env": dict(server.env)}
    else:
        kind = "sse" if server.transport == "sse" else "streamableHttp"
        transport = {"type": kind, "url": server.url, "headers": dict(server.headers)}
    return {"transport": transport} | ({"timeout": milliseconds / 1000} if milliseconds else {})
