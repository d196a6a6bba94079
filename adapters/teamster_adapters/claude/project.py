"""What a guarded session keeps of a project: `--setting-sources=user` drops instructions and deny rules too."""

import re
from pathlib import Path

from teamster.model.dataclass import dataclass
from teamster.model.options import Options
from teamster.wire.adapter import Link
from teamster_adapters import project_files
from teamster_adapters.saved_files import user_home

_SUBFOLDERS = (
    "A subfolder may have a CLAUDE.md of its own. Read that file before you work there. "
    "A rule above that lists `paths` applies only to those files."
)


@dataclass(frozen=True, slots=True)
class ProjectRules:
    memory_folder: Path | None = None
    """A private folder whose `CLAUDE.md` holds all of the project's instructions."""
    denials: tuple[str, ...] = ()


async def load(options: Options, link: Link) -> ProjectRules:
    if not options.project_rules:
        return ProjectRules()
    folders = await project_files.project_folders(link, options.cwd)
    denials = []
    for folder in folders:
        for file in (folder / ".claude" / "settings.json", folder / ".claude" / "settings.local.json"):
            settings = await project_files.read_settings(link, file)
            rules = project_files.listed_rules(file, settings, "permissions", "deny")
            denials += [_anchored(rule, folder) for rule in rules]
    text = await _instructions(options, link, folders[0])
    memory = link.private_file("memory/CLAUDE.md", f"{text}\n\n{_SUBFOLDERS}").parent if text else None
    return ProjectRules(memory, tuple(denials))


def _anchored(rule: str, folder: Path) -> str:
    """A path with one leading slash starts at the project whose settings hold it, and one with two at the root."""
    place = re.sub(r"[][*?]", r"\\\g<0>", folder.as_posix().rstrip("/"))
    place = re.sub(r"^(\w):", lambda drive: f"/{drive[1].lower()}", place)  # its rules name `C:\a` as `/c/a`
    return re.sub(r"^(Read|Edit|Write)\(/(?!/)", lambda found: f"{found[1]}(/{place}/", rule)


async def _instructions(options: Options, link: Link, root: Path) -> str:
    users = options.config_home or Path(link.env.get("CLAUDE_CONFIG_DIR") or user_home(link.env) / ".claude")
    folders, instructions = [*reversed(options.cwd.parents), options.cwd], project_files.Instructions(link)
    rules = []
    for folder in folders:
        files = [folder / "CLAUDE.md", folder / "CLAUDE.local.md"]
        if (own := folder / ".claude") != users and await link.real_folder(str(own)):  # the user's load anyway
            files.insert(1, own / "CLAUDE.md")
            rules += await project_files.files_under(link, own / "rules", ".md")
        await instructions.add(files, root)
    if not instructions.text:
        await instructions.add((folder / "AGENTS.md" for folder in folders), root)
    await instructions.add(rules, root)
    return instructions.text
