"""pi's command line, and the file that sets up the extension."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from teamster.model.errors import InvalidConfiguration, ResumeFailed
from teamster.model.mcp import McpServer, McpStdio
from teamster.model.options import Options, Purpose
from teamster.model.tools import ToolKind
from teamster.wire.adapter import Link
from teamster.wire.fields import text
from teamster.wire.framing import Frame, parse
from teamster_adapters import generation
from teamster_adapters.pi import provider, tools

EXTENSION = Path(__file__).with_name("extension.js")
_HEADER_BYTES = 64 << 10


def arguments(options: Options, link: Link) -> list[str]:
    extension = link.private_file(EXTENSION.name, EXTENSION.read_text("utf-8")) if options.launcher else EXTENSION
    args = ["--extension", str(extension), *provider.arguments(options)]
    if options.purpose != Purpose.SESSION:
        args += ["--no-session", "--no-extensions"]
    if options.purpose == Purpose.GENERATE:
        args += ["--no-tools", "--no-skills", "--no-prompt-templates"]
        args += ["--append-system-prompt", ""]  # in place of the user's APPEND_SYSTEM.md
    if not options.project_settings:
        args.append("--no-approve")
    if options.hides_project:
        args.append("--no-context-files")
    if (prompt := generation.system_prompt(options)) is not None:
        args += ["--system-prompt", str(link.private_file("system-prompt.md", prompt))]
    if options.builtin_tools is not None:
        if unwanted := [name for name, kind in tools.KINDS.items() if kind not in options.builtin_tools]:
            args += ["--exclude-tools", ",".join(unwanted)]
        if ToolKind.SEARCH in options.builtin_tools:  # these are off by default
            args += ["--tools", "+grep,+find,+ls"]
    return args


def extension_environment(options: Options, link: Link) -> dict[str, str]:
    setup = {
        "instructions": options.instructions,
        "ownMcpOnly": options.purpose == Purpose.SESSION and not options.inherit_mcp,
        "provider": provider.registration(options),
        "guarded": options.guarded,
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": dict(tool.schema)}
            for tool in options.tools
        ],
        "mcpServers": {name: _server(name, server) for name, server in options.mcp_servers.items()},
    }
    return {"TEAMSTER_PI_SETUP": str(link.private_file("pi.json", json.dumps(setup)))}


def _server(name: str, server: McpServer) -> Frame:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        message = f"mcp_servers: pi takes only letters, digits, '_' and '-' in a server's name, not {name!r}"
        raise InvalidConfiguration(message, option="mcp_servers")
    # Without "direct", the model would reach the tools only by writing scripts.
    common: Frame = {"exposure": "direct"} | ({"timeout": server.timeout} if server.timeout else {})
    if isinstance(server, McpStdio):
        return common | {"command": server.command, "args": list(server.args), "env": _escaped(server.env)}
    return common | {"url": server.url, "headers": _escaped(server.headers)}


def _escaped(values: Mapping[str, str]) -> dict[str, str]:
    """pi would expand a `$NAME`, and run a value that starts with `!`."""
    return {name: re.sub(r"\$|^!", r"$\g<0>", value) for name, value in values.items()}


async def folder_of_session(link: Link, agent: str, token: str) -> Path:
    """The folder of the conversation `token`. Raises `ResumeFailed` where pi would silently start a new one."""
    start = await link.read_file(token, _HEADER_BYTES) if os.path.isabs(token) else None
    if start is None:
        raise ResumeFailed(agent, token, "there is no such session file, or it cannot be read")
    header = parse(start.partition(b"\n")[0].removeprefix(b"\xef\xbb\xbf"))
    if text(header, "type") != "session":
        raise ResumeFailed(agent, token, "the file is not a pi session")
    return await link.real_folder(text(header, "cwd")) or Path(text(header, "cwd"))
