"""A project's instructions, deny rules and plugins.

A guarded session sets `OPENCODE_DISABLE_PROJECT_CONFIG`, which drops the instructions and deny rules too.
"""

import glob
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

import anyio

from teamster.model.errors import UnsupportedFeature
from teamster.model.options import Options, Purpose
from teamster.wire.adapter import Link
from teamster.wire.fields import get, mapping, text, texts
from teamster.wire.framing import Frame
from teamster_adapters import project_files
from teamster_adapters.saved_files import user_home

_BUILT_IN_AGENTS = ("build", "plan", "general", "explore")
_EDITING_TOOLS = ("write", "patch", "multiedit")
_VARIABLE = re.compile(r"\{env:([^}]+)\}")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---", re.DOTALL)
# Only these are parsed, since opencode takes a description that is not valid YAML.
_RULE_SECTIONS = re.compile(r"^(?:permission|tools):.*\n(?:(?:[ \t#].*)?\n)*", re.MULTILINE)

Rule = tuple[str, str, str]
"""A permission, a pattern and an action. The last rule that matches a call decides."""
_INSTALLED = '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}'
_IGNORED = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"
_NAMES_PLUGINS = re.compile(r'"plugins?"|\\u00[67]')  # an escape could spell the key too


@dataclass(frozen=True, slots=True)
class ProjectRules:
    instructions: list[str] = field(default_factory=list)
    """The paths of the instruction files."""
    rules: list[Rule] = field(default_factory=list)
    agents: dict[str, list[Rule]] = field(default_factory=dict)
    """The rules for one of opencode's own agents."""


async def load(options: Options, link: Link) -> ProjectRules:
    if not options.project_rules:
        return ProjectRules()
    folders = await project_files.project_folders(link, options.cwd)
    places = [*folders, *(folder / ".opencode" for folder in folders)]
    files = [place / name for place in places for name in ("opencode.json", "opencode.jsonc")]
    configs = [await _read_config(link, file) for file in files]
    agents = {name: await _agents_denials(link, folders, configs, name) for name in _BUILT_IN_AGENTS}
    default = next(filter(None, (text(config, "default_agent") for config in reversed(configs))), "build")
    if default != "build":  # the project's own agents are not loaded, so `build` stands in
        agents["build"] += await _agents_denials(link, folders, configs, default)
    claudes = not any(link.env.get(f"OPENCODE_DISABLE_CLAUDE_CODE{end}") in ("1", "true") for end in ("", "_PROMPT"))
    instructions = await _instruction_files(options, link, folders, configs, claudes)
    return ProjectRules(instructions, _denials(configs), agents)


async def _read_config(link: Link, file: Path) -> Frame:
    """opencode puts variables into the text before it parses it, so one may stand outside quotes."""
    source = await project_files.read_rules(link, file)
    return project_files.parse_settings(file, _VARIABLE.sub(lambda found: link.env.get(found[1], ""), source))


async def _agents_denials(link: Link, folders: list[Path], configs: list[Frame], name: str) -> list[Rule]:
    definitions = [mapping(config, "agent", name) for config in configs]
    for folder, kind in product(folders, ("agent", "agents")):
        file = folder / ".opencode" / kind / f"{name}.md"
        if found := _FRONT_MATTER.match(await project_files.read_rules(link, file)):
            definitions.append(_front_matter(file, found[1]))
    return _denials(definitions)


def _front_matter(file: Path, source: str) -> Frame:
    import yaml

    try:
        return mapping(yaml.safe_load("".join(_RULE_SECTIONS.findall(source))))
    except (yaml.YAMLError, RecursionError) as error:
        raise project_files.unreadable(file, error) from None


async def _instruction_files(
    options: Options, link: Link, folders: list[Path], configs: list[Frame], reads_claude_md: bool
) -> list[str]:
    files: list[Path] = []
    for name in ("AGENTS.md", *(["CLAUDE.md"] if reads_claude_md else []), "CONTEXT.md"):
        files = files or [
            each / name for each in folders[::-1] if await link.read_file(str(each / name), 0) is not None
        ]
    for pattern in (pattern for config in configs for pattern in texts(config, "instructions")):
        if options.launcher:
            reason = (
                "with a launcher, teamster cannot tell whether the `instructions` in opencode.json leave the project"
            )
            raise UnsupportedFeature("opencode", "project_settings", f"{reason}; give project_settings=True or False")
        for spelling, folder in product(project_files.without_braces(pattern), folders):
            found = glob.glob(spelling, root_dir=folder, recursive=True, include_hidden=True)
            # One outside the project could be any secret.
            files += [folder / name for name in sorted(found) if (folder / name).resolve().is_relative_to(folders[0])]
    return list(dict.fromkeys(map(str, files)))


def _denials(configs: list[Frame]) -> list[Rule]:
    """The deny rules, and as `ask` the exceptions that the project makes to them."""
    kept: list[Rule] = []
    for config in configs:
        off = (
            "edit" if name in _EDITING_TOOLS else name for name, on in mapping(config, "tools").items() if on is False
        )
        kept += [(name, "*", "deny") for name in off]
        for name, pattern, action in flattened(get(config, "permission")):
            if action == "deny":
                kept.append((name, pattern, "deny"))
            elif any(fnmatchcase(name, denied) for denied, _, earlier in kept if earlier == "deny"):
                kept.append((name, pattern, "ask"))
    return kept


def flattened(permission: object) -> list[Rule]:
    table = {"*": permission} if isinstance(permission, str) else mapping(permission)
    rules = {name: {"*": rule} if isinstance(rule, str) else mapping(rule) for name, rule in table.items()}
    return [(name, pattern, action) for name, patterns in rules.items() for pattern, action in patterns.items()]


def as_last_keys(rules: list[Rule]) -> Frame:
    """A permission table that replaces no key of the user's, and so follows them all.

    A key may appear once, so each run of rules for a permission gets more stars, which match the same names.
    """
    table: Frame = {}
    key, latest = "", None
    for name, pattern, action in rules:
        if name != latest or pattern in table[key]:
            key, latest = f"{name.removesuffix(' *')}***", name
            while key in table:
                key += "*"
        table.setdefault(key, {})[pattern] = action
    return table


def empty_folder(link: Link) -> Path:
    """A folder with no plugins, in which opencode's package seems to be installed already.

    At the first prompt opencode imports the plugins of its settings folder and of the session's folder, whatever
    `OPENCODE_PURE` and `OPENCODE_DISABLE_PROJECT_CONFIG` say. This folder serves as both.
    """
    link.private_file("empty/.gitignore", _IGNORED)
    link.private_file("empty/node_modules/.keep", "")
    return link.private_file("empty/package-lock.json", _INSTALLED).parent


async def add_ignore_files(options: Options, link: Link, env: Mapping[str, str | None]) -> None:
    """1.19.5 writes this file in each settings folder that lacks it, and exits if a sandbox has made that read-only."""
    home = user_home(env)
    folders = [Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode"), home / ".opencode"]
    folders += [Path(given)] if (given := env.get("OPENCODE_CONFIG_DIR")) else []
    for folder in (
        (options.cwd, *options.cwd.parents) if options.project_settings and options.purpose == Purpose.SESSION else ()
    ):
        folders.append(folder / ".opencode")
        if await project_files.is_repository_root(link, folder):
            break
    for folder in folders:
        with suppress(OSError):
            async with await anyio.open_file(folder / ".gitignore", "x", encoding="utf-8") as file:
                await file.write(_IGNORED)


async def find_plugin(link: Link, cwd: Path) -> Path | None:
    """A file of the project's that is, or may name, a plugin."""
    home = user_home(link.env)
    for folder in (cwd, *cwd.parents):
        places = [folder] if folder == home else [folder, folder / ".opencode"]
        for file in (place / name for place in places for name in ("opencode.json", "opencode.jsonc")):
            if _NAMES_PLUGINS.search(await project_files.read_rules(link, file)):
                return file
        for plugins in (place / name for place in places[1:] for name in ("plugin", "plugins")):
            for file in map(Path, await link.list_files(str(plugins))):
                if file.parent == plugins and file.suffix in (".js", ".ts"):
                    return file
        if await project_files.is_repository_root(link, folder):
            break
    return None
