"""Keeps a project's programs and unwanted servers off. Grok has no switch for this, so `grok inspect` is asked."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from teamster.model.errors import ProtocolFailed, UnsupportedFeature
from teamster.model.options import Options
from teamster.wire.adapter import EnvChanges, Link
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame, parse
from teamster_adapters import project_files
from teamster_adapters.acp.grok.project import denials
from teamster_adapters.saved_files import user_home

BORROWED_SERVERS = tuple(f"GROK_{source}_MCPS_ENABLED" for source in ("CLAUDE", "CURSOR", "CODEX", "MANAGED"))
"""The switches for the servers that Grok takes from other agents' settings, and from the user's account."""

_PROGRAMS = ("hooks", "lspServers", "agents")  # an agent's definition may bring hooks and servers
_ASKS_FOR_TRUST = {"GROK_FOLDER_TRUST": "1"}


@dataclass(slots=True)
class Isolation:
    """What a launch needs, so that the project's programs and unwanted servers stay off."""

    env: dict[str, str] = field(default_factory=dict)
    unwanted_servers: list[str] = field(default_factory=list)
    instructions: str = ""
    """The project's instructions, if Grok no longer reads them itself."""
    denials: list[str] = field(default_factory=list)
    """The project's deny rules that Grok no longer reads by itself, as teamster's rules."""
    hides_instructions: bool = False
    """Grok would read the project's instructions, and must be told not to."""


async def isolate(link: Link, options: Options, env: EnvChanges) -> Isolation:
    found, isolation = await _inspect(link, env), Isolation()
    is_in_project = partial(_is_in_project, link, found, options.cwd)
    # Grok enforces a project's deny rules better than teamster can, so the project stays trusted where that is safe.
    distrust = options.hides_project or (options.project_rules and await project_program(link, found, options.cwd))
    if distrust and found.get("projectTrusted") is not False:
        usual, found = found, await _inspect(link, {**env, **_ASKS_FOR_TRUST})
        isolation.env = _ASKS_FOR_TRUST
        if found.get("projectTrusted") is not False:  # the user has trusted this very folder
            if path := await project_program(link, found, options.cwd):
                reason = f"it trusts this folder, and would run what is in {path}"
                raise UnsupportedFeature("grok", "project_settings", reason)
            isolation.hides_instructions = options.hides_project and bool(_instruction_files(found))
        elif options.project_rules:
            instructions = project_files.Instructions(link)
            await instructions.add(_instruction_files(usual))
            isolation.instructions, isolation.denials = instructions.text, await denials(link, options.cwd)
    for server in mappings(found, "mcpServers"):
        projects = not options.project_settings and is_in_project(Path(text(server, "source", "path")))
        name = text(server, "name")
        if (projects or not options.inherit_mcp) and not server.get("disabled") and name not in options.mcp_servers:
            isolation.unwanted_servers.append(name)
    return isolation


async def _inspect(link: Link, env: EnvChanges) -> Frame:
    finished = await link.run(["--no-auto-update", "inspect", "--json"], env)
    found = parse(finished.stdout.encode())
    if finished.status or found is None:
        raise ProtocolFailed("grok", f"did not list its settings: {finished.stderr.strip()}")
    return found


def _is_in_project(link: Link, found: Frame, cwd: Path, path: Path) -> bool:
    """Whether `path` is the project's. A project may contain the home folder, whose files are the user's."""
    root, home = Path(text(found, "projectRoot") or cwd), user_home(link.env)
    return path.is_relative_to(root) and not (home.is_relative_to(root) and path.is_relative_to(home))


def _instruction_files(found: Frame) -> list[Path]:
    listed = mappings(found, "projectInstructions")
    return [Path(text(each, "path")) for each in listed if text(each, "scope") == "project"]


async def project_program(link: Link, found: Frame, cwd: Path) -> Path | None:
    """A file of a trusted project by which Grok would run a program, other than an MCP server."""
    if found.get("projectTrusted") is False:
        return None
    sources = [Path(text(each, "source", "path")) for section in _PROGRAMS for each in mappings(found, section)]
    scripts = (folder / ".envrc" for folder in (cwd, *cwd.parents))
    sources += [file for file in scripts if await link.read_file(str(file), 0) is not None]
    return next((path for path in sources if _is_in_project(link, found, cwd, path)), None)
