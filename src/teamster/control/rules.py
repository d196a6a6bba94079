"""The syntax of a rule, and how its pattern matches a command or a host."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from typing import NoReturn
from urllib.parse import unquote, urlsplit

from teamster.control.paths import matches_stars
from teamster.control.shell import Command
from teamster.control.words import UNKNOWN, Word, git_arguments, program
from teamster.model.errors import InvalidConfiguration
from teamster.model.tools import ToolKind

PATH_KINDS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)
_KINDS = [kind.value for kind in ToolKind]
# Real tools whose names look like a misspelt kind.
_TOOL_NAMES = frozenset({"Read", "Edit", "Search", "Fetch", "Delete", "Move", "Execute", "exec", "subagents"})
_BLANK = "\x01"  # a blank inside a word, so that it differs from one between words


class Match(IntEnum):
    NO = 0
    MAYBE = 1
    YES = 2


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    kind: ToolKind | None
    """None for a rule by the agent's own tool name."""
    pattern: str | None = None


def parse_rule(text: str, option: str = "policy") -> Rule:
    def fail(at: int, problem: str) -> NoReturn:
        shown = "".join(char if char.isprintable() else "?" for char in text)
        raise InvalidConfiguration(f"Malformed rule: {problem}\n  {shown}\n  {' ' * at}^", option=option)

    name, bracket, rest = text.partition("(")
    if odd := re.search(r"[\x00-\x1f]", text) or re.search(r"[^\w.:/-]", name):
        fail(odd.start(), f"unexpected {odd[0]!r}. Write `kind` or `kind(pattern)`.")
    if not name:
        fail(0, "it must start with a tool kind or a tool's name.")
    if name not in _KINDS:
        close = get_close_matches(name.lower(), _KINDS, 1, 0.75)
        if close and (bracket or (name not in _TOOL_NAMES and abs(len(name) - len(close[0])) < 2)):
            fail(0, f"{name!r} is not a tool kind. Did you mean {close[0]!r}?")
        if bracket:
            fail(0, f"only a tool kind takes a pattern. The kinds are {', '.join(_KINDS)}.")
        return Rule(text, None)
    kind, start = ToolKind(name), len(name) + 1
    if not bracket:
        return Rule(text, kind)
    if not rest.endswith(")"):
        if ")" in rest:
            fail(text.rindex(")") + 1, "nothing may follow the closing bracket.")
        fail(len(text), "the closing bracket is missing.")
    pattern = rest[:-1].strip()
    start += len(rest) - len(rest.lstrip())
    if not pattern:
        fail(start, f"the pattern is empty. Write `{name}` to match every such call.")
    if kind == ToolKind.EXECUTE:
        unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", lambda quoted: "_" * len(quoted[0]), pattern)
        if odd := re.search(r"""['"\\]""", unquoted):
            fail(start + odd.start(), "this quoting is not finished.")
        if odd := re.search(r"[|&;<>()`$]", unquoted):
            fail(start + odd.start(), "a pattern matches the plain words of one command.")
        if unquoted.endswith(":*") and " " not in unquoted:
            fail(start + len(pattern) - 2, "write ` *` for any arguments.")
    elif kind == ToolKind.FETCH:
        if (odd := re.search(r"[^\w.*-]", pattern)) and not re.fullmatch(r"\[[\da-fA-F:]+\]", pattern):
            fail(start + odd.start(), "a fetch pattern is a host, with no scheme, port or path.")
    elif kind == ToolKind.MCP:
        if "/" not in pattern and pattern != "*":
            fail(start + len(pattern), "write `server/tool` or `server/*`.")
    elif kind in PATH_KINDS:
        if odd := re.search(r"(?<=[^/])\*\*|\*\*(?=[^/])", pattern):
            fail(start + odd.start(), "`**` must stand alone between slashes, as in `**/*.py`.")
        if odd := re.search(r"\*.*/(\.\.)(/|$)", pattern):
            fail(start + odd.start(1), "`..` cannot follow a wildcard.")
        if odd := re.search(r"\{[^}]*,|\?", pattern):
            fail(start + odd.start(), "the only wildcards are `*` and `**`.")
    return Rule(text, kind, pattern)


def _joined(words: list[str]) -> str:
    return " ".join(word.replace(" ", _BLANK) for word in words)


def _spellings(words: list[str]) -> list[list[str]]:
    """The pieces between the stars, with and without a trailing ` *`."""
    home = os.path.expanduser("~").replace(os.sep, "/")
    text = _joined([home + word[1:] if word.partition("/")[0] == "~" else word for word in words])
    return [form.split("*") for form in {text, text.removesuffix(" *")}]


def covers_command(pattern: str, command: Command) -> bool:
    """For an allow: the command as it is written, with its variables."""
    words = shlex.split(pattern)
    settings = len(command.settings)
    if words != ["*"] and (len(words) <= settings or not all("=" in word for word in words[:settings])):
        return False
    if words != ["*"]:
        # Each variable is matched alone, so that a star in its value cannot swallow another one, or the program.
        if not all(matches_stars(word.split("*"), given) for word, given in zip(words, command.settings, strict=False)):
            return False
        words = words[settings:]
    text = _joined([word.text for word in command.words])
    return any(matches_stars(pieces, text) for pieces in _spellings(words))


def touches_command(pattern: str, command: Command) -> Match:
    """For a deny: wherever the program lives, and whatever its variables may hold."""
    first, *others = shlex.split(pattern)
    name, arguments = command.words[0], command.words[1:]
    views = [[*command.settings, *(word.text for word in command.words)]]
    for rest in {arguments, git_arguments(arguments) if program(name) == "git" else arguments}:
        for head in (name.text, program(name)):
            views += [[head, *(word.text for word in rest)], [head, *(word.shape for word in rest)]]
    spellings = _spellings([first, *others])
    if "*" not in first:
        spellings += _spellings([program(Word(first)), *others])
    best = Match.NO
    for text in {_joined(view) for view in views}:
        # An expansion may come to nothing, and take its blank with it.
        known = [piece.strip(" ") for piece in text.split(UNKNOWN)]
        if len(known) > 1 and text.startswith(known[0] + " "):
            shapes = [[known[0] + " ", *known[1:]], *([[known[0]]] if not any(known[1:]) else [])]
        else:
            shapes = [known] if len(known) > 1 else []
        for pieces in spellings:
            if matches_stars(pieces, text):
                return Match.YES
            if any(_overlap(pieces, shape) for shape in shapes):
                best = Match.MAYBE
    return best


def _overlap(one: list[str], other: list[str]) -> bool:
    """Whether some text matches both."""
    if len(one) == 1 or len(other) == 1:
        return matches_stars(other, one[0]) if len(one) == 1 else matches_stars(one, other[0])
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))


def host_of(url: str) -> str | None:
    """None where clients would disagree about it."""
    try:
        parts = urlsplit(url.strip() if "://" in url else "//" + url.strip())
        host = unquote(parts.hostname or "").encode("idna").decode().lower().rstrip(".")
        _ = parts.port  # raises for `https:example.org`, which browsers accept
    except ValueError:
        return None
    if "\\" in parts.netloc or parts.netloc.endswith(":") or not re.fullmatch(r"[\w.:-]+", host):
        return None
    return host


def matches_host(pattern: str, host: str) -> bool:
    labels = pattern.lower().strip("[]").rstrip(".").split(".")
    encoded = (label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels)
    return matches_stars(".".join(encoded).split("*"), host)
