"""The words of a shell command, with their quoting taken off."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from teamster.model.dataclass import dataclass

if TYPE_CHECKING:
    from tree_sitter import Node

UNKNOWN = "\0"
"""Stands for text that only the running shell will know."""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_PLACES = {"$PWD": ".", "${PWD}": ".", "$(pwd)": ".", "`pwd`": "."}


@dataclass(frozen=True, slots=True)
class Expansion:
    """A part of a word that the shell fills in, such as `$name` or `$(pwd)`."""

    source: str
    quoted: bool
    node: Node | None = None

    @property
    def splits(self) -> bool:
        """Even in quotes, `$@` and `${list[@]}` are a word for each item."""
        return not self.quoted or bool(re.match(r"(?s)\$(@|\{.*@)", self.source))


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    expands: bool = False
    """True if the word has an unquoted wildcard or braces."""
    guess: str = ""
    """The text, if $HOME and $PWD have their usual values."""
    splits: bool = False
    """True if an expansion in the word may become several words, or none."""
    expansions: tuple[Expansion, ...] = ()
    """One for each UNKNOWN in the text, or none if they cannot be told apart."""

    @property
    def is_single(self) -> bool:
        return not self.expands and not self.splits

    @property
    def known(self) -> bool:
        return not self.expands and UNKNOWN not in self.text

    @property
    def shape(self) -> str:
        """The text, with UNKNOWN for whatever the shell fills in."""
        return re.sub(r"(?s)[*?\[{](.*[*?\]}])?", UNKNOWN, self.text) if self.expands else self.text


def source_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def read_word(node: Node) -> Word:
    parts = node.children if node.type == "concatenation" else [node]
    bare = "".join(
        re.sub(r"(?s)\\.", "_", source_of(part)) if part.type in ("word", "brace_expression") else "_" for part in parts
    )
    braces = bare.partition("{")[2].rpartition("}")[0]
    expands = "*" in bare or "?" in bare or "]" in bare.partition("[")[2] or "," in braces or ".." in braces
    home = os.path.expanduser("~").replace(os.sep, "/")
    usual = {**_PLACES, "$HOME": home, "${HOME}": home}
    found: list[Expansion] = []

    def note(expansion: Expansion) -> str:
        found.append(expansion)
        return UNKNOWN

    text = _unquote(node, note)
    guess = _unquote(node, lambda expansion: usual.get(expansion.source, UNKNOWN))
    if bare.partition("/")[0] == "~":
        text, guess = home + text[1:], home + guess[1:]
    elif bare.startswith("~"):
        text, guess = UNKNOWN + text[len(text.partition("/")[0]) :], with_home(guess)
    splits = any(expansion.splits for expansion in found)
    return Word(text, expands, guess, splits, tuple(found) if len(found) == text.count(UNKNOWN) else ())


def with_home(path: str) -> str:
    return path if UNKNOWN in path.partition("/")[0] else os.path.expanduser(path)


def _unquote(node: Node, fill: Callable[[Expansion], str], quoted: bool = False) -> str:
    text = source_of(node)
    match node.type:
        case "word" if not re.search(r"[$`]", re.sub(r"(?s)\\.", "", text)):
            return re.sub(r"(?s)\\\n|\\(.)", r"\1", text)
        case "number" | "variable_name" | "brace_expression" | "=" | "+=" | "==" | "=~" if node.named_child_count != 1:
            return text
        case "test_operator" | "!" | "!=":
            return text
        case "array":  # without its round brackets, which `declare` would take for text to evaluate
            return f"[{UNKNOWN}]"
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return re.sub(r"(?s)\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", _escaped, text[2:-1])
        case "variable_assignment":  # the shell does not split an assignment's value
            name, *rest = node.children
            return source_of(name) + "".join(_unquote(part, fill, True) for part in rest)
        case "concatenation" | "translated_string":
            return "".join(_unquote(part, fill, quoted) for part in node.children)
        case "string":
            # The parser leaves some blanks out of the string's children, so the text between them is used.
            raw, at, pieces = node.text or b"", 1, []
            for part in node.named_children:
                if part.type != "string_content":
                    start = part.end_byte - node.start_byte - len((part.text or b"").lstrip())
                    pieces += [unescape(raw[at:start].decode(errors="replace")), _unquote(part, fill, True)]
                    at = part.end_byte - node.start_byte
            return "".join(pieces) + unescape(raw[at:-1].decode(errors="replace"))
    return fill(Expansion(text.strip(), quoted, node))


def unescape(text: str, special: str = '$`"') -> str:
    return re.sub(rf"\\\n|\\([\\{special}])", r"\1", text)


def _escaped(match: re.Match[str]) -> str:
    code = match[1]
    if code[0] in "01234567":
        return chr(int(code, 8) % 256)
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, UNKNOWN)


def program(word: Word) -> str:
    """The program's name without its folder or an ending such as `.exe`, in lower case, as Windows would take it."""
    name = word.text.replace("\\", "/").rpartition("/")[2].lower().removeprefix("=")  # to zsh, `=rm` is its path
    return re.sub(r"\.(bat|cmd|com|exe|ps1)$", "", name.rstrip(". ") or name)


def is_system_program(word: Word) -> bool:
    return word.known and word.text.removeprefix("/usr/bin/").removeprefix("/bin/") == program(word)


def git_arguments(arguments: tuple[Word, ...]) -> tuple[Word, ...]:
    """The subcommand and what follows it."""
    valued, at = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"), 0
    while at < len(arguments) and arguments[at].text.startswith("-"):
        at += 2 if arguments[at].text in valued else 1
    return arguments[at:]
