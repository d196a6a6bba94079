"""Finds agents' executables, without running any."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from teamster.model.agents import Agent, Discovery, MissingAgent
from teamster.model.options import StrPath
from teamster.process.programs import find_program, folders_of, is_executable
from teamster.wire.adapter import Profile

SearchPath = StrPath | Sequence[StrPath]

if sys.platform == "win32":
    _USUAL = ("%APPDATA%/npm", "~/.local/bin", "~/scoop/shims", "~/.bun/bin", "%LOCALAPPDATA%/pnpm")
else:
    _USUAL = (
        "~/.local/bin",
        "~/.npm-global/bin",
        "~/.bun/bin",
        "~/.volta/bin",
        "~/.local/share/pnpm",
        "/opt/homebrew/bin",
        "/usr/local/bin",
        "/home/linuxbrew/.linuxbrew/bin",
    )


def discover(profiles: Iterable[Profile], search_path: str, only: SearchPath | None = None) -> Discovery:
    """Looks for each agent in `TEAMSTER_<ID>_BIN`, `search_path` and the usual folders, or else just in `only`."""
    agents: list[Agent] = []
    missing: list[MissingAgent] = []
    untested: set[str] = set()
    for profile in profiles:
        if not profile.tested:
            untested.add(profile.id)
        variable = f"TEAMSTER_{profile.id.upper().replace('-', '_')}_BIN"
        detail = ""
        if only is None and (named := os.environ.get(variable)):
            # A wrong override is reported: another copy of the agent is not what the user asked for.
            searched = [os.path.abspath(os.path.expanduser(named))]
            found = searched[0] if is_executable(searched[0]) else None
            detail = f"{variable} names {named}, which is not an executable file"
        else:
            searched = _usual_folders(profile, search_path) if only is None else _given_folders(only)
            found = find_program(profile.executables, searched)
        if found:
            agents.append(Agent(profile.id, Path(found)))
        else:
            missing.append(MissingAgent(profile.id, profile.install, tuple(searched), detail))
    return Discovery(tuple(agents), tuple(missing), frozenset(untested))


def remote_search_folders(profile: Profile, search_path: str, home: str) -> list[str]:
    """The folders to search behind a launcher. The PATH that ssh gives often lacks those that installers use."""
    usual = (
        home + folder[1:] if home and folder.startswith("~/") else folder for folder in (*profile.folders, *_USUAL)
    )
    return [folder for folder in dict.fromkeys([*search_path.split(":"), *usual]) if folder.startswith("/")]


def _given_folders(only: SearchPath) -> list[str]:
    entries = os.fspath(only).split(os.pathsep) if isinstance(only, str | os.PathLike) else only
    return [os.path.abspath(os.path.expanduser(entry)) for entry in entries if entry]


def _usual_folders(profile: Profile, search_path: str) -> list[str]:
    usual = (str(Path(os.path.expanduser(os.path.expandvars(folder)))) for folder in (*profile.folders, *_USUAL))
    # A relative entry would let whichever repository is the current folder supply the agent.
    return [folder for folder in dict.fromkeys([*folders_of(search_path), *usual]) if os.path.isabs(folder)]
