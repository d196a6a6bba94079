"""Skills: prompts in Markdown files that run as `/name args`."""

import codecs
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from teamster.model.errors import InvalidConfiguration

PROJECT_FOLDERS = (".claude/skills", ".agents/skills")
SIZE_LIMIT = 1 << 20
"""The most bytes that a skill's file may have."""

# $10 and $1.50 are prices.
_PLACEHOLDER = re.compile(r"(\\?)\$(ARGUMENTS(?![A-Za-z0-9_])|[1-9](?![.,]?\d))")
# Not shlex, which fails on an apostrophe and eats the backslashes of a Windows path.
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?([\w-]+)["']?[ \t]*:(.*)""")


@dataclass(frozen=True, kw_only=True)
class Skill:
    """A named prompt that runs as `/name args`. Raises `InvalidConfiguration` if the name is not valid."""

    name: str
    """The command's name: one word with no slash."""
    description: str = ""
    """What the skill does, for lists of commands."""
    argument_hint: str = ""
    """The arguments to show beside the name, such as `[file]`."""
    body: str
    """The prompt, which may hold `$ARGUMENTS` and `$1` to `$9`."""
    path: Path | None = None
    """The file that the skill was loaded from, if any."""

    def __post_init__(self) -> None:
        if not (self.name.isprintable() and re.fullmatch(r"[^\s/]+", self.name)):
            raise InvalidConfiguration(f"a skill's name must be one word with no slash, not {self.name!r}")

    def render(self, args: str = "") -> str:
        r"""The prompt for `/name args`. `$ARGUMENTS` is all of `args`, and `$1` to `$9` are its words or quotes.

        A placeholder with no such argument stays as written, and `\$1` is a plain `$1`.
        """
        args = args.strip()
        words = ["".join(groups) for groups in _WORD.findall(args)]
        values = {str(number): word for number, word in enumerate(words, 1)} | {"ARGUMENTS": args}
        placed = any(name in values and not escaped for escaped, name in _PLACEHOLDER.findall(self.body))
        text = _PLACEHOLDER.sub(lambda found: found[0][1:] if found[1] else values.get(found[2], found[0]), self.body)
        if args and not placed:
            text += f"\n\nArguments: {args}"
        if self.path is not None:
            text += f"\n\nThis skill's files are in the folder {self.path.parent}"
        return text


def load_skills(*folders: str | os.PathLike[str], on_error: Callable[[Path, str], object] | None = None) -> list[Skill]:
    """Loads each `name.md` and `name/SKILL.md` in the folders. Missing folders are skipped.

    Of two skills with one name, the earlier folder's is used. A file that cannot be used is passed to `on_error(path,
    reason)`. Without `on_error`, such a file raises `InvalidConfiguration`.
    """

    def report(path: Path, error: Exception) -> None:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        if on_error is None:
            raise InvalidConfiguration(f"cannot load skills from {path}: {reason}", option="skills") from error
        on_error(path, reason)

    skills: dict[str, Skill] = {}
    for folder in (Path(each).expanduser().absolute() for each in folders):
        try:
            entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        except FileNotFoundError:
            continue
        except OSError as error:
            report(folder, error)
            continue
        for entry in entries:
            path: Path | None = entry
            try:
                if path := _skill_file(entry):
                    skill = _load(path, entry.stem if path == entry else entry.name)
                    skills.setdefault(skill.name, skill)
            except (OSError, ValueError, InvalidConfiguration) as error:
                report(path or entry, error)
    return list(skills.values())


def _skill_file(entry: Path) -> Path | None:
    if entry.is_dir():
        return min((path for path in entry.iterdir() if path.name.lower() == "skill.md"), default=None)
    return entry if entry.suffix.lower() == ".md" and entry.stem.lower() != "readme" else None


def _load(path: Path, default_name: str) -> Skill:
    text = _read(path)
    fields: dict[str, str] = {}
    if opening := _OPENING.match(text):
        closing = _CLOSING.search(text, opening.end())
        if closing is None:
            raise ValueError("its front matter has no closing ---")
        fields = _fields(text[opening.end() : closing.start()])
        text = text[closing.end() :]
    if not (body := text.strip()):
        raise ValueError("it has no instructions")
    return Skill(
        # A title such as "PDF Tools" has to become a command.
        name="-".join((fields.get("name") or default_name).removeprefix("/").split()),
        description=fields.get("description") or body.partition("\n")[0].lstrip("# ").rstrip()[:200],
        argument_hint=fields.get("argument-hint", ""),
        body=body,
        path=path,
    )


def _read(path: Path) -> str:
    if not path.is_file():  # opening a pipe would wait for ever
        raise ValueError("it is not a regular file")
    if path.stat().st_size > SIZE_LIMIT:
        raise ValueError(f"it is larger than {SIZE_LIMIT >> 20} MiB")
    data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not valid text; save it as UTF-8") from error
    if "\0" in text:
        raise ValueError("it is not text; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def _fields(front_matter: str) -> dict[str, str]:
    """Reads front matter key by key, since much of it is not valid YAML, and most keys are for other programs."""
    lines = [line for line in front_matter.split("\n") if not line.startswith("#")]
    margin = next((len(line) - len(line.lstrip()) for line in lines if line.strip()), 0)
    sources: dict[str, str] = {}
    key = None
    for line in lines:
        if match := _KEY.fullmatch(line[margin:]):
            key = match[1].lower().replace("_", "-")
            sources[key] = match[2].strip()
        elif key is not None:
            sources[key] += "\n" + line
        elif line.strip():
            raise ValueError(f"its front matter has {line.strip()[:60]!r} where 'key: value' should be")
    return {
        key: _value(key, sources[key].strip()) for key in ("name", "description", "argument-hint") if key in sources
    }


def _value(key: str, source: str) -> str:
    """Quoted and block text follow YAML. Anything else is taken as written, with its colons, brackets and hashes."""
    import yaml

    if key == "name" or source.startswith(("'", '"', "|", ">")):
        try:
            value = yaml.load(f"value: {source}", yaml.BaseLoader)["value"]  # this loader makes only text
        except (yaml.YAMLError, RecursionError):
            value = None
        if isinstance(value, str):
            source = value
        elif key == "name" or (source.count(source[0]) == 1 and source[0] in "'\""):
            raise ValueError(f"the {key} in its front matter is not valid YAML text")
    return " ".join(source.split())
