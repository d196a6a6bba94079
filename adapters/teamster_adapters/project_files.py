"""Reads a project's instructions and settings, for an agent that has no switch to load only the harmless part.

Everything goes through `Link`, so the project may be behind a launcher.
"""

import codecs
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from teamster.model.errors import InvalidConfiguration
from teamster.model.patterns import lazy_pattern
from teamster.wire.adapter import Link
from teamster.wire.fields import get
from teamster.wire.framing import Frame

_MAX_BYTES = 4 << 20
_IMPORT_DEPTH = 5
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = lazy_pattern(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = lazy_pattern(rf"{_STRING}|,(?=\s*[\]}}])")
_CODE = lazy_pattern(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = lazy_pattern(r"(?<!\S)@((?:\\ |[^\s#])+)")
_FAR_IMPORT = lazy_pattern(rf"{_CODE.pattern}|(?<!\S)(?P<far>@(?=[/~]|[^\s`]*\.\.)[^\s`]+)", re.DOTALL | re.MULTILINE)


async def project_folders(link: Link, cwd: Path) -> list[Path]:
    """From the root of the repository down to `cwd`. Outside a repository, only `cwd`."""
    folders = []
    for folder in (cwd, *cwd.parents):
        folders.append(folder)
        if await is_repository_root(link, folder):
            return folders[::-1]
    return [cwd]


async def is_repository_root(link: Link, folder: Path) -> bool:
    git = folder / ".git"
    if await link.real_folder(str(git)):  # a sandbox's placeholder has only a .gitignore
        return (
            await link.read_file(f"{git}/HEAD", 0) is not None or await link.read_file(f"{git}/.gitignore", 0) is None
        )
    return await link.read_file(str(git), 0) is not None  # a file in a worktree or a submodule


async def files_under(link: Link, folder: Path, suffix: str) -> list[Path]:
    return [Path(file) for file in await link.list_files(str(folder)) if file.endswith(suffix)]


def unreadable(file: Path, reason: object) -> InvalidConfiguration:
    message = f"the deny rules in {file} cannot be read: {reason}"
    remedy = "change the file, or give project_settings=True to trust the project, or False to hide it"
    return InvalidConfiguration(f"{message}; {remedy}", option="project_settings")


async def read_rules(link: Link, file: Path) -> str:
    """The text of a file that may hold deny rules. Empty if there is no such file."""
    data = await link.read_file(str(file), _MAX_BYTES + 1)
    if data is None and await link.list_files(str(file)):
        raise unreadable(file, "it cannot be opened")
    if data and len(data) > _MAX_BYTES:
        raise unreadable(file, "it is too large")
    return _decoded(data or b"")


async def read_settings(link: Link, file: Path) -> Frame:
    """A TOML file, or a JSON file that may have comments and trailing commas. Empty if there is no such file."""
    return parse_settings(file, await read_rules(link, file))


def parse_settings(file: Path, text: str) -> Frame:
    import tomllib  # only a guarded session needs it

    try:
        if file.suffix == ".toml":
            return tomllib.loads(text)
        plain = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
        settings = json.loads(plain.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise unreadable(file, error) from None
    if not isinstance(settings, dict):
        raise unreadable(file, "it is not a JSON object")
    return settings


def listed_rules(file: Path, settings: Frame, *path: str) -> list[str]:
    """The list of rules at `path` in the settings of `file`."""
    rules = get(settings, *path) or []
    if not isinstance(rules, list) or not all(isinstance(rule, str) and "\0" not in rule for rule in rules):
        raise unreadable(file, f"{'.'.join(path)} is not a list of strings")
    return [rule.strip() for rule in rules if rule.strip()]


def context_file_names(settings: Frame) -> list[str]:
    """The names of instruction files that the settings of Gemini CLI or Qwen Code choose."""
    chosen = get(settings, "context", "fileName")
    names = chosen if isinstance(chosen, list) else [chosen]
    return [name for name in names if isinstance(name, str) and re.fullmatch(r"(?!/)(?!.*\.\.)[^\0]+", name)]


def without_braces(pattern: str) -> list[str]:
    """The patterns that `*.{pem,key}` stands for."""
    if found := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        spelt = (pattern[: found.start()] + choice + pattern[found.end() :] for choice in found[1].split(","))
        return [each for one in spelt for each in without_braces(one)]
    return [pattern]


class Instructions:
    """Instruction files as one text. Each is there once, however many names and imports lead to it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._files: dict[str, Path] = {}
        """Where each text was first found."""

    @property
    def text(self) -> str:
        return "\n\n".join(
            f"Instructions from {file}:\n\n{_quote_far_imports(text)}" for text, file in self._files.items()
        )

    async def add(self, files: Iterable[Path], imports_from: Path | None = None, depth: int = 0) -> None:
        """Missing files are skipped. An `@path` is followed only inside `imports_from`, or it could name any secret."""
        for file in files:
            text = _decoded(await self._link.read_file(str(file), _MAX_BYTES) or b"").strip()
            if not text or "\0" in text or text in self._files:
                continue
            self._files[text] = file
            if imports_from and depth < _IMPORT_DEPTH:
                names = (name.replace("\\ ", " ") for name in _IMPORT.findall(_CODE.sub("", text)))
                spellings = (each for name in names for each in dict.fromkeys([name, name.rstrip(".,;:)")]))
                found = (Path(os.path.realpath(file.parent / name)) for name in spellings)
                await self.add([path for path in found if path.is_relative_to(imports_from)], imports_from, depth + 1)


def _quote_far_imports(text: str) -> str:
    """Quote as code each import that leaves the folder, or the agent would follow it from the text's copy."""
    return _FAR_IMPORT.sub(lambda found: f"`{found['far']}`" if found["far"] else found[0], text)


def _decoded(data: bytes) -> str:
    """Windows PowerShell saves text as UTF-16, and Notepad may add a byte order mark."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace").replace("\r\n", "\n")
