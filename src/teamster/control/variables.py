"""What a shell line's variables and substitutions can hold, as far as the line itself shows."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from teamster.control.words import UNKNOWN, Expansion, Word, source_of
from teamster.control.wrappers import FOUND_PATH

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_READINGS, _MAX_DEPTH, _MAX_LOOKUPS = 200, 4, 2000
_ANY, _NOTHING = Word(UNKNOWN), Word("")
_PADDED = Word(" 0")
"""A count as wc prints it on macOS."""
_HASHES = Word("0[0-9a-f]*", expands=True)
ANY_NUMBER = (Word("0"), Word("-0"))
"""Sample values that represent every number, since no rule tells one number from another."""

_FILE = r"""([\w./-]+|\$\w+|"[\w./$ -]+")"""
_PIPED = r"(([^;&|>#()`\n]|2>/dev/null|\|(?!\|))*(?<![\\|])\| *)"
_REVISIONS = r"( \w[\w./~^@-]*)+"
COUNT = (
    r"\$[#?$!]|\$\{#\w+(\[[@*]\])?\}|\$\((nproc|date \+%s"
    rf"|git rev-list --count{_REVISIONS}|wc -[lcw] *< *{_FILE}|{_PIPED}wc -[lcw])\)"
)
"""Matches the expansions that give digits, or nothing."""
# The source of an expansion, and words that stand for whatever it gives. A wildcard stands for several words.
_RESULTS = {
    COUNT: (Word("0"), _PADDED, _NOTHING),
    r"\$\(\(([^()]|\([^()]*\))*\)\)": ANY_NUMBER,
    rf"\$\(git (merge-base|rev-parse( --short| --verify)?){_REVISIONS}\)": (_HASHES, _NOTHING),
    r"\$PWD|\$\{PWD\}|\$\((pwd|git rev-parse --show-toplevel)\)": (Word(f"/{UNKNOWN}"), _NOTHING),
    re.escape(FOUND_PATH): (Word("./*", expands=True),),
}
# Bash writes to these by itself, so the line's own assignments do not tell what they hold.
_SET_BY_BASH = re.compile(r"_|BASH\w*|COMP\w+|COPROC|DIRSTACK|FUNCNAME|MAPFILE|OPTARG|(OLD)?PWD|READLINE\w+|REPLY")
_IN_ORDER = ("program", "compound_statement", "do_group", "subshell", "command_substitution", "list")


class Variables:
    """Collects each value that a line gives to each variable, in whichever order and branch."""

    def __init__(self) -> None:
        self.values: dict[str, list[Word]] = {}
        self.assigned: set[str] = set()
        """The names that are set in the shell itself, and not only for one command."""
        self.has_functions = False
        """True if the line defines a function. That could replace any program, so no output is known."""
        self._lookups = 0

    def assign(self, name: str, values: Sequence[Word] = (_ANY,), lasting: bool = True) -> None:
        self.values.setdefault(name, []).extend(values)
        if lasting:
            self.assigned.add(name)

    def held_by(self, name: str, node: Node | None, depth: int = 0) -> list[Word]:
        """The values that a variable can hold at `node`: unknown, unless the line has surely set it by then."""
        self._lookups += 1
        values = self.values.get(name, [])
        too_much = depth > _MAX_DEPTH or self._lookups > _MAX_LOOKUPS or len(values) > _MAX_READINGS
        if not values or too_much or _SET_BY_BASH.fullmatch(name) or not _is_set_before(name, node):
            return [_ANY]
        return list(dict.fromkeys(word for value in values for word in self.possible(value, depth + 1)))

    def possible(self, word: Word, depth: int = 0) -> list[Word]:
        """Every way to fill in the word's expansions. A part that is not known stays UNKNOWN."""
        choices = [self._results(expansion, depth) for expansion in word.expansions]
        if not choices or prod(map(len, choices)) > _MAX_READINGS:
            return [word]
        if word.text != UNKNOWN:  # with text around it, a value's wildcard no longer names files on the disk
            choices = [[_without_wildcard(value) for value in values] for values in choices]
        first, *pieces = word.text.split(UNKNOWN)
        return [
            Word(
                first + "".join(value.text + piece for value, piece in zip(chosen, pieces, strict=True)),
                expands=word.expands or any(value.expands for value in chosen),
                splits=any(value.splits for value in chosen),
            )
            for chosen in product(*choices)
        ]

    def readings(self, words: Sequence[Word]) -> list[tuple[Word, ...]]:
        """Each list of arguments that the words can become."""
        choices = [self.possible(word) for word in words]
        if prod(map(len, choices)) > _MAX_READINGS:
            return [tuple(words)]
        return [
            tuple(word for word, written in zip(chosen, words, strict=True) if word.text or not written.splits)
            for chosen in product(*choices)
        ]

    def _results(self, expansion: Expansion, depth: int) -> list[Word]:
        values: Sequence[Word]
        variable = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", expansion.source)
        name = variable and (variable[1] or variable[2])
        known = next((words for source, words in _RESULTS.items() if re.fullmatch(source, expansion.source)), None)
        if name == "HOME" and name not in self.values:
            values = [Word(os.path.expanduser("~"))]
        elif known and not self.has_functions and name not in self.values:
            values = known
        else:
            values = self.held_by(name, expansion.node, depth) if name else [_ANY]
        return [_in_quotes(value, expansion) if expansion.quoted else _unquoted(value) for value in values]


def _without_wildcard(value: Word) -> Word:
    return replace(value, text=value.shape.partition(UNKNOWN)[0] + UNKNOWN) if value.expands else value


def _in_quotes(value: Word, expansion: Expansion) -> Word:
    """The value inside double quotes. One that was split before a loop assigned it may be any piece of its text."""
    return replace(_ANY if value.splits else value, splits=expansion.splits)


def _unquoted(value: Word) -> Word:
    """The value outside quotes, where the shell splits it at blanks and expands its wildcards."""
    if re.fullmatch(r"[\w./:@=+,%^~-]*", value.text) or value == _HASHES:
        return value
    if value == _PADDED:
        return Word("0*", expands=True)
    if value.expands and re.fullmatch(r"[\w./*-]+", value.text):  # the name of a matching file may hold a blank
        return Word(value.text, expands=True, splits=True)
    return Word(UNKNOWN, splits=True)


def _is_set_before(name: str, node: Node | None) -> bool:
    """Whether every way to the node leads through an assignment to the name."""
    while node and (parent := node.parent) and parent.type != "function_definition":
        if parent.type == "for_statement" and node.type == "do_group":
            variable = parent.child_by_field_name("variable")
            if variable and source_of(variable) == name:
                return True
        earlier = parent.children_by_field_name("initializer") if parent.type == "c_style_for_statement" else []
        if parent.type in _IN_ORDER and not source_of(parent).startswith(("((", "$((")):
            earlier = parent.named_children
        if any(other.end_byte <= node.start_byte and _assigns(other, name) for other in earlier):
            return True
        node = parent
    return False


def _assigns(statement: Node, name: str) -> bool:
    if statement.next_sibling and statement.next_sibling.type == "&":
        return False
    while statement.type == "list":  # only the first command of a list is sure to run
        statement = statement.children[0]
    return statement.type == "variable_assignment" and list(map(source_of, statement.children[:2])) == [name, "="]
