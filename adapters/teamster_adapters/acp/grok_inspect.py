"""What Grok would start by itself. It has no switch for that, so a session that must do without is refused."""

from __future__ import annotations

from pathlib import Path

from teamster.model.errors import ProtocolFailed, UnsupportedFeature
from teamster.model.options import Options
from teamster.wire.adapter import EnvChanges, Link
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame, parse

BORROWED_SERVERS = tuple(f"GROK_{source}_MCPS_ENABLED" for source in ("CLAUDE", "CURSOR", "CODEX", "MANAGED"))
"""The switches for the servers that it takes from other agents' settings, and from the user's account."""

_PROGRAMS = ("hooks", "mcpServers", "lspServers", "agents")  # an agent's definition may bring hooks and servers


async def check_nothing_unwanted_starts(link: Link, options: Options, env: EnvChanges) -> None:
    finished = await link.run(["--no-auto-update", "inspect", "--json"], env)
    found = parse(finished.stdout.encode())
    if finished.status or found is None:
        raise ProtocolFailed("grok", f"did not list its settings: {finished.stderr.strip()}")
    if not options.project_settings and (path := await project_program(link, found, options.cwd)):
        raise UnsupportedFeature("grok", "project_settings", f"it trusts this folder, and would run what is in {path}")
    for server in () if options.inherit_mcp else mappings(found, "mcpServers"):
        if not server.get("disabled") and text(server, "name") not in options.mcp_servers:
            reason = f"it would start its own server {text(server, 'name')!r} regardless"
            raise UnsupportedFeature("grok", "inherit_mcp", reason)


async def project_program(link: Link, found: Frame, cwd: Path) -> Path | None:
    if found.get("projectTrusted") is False:
        return None
    root = Path(text(found, "projectRoot") or cwd)
    sources = [Path(text(each, "source", "path")) for section in _PROGRAMS for each in mappings(found, section)]
    scripts = (folder / ".envrc" for folder in (cwd, *cwd.parents))
    sources += [file for file in scripts if await link.read_file(str(file), 0) is not None]
    home = link.env.get("HOME")
    users = home if home and Path(home).is_relative_to(root) else None  # a project that holds the user's own settings
    ours = (path for path in sources if path.is_relative_to(root))
    return next((path for path in ours if not (users and path.is_relative_to(users))), None)
