"""What a shell line would run, read and write, found without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from teamster.control.evaluation import Evaluations
from teamster.control.paths import is_elsewhere, spellings
from teamster.control.variables import Variables
from teamster.control.windows_shells import Shell, as_bash, usual_name
from teamster.control.words import UNKNOWN, Word, is_system_program, program, read_word, source_of, unescape
from teamster.control.wrappers import unwrap

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Folders = frozenset[str | None]
"""The folders that the shell may be in. None stands for a folder that cannot be known."""
_Outcome = tuple[Folders, Folders]  # after success, and after any ending

_MAX_CHARS, _MAX_OPERATORS, _MAX_STEPS, _MAX_DEPTH, _MAX_FOLDERS = 200_000, 2000, 5000, 100, 8
_UNKNOWN_FOLDER: Folders = frozenset({None})
_STREAMS = re.compile(r"/dev/(null|stdin|stdout|stderr|tty|fd/[012])")
_HARMLESS_SETTING = re.compile(r"(LANG|LC_[A-Z]+|TZ|CI|NO_COLOR|FORCE_COLOR|TERM|COLUMNS)=")
# Names that a line uses for itself. Assigning to any other may change the environment of the commands that follow.
_LOCAL_VARIABLE = re.compile(
    r"(?!(c?d?path|fpath|\w+_proxy|npm_\w+)$)[a-z_][a-z0-9_]*"
    r"|[A-Z]|(BASE|BRANCH|COUNT|DIR|END|FILE|LOG|PATTERN|REPO|ROOT|SRC|START|TOTAL)S?"
)
_KEYWORDS = frozenset({"{", "}", "!", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac"})
_SIMPLE = ("command", "declaration_command", "unset_command")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_PROGRAM_ENDINGS = (".com", ".exe", ".bat", ".cmd", ".vbs", ".vbe", ".js", ".jse", ".wsf", ".wsh", ".msc")
_LOOPS = ("for_statement", "c_style_for_statement", "while_statement")


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[Word, ...]
    folders: Folders
    variables: tuple[str, ...] = ()
    """The variables set for this command, each as `NAME=value`."""
    neutral: bool = False
    """True if the command does nothing but run another command of the line, as `nice` does."""
    runs_input: bool = False
    """True if the command runs text that comes from a pipe or an expansion."""
    wrapper: Command | None = None
    """The command that runs this one, if the wrapper's words end with this one's."""
    shell: Shell = Shell.BASH

    @property
    def settings(self) -> tuple[str, ...]:
        """The variables that may change what the command runs."""
        return without_harmless(self.variables)


@dataclass(frozen=True, slots=True)
class Redirection:
    target: Word
    writes: bool
    folders: Folders


@dataclass(slots=True)
class Line:
    commands: list[Command] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    unclear: str = ""
    """Why `commands` and `redirections` may be incomplete. Empty if the line is fully understood."""
    too_big: bool = False
    indirect: bool = False
    """True if the line sets the environment or defines a function, either of which can change what a name runs."""
    variables: Variables = field(default_factory=Variables)


class _TooBig(Exception):
    pass


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def without_harmless(variables: Sequence[str]) -> tuple[str, ...]:
    return tuple(variable for variable in variables if not _HARMLESS_SETTING.match(variable))


def parse(text: str, cwd: str | None, shells: Sequence[Shell] = (Shell.BASH,)) -> Line:
    """All that the line may do, in any of the shells."""
    reader = _Reader()
    try:
        for shell in shells:
            reader.script_of(shell, text, frozenset({cwd}), 0)
        reader.finish()
    except (_TooBig, RecursionError):
        reader.line.unclear, reader.line.too_big = "it is too long or too deeply nested", True
    return reader.line


class _Reader:
    def __init__(self) -> None:
        self.line = Line()
        self._steps = self._chars = 0
        self._changes_folder = False
        self._shell = Shell.BASH
        self._evaluations = Evaluations(self.line.variables)

    def finish(self) -> None:
        """Judges what depends on the whole line: in a loop, a later assignment comes before an earlier use."""
        self._mark_unclear(self._evaluations.hidden_code())
        self.line.indirect |= self._sets_environment()

    def _sets_environment(self) -> bool:
        return not all(map(_LOCAL_VARIABLE.fullmatch, self.line.variables.assigned))

    def _mark_unclear(self, reason: str) -> None:
        self.line.unclear = self.line.unclear or reason

    def _step(self, depth: int, steps: int = 1) -> None:
        self._steps += steps
        if depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            raise _TooBig

    def script_of(self, shell: Shell, text: str, folders: Folders, depth: int) -> _Outcome:
        if len(text) > _MAX_CHARS:
            raise _TooBig
        if shell != Shell.BASH:
            text, plain = as_bash(text, shell)
            self._mark_unclear("" if plain else f"it is not a plain line for {shell}")
        outer, self._shell = self._shell, shell
        outcome = self.script(text, folders, depth)
        self._shell = outer
        return outcome

    def script(self, text: str, folders: Folders, depth: int) -> _Outcome:
        from tree_sitter import Parser

        self._chars += len(text)
        # The parser's time grows with the square of a pipeline's length.
        if self._chars > _MAX_CHARS or text.count("|") + text.count("<<") > _MAX_OPERATORS:
            raise _TooBig
        if UNKNOWN in text:
            self._mark_unclear("it runs text that is not known yet")
            text = text.replace(UNKNOWN, "${_}")
        if re.search(r"\S\\\n(\\\n)*+\S", text):  # the shell joins such a word, and the parser splits it
            self._mark_unclear("a word is split across lines")
            self.script(text.replace("\\\n", ""), folders, depth + 1)
        self._changes_folder |= bool(re.search(r"\b(cd|pushd|popd)\b", text))
        # Without the blank, the parser joins a line that starts with a backslash to the one before.
        source = text.replace("\n\\", "\n \\").encode(errors="replace")
        root = Parser(_bash()).parse(source).root_node
        if root.has_error:
            self._mark_unclear("its syntax is not understood")
        if re.search(r"[\x01-\x08\x0b-\x1f]|\\[ \t]#", text):
            self._mark_unclear("it has a character that shells read differently")
        return self._visit(root, folders, depth + 1)

    def _visit(self, node: Node, folders: Folders, depth: int, redirects: Sequence[Node] = ()) -> _Outcome:
        self._step(depth)
        depth += 1
        kind, children = node.type, node.named_children
        if kind in _SIMPLE:
            return self._simple(node, folders, depth, redirects)
        if kind == "redirected_statement" and (body := node.child_by_field_name("body")):
            return self._visit(body, folders, depth, [*(child for child in children if child != body), *redirects])
        # The parser hangs a redirection on the whole list or pipeline, though it belongs to the last command.
        if kind == "list" and len(children) > 1:
            passed, ended = self._visit(children[0], folders, depth)
            both = any(child.type == "&&" for child in node.children)
            last, after = self._visit(children[-1], passed if both else ended, depth, redirects)
            return (last if both else passed | last), ended | after
        if kind in ("pipeline", "negated_command") and children:
            for child in children[:-1]:
                ended = self._visit(child, folders, depth)[1]
                folders = ended if _is_compound(child) else folders
            folders |= self._visit(children[-1], folders, depth, redirects)[1]
            return folders, folders
        if kind.endswith("_redirect"):
            redirects, children = [node], []
        if redirects and self._redirect(redirects, folders, depth)[0]:
            self._mark_unclear("its syntax is not understood")
        if kind == "command_substitution" and source_of(node).lstrip().startswith(("`", "$`")):
            self._backquotes(source_of(node), folders, depth)
            return folders, folders
        self._inspect(node, folders, depth)
        if kind == "function_definition":
            self.line.indirect = self.line.variables.has_functions = True
            folders |= _UNKNOWN_FOLDER if self._changes_folder else frozenset()
        ended = seen = folders
        in_order = kind in ("program", "compound_statement", "do_group", *_SUBSHELLS)
        in_background = {child for child, following in pairwise(node.children) if following.type == "&"}
        for child in children:
            after = self._visit(child, ended if in_order else seen, depth)[1]
            ended = ended if child in in_background else after
            seen |= after
        if kind in _LOOPS and seen != folders and None not in folders:
            return self._visit(node, seen | _UNKNOWN_FOLDER, depth)
        result = folders if kind in _SUBSHELLS else ended if in_order else seen
        return result, result

    def _inspect(self, node: Node, folders: Folders, depth: int) -> None:
        """Notes what a node does apart from running its children."""
        kind, text = node.type, source_of(node)
        self._evaluations.note_syntax(node)
        # Inside double quotes, an expansion's single quotes quote nothing.
        if kind in ("word", "regex", "extglob_pattern") or (kind == "expansion" and "'" in text):
            self._unparsed(text, folders, depth)
        elif kind == "test_command" and not text.startswith("[[") and _has_shell_operator(node):
            self._mark_unclear("a test holds a shell operator")
            self.script("test " + text[1:], folders, depth)

    def _backquotes(self, text: str, folders: Folders, depth: int) -> None:
        for found in re.finditer(r"(?s)\\.|`((?:\\.|[^`\\])*+)`", text):
            if found[1]:
                self.script(unescape(found[1], "$`"), folders, depth)

    def _unparsed(self, text: str, folders: Folders, depth: int) -> None:
        """Finds the substitutions that the parser took for plain text."""
        bare = re.sub(r"(?s)\\.", "__", text)
        self._evaluations.note_unparsed(text)
        if start := re.search(r"`|[$<>]\(", bare):
            self._mark_unclear("a substitution is not understood")
            self._backquotes(text, folders, depth)
            if start[0] != "`":
                self.script(text[start.end() : bare.rfind(")")], folders, depth)

    def _redirect(self, nodes: Sequence[Node], folders: Folders, depth: int) -> tuple[list[Node], str | None]:
        """Records redirections. Returns the command's arguments that stand among them, and the text for its stdin."""
        arguments: list[Node] = []
        stdin_text = None
        for node in nodes:
            if node.type == "heredoc_redirect":
                arguments += node.children_by_field_name("argument")
                stdin_text = self._here_document(node, folders, depth)
                arguments += self._redirect(node.children_by_field_name("redirect"), folders, depth + 1)[0]
                continue
            operator = next((child.type for child in node.children if not child.is_named), "")
            operands = [child for child in node.named_children if child.type != "file_descriptor"]
            if operands and not operator.endswith("-"):
                first = operands.pop(0)
                self._visit(first, folders, depth)
                target = read_word(first)
                copies = operator.endswith("&") and re.fullmatch(r"\d+-?|-", target.text)
                if operator == ">&" and not copies and (not target.known or re.search(r"[$`(]", target.text)):
                    self._mark_unclear("the target of `>&` is expanded twice")
                if target.text.startswith("!") and ">" in operator:
                    self._mark_unclear("zsh reads `>!` as `>`")
                if operator == "<<<":
                    stdin_text = None if node.child_by_field_name("descriptor") else target.text
                elif not (copies or first.type == "process_substitution" or _STREAMS.fullmatch(target.text)):
                    self.line.redirections.append(Redirection(target, ">" in operator, folders))
            arguments += operands
        # With two sources of input, we do not work out which one wins.
        sources = sum(source_of(node).lstrip("0123456789").startswith("<") for node in nodes)
        return arguments, stdin_text if stdin_text is None or sources == 1 else f"{stdin_text}\n{UNKNOWN}"

    def _here_document(self, node: Node, folders: Folders, depth: int) -> str:
        quoted, text = False, ""
        own = [*node.children_by_field_name("argument"), *node.children_by_field_name("redirect")]
        for child in node.named_children:
            if child.type == "heredoc_start":
                quoted = bool(re.search(r"""['"\\]""", source_of(child)))
                if not re.fullmatch(r"""\\?[\w.-]+|'[^'\\]+'|"[^"\\]+\"""", source_of(child)):
                    self._mark_unclear("a here-document's end is not understood")
            elif child.type == "heredoc_body":
                text = source_of(child)
                if not quoted:
                    self._visit(child, folders, depth)
                    bare = re.sub(r"(?s)\\.", "", text)
                    self._backquotes(text, folders, depth)
                    self._evaluations.note_unparsed(text)
                    parsed = sum(
                        source_of(part).count("$(") for part in child.named_children if part.type != "heredoc_content"
                    )
                    if bare.count("$(") > parsed:
                        self._unparsed(text, folders, depth)
                    text = unescape(text, "$`") + (f"\n{UNKNOWN}" if re.search(r"[$`]", bare) else "")
            elif child not in own and self._visit(child, folders, depth)[1] != folders:
                self._mark_unclear("a change of folder follows a here-document's start")
        return text

    def _simple(self, node: Node, folders: Folders, depth: int, redirects: Sequence[Node]) -> _Outcome:
        own = [child for child in node.children if child.type.endswith("_redirect")]
        arguments, stdin_text = self._redirect([*own, *redirects], folders, depth)
        source = node.text or b""
        for before, after in pairwise(node.children):
            gap = source[before.end_byte - node.start_byte : after.start_byte - node.start_byte]
            if gap.replace(b"\\\n", b"").strip(b" \t") or not (gap or after in own):
                self._mark_unclear("its words are not understood")
        words: list[Word] = []
        settings: list[str] = []
        word_end = -1
        if node.type != "command":
            words.append(Word(source_of(node.children[0])))
        for child in [*node.children[len(words) :], *arguments]:
            if child.type.endswith("_redirect") or child.type == "comment":
                continue
            if child.type == "variable_assignment" and not words:
                settings.append(read_word(child).text)
                for part in child.named_children:
                    self._visit(part, folders, depth)
                continue
            self._visit(child, folders, depth)
            word = read_word(child.children[-1] if child.type == "command_name" and child.children else child)
            if child.start_byte == word_end:  # the parser splits `'a'\b` in two
                first = words.pop()
                word = Word(first.text + word.text, first.expands or word.expands, splits=first.splits or word.splits)
            if not (word.text == "0" and any(other.start_byte == child.end_byte for other in (*own, *redirects))):
                words.append(word)
                word_end = child.end_byte
        return self._run(tuple(words), tuple(settings), stdin_text, folders, depth, node)

    def _run(
        self,
        words: tuple[Word, ...],
        variables: tuple[str, ...],
        stdin_text: str | None,
        folders: Folders,
        depth: int,
        node: Node,
        wrapper: Command | None = None,
    ) -> _Outcome:
        self._step(depth, 1 + len(words) // 10)
        self._evaluations.note_command(words, variables, node)
        if not words:
            return folders, folders
        if words[0].text in _KEYWORDS:  # as after `time`, where the parser expects a plain command
            self._mark_unclear("its syntax is not understood")
            return self._run(words[1:], variables, stdin_text, folders, depth + 1, node)
        if not words[0].known:
            self._mark_unclear("a command's name is not known yet")
        name, inner = program(words[0]), unwrap(words)
        scripts = [*inner.scripts, *([UNKNOWN if stdin_text is None else stdin_text] if inner.reads_script else [])]
        settings = without_harmless(variables)
        neutral = inner.neutral and is_system_program(words[0]) and not settings
        runs_input = any(script.strip() == UNKNOWN for script in scripts)
        wrapper = wrapper if wrapper and wrapper.words[-len(words) :] == words else None
        self.line.commands.append(own := Command(words, folders, variables, neutral, runs_input, wrapper, self._shell))
        self._mark_unclear("" if inner.certain else f"the arguments of `{name}` are not understood")
        self.line.indirect |= self._shell == Shell.CMD and _is_in_folder(words[0].text, folders)
        if self._shell != Shell.BASH and re.fullmatch(
            r"(cd|pushd|popd)|cd[.\\].*|\w:", usual_name(name) or words[0].text
        ):
            folders |= _windows_folders(words, folders)
            return folders, folders
        if name in ("cd", "pushd", "popd"):
            return _change_folder(words, folders, self.line.indirect or self._sets_environment() or bool(settings))
        start = _UNKNOWN_FOLDER if inner.moves else folders
        outcomes = [
            self._run(command, inner.settings, stdin_text, start, depth + 1, node, own) for command in inner.commands
        ]
        outcomes += [self.script_of(inner.shell, script, start, depth + 1) for script in scripts]
        if outcomes and name in ("eval", "command", "builtin", "time", "source", "."):
            return outcomes[-1]
        return folders, folders


def _has_shell_operator(test: Node) -> bool:
    """Whether `[ ... ]` holds an operator such as `>` or `&&`, which the parser wrongly takes for part of the test."""
    if test.type in ("string", "raw_string", "command_substitution"):
        return False
    if not test.children:
        return bool(re.search(r"[<>|;&\n]", source_of(test)))
    lines = any(before.end_point[0] != after.start_point[0] for before, after in pairwise(test.children))
    return lines or any(map(_has_shell_operator, test.children))


def _is_compound(member: Node) -> bool:
    """Whether a pipeline's member is a list. The parser wrongly puts `a` inside the pipeline in `a && b 2>&1 | c`."""
    while member.type == "redirected_statement" and (body := member.child_by_field_name("body")):
        member = body
    return member.type in ("list", "pipeline")


def _is_in_folder(name: str, folders: Folders) -> bool:
    """cmd looks in the current folder first, so a `git.bat` there stands in for git."""
    if re.search(r"[./\\]", name):
        return False
    files = (os.path.join(folder or "", name + ending) for folder in folders for ending in _PROGRAM_ENDINGS)
    return None in folders or any(map(os.path.isfile, files))


def _windows_folders(words: tuple[Word, ...], folders: Folders) -> Folders:
    """Where PowerShell or cmd may move to. Either may also stay, as cmd does for a folder on another drive."""
    paths = [word.text.replace("\\", "/") for word in words[1:] if word.text.lower() != "/d"]
    if len(paths) != 1 or re.search(
        r"[*?\[~]|^[^/]{2,}:|:(?!/)", paths[0]
    ):  # a wildcard, or one of PowerShell's drives
        return _UNKNOWN_FOLDER
    return _change_folder((words[0], Word(paths[0])), folders, False)[0]


def _change_folder(words: tuple[Word, ...], folders: Folders, indirect: bool) -> _Outcome:
    operands = [word for word in words[1:] if word.text not in ("--", "-L", "-P")]
    if not operands and words[0].text == "cd":
        operands = [Word(os.path.expanduser("~"))]
    if len(operands) != 1 or len(folders) > _MAX_FOLDERS or operands[0].text.startswith(("-", "+")):
        return _UNKNOWN_FOLDER, folders | _UNKNOWN_FOLDER
    target = operands[0].guess or operands[0].text
    if operands[0].expands or UNKNOWN in target or any(is_elsewhere(target, folder or "") for folder in folders):
        return _UNKNOWN_FOLDER, folders | _UNKNOWN_FOLDER
    moved: Folders = frozenset(
        os.path.normpath(place) if folder or os.path.isabs(target) else None
        for folder in folders
        for place in spellings(target, folder or "")
    )
    if not operands[0].known or (indirect and not target.startswith(("/", "."))):  # CDPATH may lead elsewhere
        moved |= _UNKNOWN_FOLDER
    if any(word.text == "-P" for word in words):
        moved |= {os.path.realpath(os.path.join(folder, target)) for folder in folders if folder}
    return moved, moved if all(folder and os.path.isdir(folder) for folder in moved) else moved | folders
