"""The places where Bash evaluates text as code, so that a command can hide in quotes or in a variable.

Most lead through an array's subscript, which Bash expands when it evaluates one: `a[$(touch x)]` runs `touch` wherever
it is taken for arithmetic or for a variable's name. A variable that is named in arithmetic is evaluated in its turn.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from teamster.control.variables import ANY_NUMBER, COUNT, Variables
from teamster.control.words import UNKNOWN, Word, read_word, source_of

if TYPE_CHECKING:
    from tree_sitter import Node

_NUMBER = re.compile(r" ?-?\d*")
_RANGE = re.compile(r"\{\d+\.\.\d+(\.\.\d+)?\}|\$\(seq( \d+){1,3}\)")
_ALWAYS_NUMBERS = frozenset({"RANDOM", "SECONDS", "LINENO", "EPOCHSECONDS", "UID", "EUID", "PPID", "BASHPID"})
_NAME = re.compile(r"([A-Za-z_]\w*)(\[(\d+|[@*])\])?")
_EXPANSION = re.compile(r"(?s)\$\{(?P<mark>[#!]?)(?P<name>\w+|[-@*#?$!])(\[(?P<index>[^\]]*)\])?(?P<rest>.*)\}")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
# Variables whose value Bash evaluates or runs, and the values that are harmless there.
_EVALUATED_VARIABLES = {
    r"PS[0-4]": r"[^$`\\\0]*",
    r"ENV": r"\w*",
    r"BASHPID|EPOCHSECONDS|HISTCMD|LINENO|MAILCHECK|OPTIND|S?RANDOM|SECONDS|E?UID|PPID": r"\d*",
    r"BASH_(ENV|ALIASES|CMDS|FUNC_.*)|(BASH|SHELL)OPTS|MAILPATH|PROMPT_COMMAND|TEXTDOMAINDIR|ZDOTDIR": r"",
}
# Builtins, and their options that run text, load code, or change what a later word means.
_EVALUATING_OPTIONS = {
    "bind": "xf",
    "compgen": "CFW",
    "complete": "CFW",
    "declare": "in",
    "enable": "f",
    "hash": "p",
    "local": "in",
    "mapfile": "C",
    "readarray": "C",
    "typeset": "in",
}
# Builtins that take names of variables: the options with a value, the one whose value is a name, and which operands.
_TAKES_NAMES = {
    "getopts": ("", "", slice(1, 2)),
    "mapfile": ("dnOsuCc", "", slice(None)),
    "printf": ("v", "v", slice(0)),
    "read": ("adinNptu", "a", slice(None)),
    "readarray": ("dnOsuCc", "", slice(None)),
    "unset": ("", "", slice(None)),
    "wait": ("p", "p", slice(0)),
}
_DECLARATIONS = ("declare", "export", "local", "readonly", "typeset")
_TAKES_NO_NAME: tuple[str, str, slice] = ("", "", slice(0))
_CHECKED_BUILTINS = frozenset(
    {*_EVALUATING_OPTIONS, *_TAKES_NAMES, *_DECLARATIONS, "let", "test", "[", "set", "shopt", "fc"}
)


class Evaluations:
    """Collects the places that evaluate text while a line is read. `hidden_code` checks them all at the end."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._found = ""
        self._trusts_programs = False
        """True if some program's output is assumed to be a number."""
        self._numbers: list[tuple[str, Node]] = []
        """The variables that must hold a number, each with the node that uses it."""
        self._builtins: list[tuple[str, Sequence[Word], Node]] = []

    def hidden_code(self) -> str:
        """Why the line may run a command that it does not show. Empty if it cannot."""
        # Builtins assign too, so a second round sees what the first one has learnt.
        for name, arguments, node in self._builtins * 2:
            for reading in self._variables.readings(arguments):
                if self._builtin_evaluates(name, reading, node):
                    return f"`{name}` may evaluate an argument as code"
        for name, node in dict.fromkeys(self._numbers):
            if not all(_NUMBER.fullmatch(value.text) for value in self._variables.held_by(name, node)):
                return f"arithmetic evaluates `{name}`, which may hold code"
        if self._trusts_programs and self._variables.has_functions:
            return "a function may give text where a number is expected"
        for name, values in self._variables.values.items():
            for names, harmless in _EVALUATED_VARIABLES.items():
                if re.fullmatch(names, name) and not all(re.fullmatch(harmless, value.text) for value in values):
                    return f"the shell evaluates `{name}` as code"
        return self._found

    def note_command(self, words: Sequence[Word], settings: Sequence[str], node: Node) -> None:
        for setting in settings:
            name, _, value = setting.partition("=")
            self._variables.assign(re.split(r"[+\[]", name)[0], [Word(value)], lasting=False)
        if words and words[0].text in _CHECKED_BUILTINS:
            self._builtins.append((words[0].text, words[1:], node))

    def note_syntax(self, node: Node) -> None:
        kind, text = node.type, source_of(node).strip()
        if kind == "arithmetic_expansion" or (kind == "command_substitution" and text.startswith("$((")):
            self._arithmetic(text[2:-1], node)
        elif kind == "compound_statement" and text.startswith("(("):
            self._arithmetic(text, node)
        elif kind == "c_style_for_statement":
            for field in ("initializer", "condition", "update"):
                for part in node.children_by_field_name(field):
                    self._arithmetic(source_of(part), part)
        elif kind == "subscript":
            self._subscript(text.partition("[")[2].removesuffix("]"), node)
        elif kind == "simple_expansion" and (parent := node.parent):
            # To zsh, `$a[i]` has a subscript.
            if index := re.match(rb"\w*\[([^\]]*)", (parent.text or b"")[node.end_byte - parent.start_byte :]):
                self._subscript(index[1].decode(errors="replace"), node)
        elif kind == "concatenation" and (descriptor := re.fullmatch(r"(?s)\{\w+\[(.*)\]\}", text)):
            self._arithmetic(descriptor[1], node)  # as in `{a[i]}>file`
        elif kind == "array":
            for item in node.named_children:
                if source_of(item).startswith("["):
                    self._subscript(source_of(item)[1:].partition("]")[0], node)
        elif kind == "expansion":
            self._expansion(text, node)
        elif kind == "test_command":
            self._test(node)
        elif kind == "variable_assignment":
            in_loop_header = node.parent is not None and node.parent.type == "c_style_for_statement"
            self._assignment(read_word(node), in_arithmetic=in_loop_header)
        elif kind == "for_statement" and (variable := node.child_by_field_name("variable")):
            items = node.children_by_field_name("value")
            values = [Word("0") if _RANGE.fullmatch(source_of(item)) else read_word(item) for item in items]
            self._trusts_programs |= any(source_of(item).startswith("$(seq") for item in items)
            listed = values and text.startswith("for")  # `select` may also leave its variable empty
            self._variables.assign(source_of(variable), values if listed else [Word(UNKNOWN)])

    def note_unparsed(self, text: str) -> None:
        """Checks text in which the parser may have missed an expansion. Only the plainest forms pass."""
        bare = re.sub(r"(?s)\\.", "__", text.replace("\\\n", ""))
        if re.search(r"\$\[|\$\{(?!#?(\w+|[@*#?])(\[(\d+|[@*])\])?([}#%/^,]|:?[-+?]))", bare):
            self._found = "an expansion is not understood"

    def _arithmetic(self, text: str, node: Node) -> None:
        plain, counts = re.subn(COUNT, "$((0))", text)
        self._trusts_programs |= bool(counts) and "$(" in text
        plain = re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", plain).replace('"', "")
        joins_a_name = re.search(r"\w\$", plain)
        # A `$name` is read even on the left of `=`, so it gets a sign between the two.
        plain = re.sub(r"\$\{([A-Za-z_]\w*)\}", r" \1 + ", plain).replace("$((", "((")
        if joins_a_name or not re.fullmatch(r"[\w\s+\-*/%<>=!&|^~?:,;()#]*", plain):
            self._found = "arithmetic may evaluate text as code"
            return
        assigns = re.search(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--", plain)
        for name, overwritten in re.findall(r"\d[\w#]*|([A-Za-z_]\w*)(\s*=(?!=))?", plain):
            if name and assigns and name not in _ALWAYS_NUMBERS:
                self._variables.assign(name, ANY_NUMBER)
            if name and not overwritten and name not in _ALWAYS_NUMBERS:
                self._numbers.append((name, node))

    def _subscript(self, index: str, node: Node) -> None:
        if index not in ("@", "*"):
            self._arithmetic(index, node)

    def _expansion(self, text: str, node: Node) -> None:
        parts = _EXPANSION.fullmatch(text)
        if not parts:
            self._found = "an expansion is not understood"
            return
        rest = parts["rest"]
        self._subscript(parts["index"] or "", node)
        lists_names = (parts["index"] or "") + rest in ("@", "*")
        if (parts["mark"] == "!" and not lists_names) or not re.match(r"$|[-:=+?#%/^,*]|@[QEAKakUuL]?$", rest):
            self._found = "an expansion may evaluate a variable as code"
        elif rest.startswith(("=", ":=")):
            self._variables.assign(parts["name"])
        elif re.match(r":(?![-+?])", rest):  # an offset and a length
            self._arithmetic(rest, node)

    def _assignment(self, word: Word, in_arithmetic: bool = False) -> None:
        target, _, value = word.text.partition("=")
        name = re.split(r"[+\[]", target)[0]
        if in_arithmetic:
            self._variables.assign(name, ANY_NUMBER)
        elif name != target or "~" in value or UNKNOWN in name:  # appending, one item of an array, or a home folder
            self._variables.assign(name)
        else:
            self._variables.assign(name, [replace(word, text=value)])

    def _test(self, node: Node) -> None:
        parts = list(_test_words(node))
        if parts[0].type == "[":
            self._builtins.append(("[", [read_word(part) for part in parts[1:-1]], node))
            return
        for before, operator, after in zip(parts, parts[1:], parts[2:], strict=False):
            if source_of(operator) in _COMPARISONS:
                self._arithmetic(source_of(before), node)
                self._arithmetic(source_of(after), node)
            elif source_of(operator) == "-v" and not _NAME.fullmatch(read_word(after).text):
                self._found = "a test may evaluate a subscript"
            elif source_of(operator) == "-t":  # in zsh
                self._arithmetic(source_of(after), node)

    def _builtin_evaluates(self, name: str, arguments: Sequence[Word], node: Node) -> bool:
        texts = [word.shape for word in arguments]
        if name == "let":
            for text in texts:
                self._arithmetic(text, node)
            return False
        if name in ("test", "["):
            return any(word.splits for word in arguments) or _tests_a_subscript(arguments)
        if name in ("set", "shopt"):  # the history can be run again, and `-k` makes any argument a variable
            flags = texts[: texts.index("--")] if "--" in texts else texts
            return any(re.match(r"-\w*[Hk]|hist(ory|expand)$|keyword$|-?\w*\0", text) for text in flags)
        if name == "printf" and len(arguments) == 1 and arguments[0].is_single:
            return False
        valued, naming, named_operands = _TAKES_NAMES.get(name, _TAKES_NO_NAME)
        if name in ("compgen", "complete", "bind"):
            valued = "AGWFCXPSo" if name != "bind" else "mqurxf"
        split = _split_options(arguments, valued)
        if name == "fc" or split is None:
            return True
        options, operands = split
        letters = {letter for letter, _ in options}
        if letters & set(_EVALUATING_OPTIONS.get(name, "")):
            return True
        if name in _DECLARATIONS:
            may_be_array = name not in ("export", "readonly") or bool(letters & {"a", "A"})
            return any(self._declaration_evaluates(word, may_be_array) for word in operands)
        if name == "getopts" and operands and not operands[0].is_single:
            return True
        names = [value for letter, value in options if letter == naming]
        return not all(map(self._assign_unknown, names + [word.shape for word in operands[named_operands]]))

    def _assign_unknown(self, target: str) -> bool:
        """Records that a variable gets an unknown value. Returns False unless `target` is a plain name."""
        if found := _NAME.fullmatch(target):
            self._variables.assign(found[1])
        return bool(found)

    def _declaration_evaluates(self, word: Word, may_be_array: bool) -> bool:
        target, _, value = word.shape.partition("=")
        if word.splits or not _NAME.fullmatch(target.removesuffix("+")):
            return True
        self._assignment(word)
        return may_be_array and value.startswith(("(", UNKNOWN))  # text in round brackets is read as a list again


def _split_options(arguments: Sequence[Word], valued: str) -> tuple[list[tuple[str, str]], list[Word]] | None:
    """A builtin's options, with their values, and its operands. None if an expansion could add an option."""
    options, rest = [], list(arguments)
    while rest and rest[0].shape.startswith(("-", "+", UNKNOWN)):
        word = rest.pop(0)
        if word.text == "--":
            break
        if not word.known:
            return None
        for at, letter in enumerate(word.text[1:], 2):
            value = word.text[at:] if letter in valued else ""
            if letter in valued and not value and rest:
                if not rest[0].is_single:
                    return None
                value = rest.pop(0).text
            options.append((letter, value))
            if letter in valued:
                break
    return options, rest


def _tests_a_subscript(arguments: Sequence[Word]) -> bool:
    """Whether one word can be `-v`, or zsh's `-t`, and the next a name with a subscript. A wildcard can give both."""
    may_be_flag = re.compile(r"-[tv]$|-?[tv]?\0")
    if any(word.expands and may_be_flag.match(word.shape) for word in arguments):
        return True
    return any(
        may_be_flag.match(flag.text) and re.search(r"[\[\0]", name.shape) and not _NAME.fullmatch(name.text)
        for flag, name in pairwise(arguments)
    )


def _test_words(node: Node) -> Iterator[Node]:
    """A test's words in order. The parser's grouping of them is not the shell's."""
    for child in node.children:
        if child.type.endswith("_expression") or child.type == "redirected_statement":
            yield from _test_words(child)
        else:
            yield child
