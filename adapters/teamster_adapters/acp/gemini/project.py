"""What a guarded Gemini CLI keeps of the project's `.gemini` folder, whose settings it does not load."""

import re
from pathlib import Path

from teamster.wire.adapter import Link
from teamster.wire.fields import mappings
from teamster.wire.framing import Frame
from teamster_adapters import project_files

_SHELL = ("run_shell_command", "ShellTool")


async def denials(link: Link, cwd: Path) -> list[Frame]:
    """The excluded tools and the policies that deny, as Gemini's policy rules."""
    rules: list[Frame] = []
    for folder in await project_files.project_folders(link, cwd):
        file = folder / ".gemini" / "settings.json"
        settings = await project_files.read_settings(link, file)
        rules += map(_denial, project_files.listed_rules(file, settings, "tools", "exclude"))
        for file in await project_files.files_under(link, folder / ".gemini" / "policies", ".toml"):
            listed = mappings(await project_files.read_settings(link, file), "rule")
            rules += [rule for rule in listed if rule.get("decision") == "deny"]
    return rules


def _denial(excluded: str) -> Frame:
    found = re.fullmatch(r"(\w+)(?:\((.*)\))?", excluded)
    if found and found[1] in _SHELL:
        return {"toolName": _SHELL[0], "decision": "deny"} | ({"commandPrefix": found[2]} if found[2] else {})
    return {"toolName": found[1] if found else excluded, "decision": "deny"}


async def memory_folder(link: Link, cwd: Path, home: Path) -> Path | None:
    """A folder with the instructions that only the project's `context.fileName` names, such as `AGENTS.md`."""
    names = await _file_names(link, cwd)
    if not names:
        return None
    users = await _file_names(link, home)
    folders, instructions = await project_files.project_folders(link, cwd), project_files.Instructions(link)
    await instructions.add((folder / name for folder in folders for name in ("GEMINI.md", *users)), folders[0])
    read_by_gemini = instructions.text
    await instructions.add((folder / name for folder in folders for name in names), folders[0])
    text = instructions.text.removeprefix(read_by_gemini)
    return link.private_file("memory/GEMINI.md", text).parent if text else None


async def _file_names(link: Link, folder: Path) -> list[str]:
    settings = await project_files.read_settings(link, folder / ".gemini" / "settings.json")
    return project_files.context_file_names(settings)
