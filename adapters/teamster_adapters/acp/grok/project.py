"""A project's deny rules, which Grok reads only where it also runs the project's hooks.

They become teamster's rules, since `grok agent` ignores `--deny` (1.0.41). Few have an exact equivalent.
"""

import re
from pathlib import Path

from teamster.model.tools import ToolKind
from teamster.wire.adapter import Link
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster_adapters import project_files

_KINDS = {
    "bash": "execute",
    "read": "read",
    **dict.fromkeys(("edit", "write"), "edit"),
    **dict.fromkeys(("grep", "glob"), "search"),
    **dict.fromkeys(("mcp", "mcptool"), "mcp"),
    "webfetch": "fetch",
}


async def denials(link: Link, cwd: Path) -> list[str]:
    """The deny rules in Grok's own settings and in Claude Code's, which Grok reads too."""
    rules = []
    for folder in await project_files.project_folders(link, cwd):
        for name in (".claude/settings.json", ".claude/settings.local.json", ".grok/config.toml"):
            for rule in _listed(file := folder / name, await project_files.read_settings(link, file)):
                try:
                    rules += translated(rule)
                except ValueError as error:
                    raise project_files.unreadable(file, error) from None
    return list(dict.fromkeys(rules))


def _listed(file: Path, settings: Frame) -> list[str]:
    rules = project_files.listed_rules(
        file, settings, "permission" if file.suffix == ".toml" else "permissions", "deny"
    )
    tables = (rule for rule in mappings(settings, "permission", "rules") if text(rule, "action") == "deny")
    return rules + [f"{text(rule, 'tool') or 'any'}({text(rule, 'pattern')})" for rule in tables]


def translated(rule: str) -> list[str]:
    tool, _, pattern = re.sub(r"^mcp__(.*)", r"mcp(\1)", rule).partition("(")
    tool, pattern = tool.strip().lower(), " ".join(pattern.removesuffix(")").split())
    if tool == "websearch":
        return ["web_search"]
    whole = not pattern.strip("*")
    if tool in ("*", "any"):
        return [*ToolKind] if whole else [*_commands(pattern), *_paths("read", pattern), *_paths("edit", pattern)]
    if (kind := _KINDS.get(tool)) is None:  # Grok skips such a rule too
        return []
    if whole:
        return ["web_fetch" if kind == "fetch" else kind]
    if kind == "execute":
        return _commands(pattern)
    if kind == "mcp":
        server, _, name = re.sub(r"\[.*\]|[^\w.*-]", "*", pattern).partition("__")
        return [f"mcp({server or '*'}/{name or '*'})"]
    if kind == "fetch":
        host = re.sub(r"^(domain:|[^/]*//)?(www)?\.*|[/:].*", "", pattern)
        known = re.fullmatch(r"[\w*-]+(\.[\w*-]+)*", host)
        return [f"fetch({host})", f"fetch(*.{host})"] if known else ["web_fetch"]
    return _paths(kind, pattern)


def _commands(pattern: str) -> list[str]:
    """Grok's pattern is also a prefix, and its star spans words. teamster's matches the words of one command."""
    start = re.split(r"""[|&;<>()`$'"\\?[]""", pattern.removesuffix(":*"))[0]
    if not start.strip("* "):
        raise ValueError(f"teamster cannot enforce the pattern {pattern!r}")
    spellings = (f"{start}* *", f"{start.replace('*', '* * *')}* *")
    return list(dict.fromkeys(f"execute({_merge_stars(each)})" for each in spellings))


def _merge_stars(words: str) -> str:
    return re.sub(r"(?<!\S)\*( \*)+(?!\S)", "*", re.sub(r"\*+", "*", words))


def _paths(kind: str, pattern: str) -> list[str]:
    rules = []
    for spelling in project_files.without_braces(re.sub(r"^(?=\*\*)|^//", "/", pattern)):
        names = re.sub(r"""\[[^/]*\]|[][?,!$'"]""", "*", spelling).split("/")
        rules.append(f"{kind}({'/'.join(name if name == '**' else _merge_stars(name) for name in names)})")
    return rules
