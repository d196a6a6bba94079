"""The instructions and deny rules that Qwen's `--safe-mode` drops along with hooks, servers and allow rules."""

from pathlib import Path

from teamster.model.options import Options
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters import project_files

_DENYING = (("permissions", "deny"), ("tools", "exclude"), ("tools", "disabled"), ("excludeTools",))


async def load(link: Link, options: Options, own_folder: Path) -> tuple[str, list[str]]:
    """The instructions, and the rules for `--exclude-tools`. The project's count only with `project_rules`."""
    folders = await project_files.project_folders(link, options.cwd) if options.project_rules else []
    files = [place / "settings.json" for place in (own_folder, *(folder / ".qwen" for folder in folders))]
    settings = {file: await project_files.read_settings(link, file) for file in files}
    return await _instructions(link, own_folder, folders, settings), _denials(settings)


def _denials(settings: dict[Path, Frame]) -> list[str]:
    rules = [
        rule
        for file, content in settings.items()
        for path in _DENYING
        for rule in project_files.listed_rules(file, content, *path)
    ]
    # The flag splits its value at commas. A star in the place of one denies a little more, and never less.
    spelt = (each for rule in rules for each in (rule, *project_files.without_braces(rule)))
    return list(dict.fromkeys(rule.replace(",", "*") for rule in spelt))


async def _instructions(link: Link, own_folder: Path, folders: list[Path], settings: dict[Path, Frame]) -> str:
    chosen = [names for names in map(project_files.context_file_names, settings.values()) if names]
    names = chosen[-1] if chosen else ["QWEN.md", "AGENTS.md"]
    instructions = project_files.Instructions(link)
    rules = await project_files.files_under(link, own_folder / "rules", ".md")
    await instructions.add([*(own_folder / name for name in (*names, "output-language.md")), *rules], own_folder)
    if folders:
        root = folders[0]
        rules = await project_files.files_under(link, root / ".qwen" / "rules", ".md")
        files = [folder / name for name in names for folder in (root.parent, *folders)]
        await instructions.add([*files, root / ".qwen" / "QWEN.local.md", *rules], root)
    return instructions.text
