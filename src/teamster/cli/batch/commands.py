"""Templates for `setup` and `verify`, in which a column's value is never code.

The shell gets the values as arguments, and each placeholder becomes a quoted variable. So the shell's parser never sees
a value. What is left to refuse is a line that would itself run a variable's text, as `eval` does.
"""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from teamster.cli.batch.templates import Template
from teamster.control import shell
from teamster.control.words import UNKNOWN, Word, program, source_of
from teamster.control.wrappers import SHELLS, unwrap

_MAX_VALUE_BYTES = 100_000  # Linux takes 128 KiB in one argument
_VARIABLE = "teamster_"
_INTERPRETER = re.compile(r"(pyw?|pythonw?|pypy|perl|ruby|node|bun|php|lua|rscript|osascript)[\d.]*")
_CODE_OPTION = re.compile(r"-[a-zA-Z]*[ceEpr]|--eval|--print")
_RUNS_ITS_ARGUMENTS = frozenset({"ssh", "parallel", "cmd", "powershell", "pwsh"})
_OUTER_VARIABLE = re.compile(r"\$(?:([A-Z]\w*)|\{([A-Z]\w*)(?::?-[\w./-]*)?\})")
_SET_BY_THE_SHELL = re.compile(r"BASH\w*|REPLY|OPTARG|MAPFILE|PWD|OLDPWD|DIRSTACK")
_UNQUOTABLE = "in arithmetic, ${...} or $'...', after a backslash, or in a quoted here-document or one with backticks"
_ADVICE = "Pass the value as an argument instead, as in: ./check.sh {column}, or: sh -c 'test -f \"$1\"' sh {column}"


class CommandTemplate:
    """A shell line, or a program with its arguments. Raises `ValueError` if a value could be run."""

    def __init__(self, command: str | Sequence[str], known: Collection[str]) -> None:
        self._is_line = isinstance(command, str)
        self._words = [Template.parse(word, known) for word in ([command] if isinstance(command, str) else command)]
        self.columns = tuple(dict.fromkeys(column for word in self._words for column in word.columns))
        if not self.columns:
            return
        if not self._is_line:
            self._script = " ".join(map(self._quoted_word, self._words))
        elif os.name == "nt":
            raise ValueError("cmd cannot keep a value apart from code; in a TOML file, give a list of arguments")
        else:
            self._script = self._quoted_line(self._words[0])
        if reason := _runs_a_value(_without_outer_variables(self._script)):
            raise ValueError(f"a column's value could be run as code, since {reason}. {_ADVICE}")

    def fill(self, value_of: Callable[[str], str]) -> str | list[str]:
        for column in self.columns:
            if len(value_of(column).encode()) > _MAX_VALUE_BYTES:
                raise ValueError(f"{{{column}}} is over {_MAX_VALUE_BYTES:,} bytes, which is too long for a command")
        if not self._is_line:
            return [word.fill(value_of) for word in self._words]
        if not self.columns:
            return self._words[0].fill(value_of)
        # Named variables, since `$1` means something else in a function or after `shift`.
        names = " ".join(f"{_VARIABLE}{number}=${{{number}}}" for number in range(1, len(self.columns) + 1))
        return ["/bin/sh", "-c", f"{names}; set --; {self._script}", "sh", *map(value_of, self.columns)]

    def _variable(self, column: str) -> str:
        return f"${{{_VARIABLE}{self.columns.index(column) + 1}}}"

    def _quoted_word(self, word: Template) -> str:
        texts = tuple(text and shlex.quote(text) for text in word.texts)
        return Template(texts, word.columns).fill(lambda column: f'"{self._variable(column)}"') or "''"

    def _quoted_line(self, line: Template) -> str:
        """Each placeholder as its variable, in the quotes that make it one word where it stands."""
        root = Parser(Language(tree_sitter_bash.language())).parse(line.fill(self._variable).encode()).root_node
        script, end = "", 0
        for text, column in zip(line.texts, line.columns, strict=False):
            variable, start = self._variable(column), end + len(text.encode())
            end = start + len(variable)
            node = root.descendant_for_byte_range(start, end)
            if node is None or (quoting := _quoting(node)) is None:
                raise ValueError(f"{{{column}}} cannot stand {_UNQUOTABLE}. {_ADVICE}")
            script += text + quoting.format(variable)
        return script + line.texts[-1]


def _quoting(node: Node) -> str | None:
    outer = [each.type for each in _ancestors(node)]
    if {"arithmetic_expansion", "expansion", "subscript"} & set(outer):
        return None
    if outer[:1] == ["heredoc_body"] and node.parent and re.search(r"(?<!\\)`", source_of(node.parent)):
        return None  # the parser does not see backticks here, so the quoting is unknown
    if node.type == "expansion":
        return "{}" if outer[0] in ("string", "heredoc_body") else '"{}"'
    return {"raw_string": "'\"{}\"'", "comment": "{}"}.get(node.type)


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def _runs_a_value(script: str) -> str | None:
    """Why the script may run a value. It judges the whole line, since a value can travel by a variable or a pipe."""
    line = shell.parse(script, None)
    if line.unclear:
        return line.unclear
    targets = [each.target for each in line.redirections if each.writes]
    targets += [word for each in line.commands if program(each.words[0]) == "tee" for word in each.words[1:]]
    written = {os.path.normpath(word.text) for word in targets}
    in_document = re.search(rf"(?s)<<.*\n.*\{{{_VARIABLE}", script)
    for command in line.commands:
        words, name = command.words, program(command.words[0])
        run = words if name in (*SHELLS, ".", "source") else words[:1]
        if written & {os.path.normpath(word.text) for word in run}:
            return "the line runs a file that it writes"
        # Any word may be the program, as after `uv run` or `docker exec`.
        for at, word in enumerate(words):
            if _takes_code(words[at:], is_first=at == 0) or (in_document and _INTERPRETER.fullmatch(program(word))):
                return f"`{program(word)}` would read it as a program"
            if program(word) in SHELLS and unwrap(words[at:]).scripts:  # the rest are that script's arguments
                break
    return None


def _without_outer_variables(script: str) -> str:
    """A variable such as `$PYTHON`, which the line never sets, holds no column's value."""

    def replace(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        is_set = _SET_BY_THE_SHELL.fullmatch(name) or re.search(rf"(?<![\w$])(?<!\$\{{){name}\b|{name}:?=", script)
        stand_in = "sh" if name == "SHELL" else name.lower() if _INTERPRETER.fullmatch(name.lower()) else "0"
        return found[0] if is_set else stand_in

    return _OUTER_VARIABLE.sub(replace, script)


def _takes_code(words: tuple[Word, ...], is_first: bool) -> bool:
    name, texts = program(words[0]), [word.text for word in words[1:]]
    if name in SHELLS:
        operand = next((text for text in texts if not text.startswith(("-", "+"))), "")
        scripts = unwrap(words).scripts
        return operand.startswith(UNKNOWN) or any(map(_runs_a_value, scripts))
    if _INTERPRETER.fullmatch(name):
        own = texts[: texts.index("-m")] if "-m" in texts else texts
        joined = any(UNKNOWN in text and _CODE_OPTION.match(text) for text in own[:1])
        return joined or any(_CODE_OPTION.fullmatch(flag) and UNKNOWN in text for flag, text in pairwise(own))
    if is_first and name in ("awk", "gawk", "mawk", "sed"):  # both can run shell commands
        valued = ("-f",) if name == "sed" else ("-f", "-v", "-F")
        operands = [text for flag, text in pairwise(["", *texts]) if flag not in valued and not text.startswith("-")]
        programs = [text for flag, text in pairwise(texts) if flag == "-e"] or ([] if "-f" in texts else operands[:1])
        return any(UNKNOWN in text for text in programs)
    return is_first and name in _RUNS_ITS_ARGUMENTS and any(UNKNOWN in text for text in texts)
