"""The syntax of a rule, and how its pattern matches a host or a tool's name."""

import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NoReturn
from urllib.parse import unquote, urlsplit

from teamster.control.paths import matches_stars
from teamster.model.errors import InvalidConfiguration
from teamster.model.tools import ToolCall, ToolKind

PATH_KINDS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE)
_KINDS = [kind.value for kind in ToolKind]
# Real tools whose names look like a misspelt kind.
_TOOL_NAMES = frozenset({"Read", "Edit", "Search", "Fetch", "Delete", "Move", "Execute", "exec", "subagents"})


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    kind: ToolKind | None
    """None for a rule by the agent's own tool name."""
    pattern: str | None = None


def parse_rule(text: str) -> Rule:
    def fail(at: int, problem: str) -> NoReturn:
        shown = "".join(char if char.isprintable() else "?" for char in text)
        raise InvalidConfiguration(f"Malformed rule: {problem}\n  {shown}\n  {' ' * at}^", option="policy")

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
        kind_first, colon, _ = name.partition(":")
        if colon and kind_first in _KINDS:
            fail(len(kind_first), f"write `{kind_first}(pattern)`.")
        if name.startswith((".", "/")):
            fail(0, f"a path needs a kind, as in `edit({name})`.")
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
    if kind != ToolKind.EXECUTE and (odd := re.search(r", |\),", pattern)):
        fail(start + odd.start(), "a rule has one pattern. Write a rule for each.")
    if kind == ToolKind.EXECUTE:
        unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", lambda quoted: "_" * len(quoted[0]), pattern)
        if odd := re.search(r"""['"\\]""", unquoted):
            fail(start + odd.start(), "this quoting is not finished.")
        if odd := re.search(r"[|&;<>()`$]", unquoted):
            fail(start + odd.start(), "a pattern matches the plain words of one command.")
        if unquoted.endswith(":*"):
            fail(start + len(pattern) - 2, "write ` *` for any arguments, or quote a word that does end in `:*`.")
    elif kind == ToolKind.FETCH:
        if (odd := re.search(r"[^\w.*-]", pattern)) and not re.fullmatch(r"\[[\da-fA-F:]+\]", pattern):
            fail(start + odd.start(), "a fetch pattern is a host, with no scheme, port or path.")
        if odd := re.search(r"^\.|\.\.", pattern):
            fail(start + odd.start(), "write `*.example.org` for the hosts under a name.")
    elif kind == ToolKind.MCP:
        if not re.fullmatch(r"[^/].*/.*[^/]|\*", pattern):
            fail(start + (0 if pattern.startswith("/") else len(pattern)), "write `server/tool` or `server/*`.")
    elif kind in PATH_KINDS:
        pattern = pattern.replace(os.sep, "/")
        if odd := re.search(r"(?<=[^/])\*\*|\*\*(?=[^/])", pattern):
            fail(start + odd.start(), "`**` must stand alone between slashes, as in `**/*.py`.")
        if odd := re.search(r"\*.*/(\.\.)(/|$)", pattern):
            fail(start + odd.start(1), "`..` cannot follow a wildcard.")
        # Brackets and `$` are also in real names, as in `app/[id]/$slug.tsx`.
        if odd := re.search(r"\{[^}]*,|\?|^!|\[(?=[^/]*\*)", pattern) or re.search(r"\*[^/]*(\[)", pattern):
            fail(start + odd.start(odd.lastindex or 0), "the only wildcards are `*` and `**`.")
        if re.match(r"""\$\{?[A-Z]|['"]""", pattern):
            fail(start, "a path takes no quotes or variables. Write `~` for the home folder.")
    return Rule(text, kind, pattern)


def names_call(name: str, call: ToolCall, loosely: bool) -> bool:
    """Whether `name` is the call's tool, in any agent's spelling. `loosely` also accepts ambiguous MCP spellings."""
    if name == call.name or call.kind != ToolKind.MCP or "/" not in (call.name or ""):
        return name == call.name
    server, _, tool = (call.name or "").rpartition("/")
    spellings = [f"mcp__{server}__{tool}", f"mcp__{server}"]
    spellings += [tool, f"{server}_{tool}", f"{server}__{tool}", f"mcp_{server}_{tool}"] if loosely else []
    return re.sub(r"\W", "_", name) in (re.sub(r"\W", "_", spelling) for spelling in spellings)


def host_of(url: str) -> str | None:
    """The URL's host, or None if HTTP clients would disagree about it."""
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
