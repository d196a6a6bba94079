"""Finds the command of a call. Rules judge it, so a command that may have been read only in part counts as unstated."""

import re
import shlex
from typing import Any

from teamster.model.patterns import lazy_pattern
from teamster.wire.fields import text, texts
from teamster.wire.framing import Frame
from teamster_adapters.acp.tool_input import FOLDER_KEYS, by_plain_key, folder_in, kind_named
from teamster_adapters.tool_calls import in_folder

_COMMAND = ("command", "cmd", "commandline", "commands")
_ARGUMENTS = ("args", "arguments", "argv", "params", "parameters")
_SHELL_OPTION = lazy_pattern(r"description|reason|justification|timeout\w*")
# The keys that say why or how a command runs, with those of codex-acp's approvals.
_REMARK = lazy_pattern(
    r"\w*(description|reason(ing)?|justification|explanation|purpose|summary|title|risk(level)?|id|permissions|mode)"
    r"|\w*(timeout|wait)\w*|thought|intent(ion)?|label"
    r"|parsedcmd|commandactions|prefixrule|proposed\w+|availabledecisions"
)
_TAGS = ("type", "kind", "variant", "tool", "toolname", "source", "status")
_PART = lazy_pattern(
    r"arg|param|flag|opt|std|input|script|code|env|cmd|command|exec|program|shell|interpreter|lang|fix|extra|pipe"
    r"|redirect|target|path|file|dir|folder|cwd|before|after|then|setup"
)
_SHELL = r"(/usr)?(/bin/)?(ba|z|da)?sh"
_SELF_CONTAINED = lazy_pattern(r"""(?:[^'"\\`<\n{]|'[^'\n\\]*'|"[^"\\`$\n]*")*+""")
_QUOTED_TITLE = lazy_pattern(r"(?:(?:Run|Running|Execute|Bash|Shell):? )?`([^`]+)`|\$ (.+)", re.DOTALL)
# The model writes the folder and the description, so neither may hold what would blur the line between them.
_FOLDER_NOTE = lazy_pattern(
    r"\[(?:current working directory|in) ([^][$`;&|<>()\n]+)\](?: \([^]\n]*\))?(?: \[background\])?"
)


def command_in(arguments: Frame) -> str | None:
    """The fields that name a command, as a shell line. None if one of them cannot be read."""
    more = [arguments[key] for key in _ARGUMENTS if arguments.get(key) and type(arguments[key]) is not dict]
    found = [_with_arguments(_command(key, arguments[key]), more) for key in _COMMAND if arguments.get(key)]
    return _joined(list(dict.fromkeys(found))) if found else None


def whole_command_in(arguments: Frame) -> str | None:
    """As `command_in`, but None if another field may add to what runs."""
    command = command_in(arguments)
    return command if command and not any(_may_add(key, arguments, command) for key in arguments) else None


def leaves_unchanged(arguments: Frame, command: str) -> bool:
    """Whether a command that an earlier frame gave still stands beside these arguments."""
    return arguments.keys().isdisjoint(_COMMAND) and whole_command_in(arguments | {"command": command}) == command


def is_only_command(arguments: Frame) -> bool:
    """Whether the arguments leave little doubt that a call with no name runs a command."""
    others = arguments.keys() - {*_COMMAND, *FOLDER_KEYS, "args"}
    return bool(command_in(arguments)) and all(map(_SHELL_OPTION.fullmatch, others))


def _may_add(key: str, arguments: Frame, command: str) -> bool:
    value = arguments[key]
    if not value or type(value) not in (str, list, dict) or key in _COMMAND or _REMARK.fullmatch(key):
        return False
    if type(value) is dict:  # the fields of an envelope are among the arguments, and are judged there
        return not by_plain_key(value).items() <= arguments.items()
    if key in _ARGUMENTS or value == command or (key in FOLDER_KEYS and value == folder_in(arguments)):
        return False
    if (key == "shell" and re.fullmatch(_SHELL, text(value))) or (key in _TAGS and text(value).isidentifier()):
        return False
    # Beside a program's bare name, any text may be its arguments.
    return type(value) is list or len(command.split()) == 1 or bool(_PART.search(key))


def _command(key: str, given: Any) -> str | None:
    if type(given) is not list:
        return text(given) or None
    if key != "commands" and texts(given) == given and " " not in given[0]:
        is_line = len(given) == 3 and re.fullmatch(f"{_SHELL} -l?c", " ".join(given[:2]))
        return given[2] if is_line else shlex.join(given)
    return _joined([each if type(each) is str else _listed_command(by_plain_key(each)) for each in given])


def _listed_command(entry: Frame) -> str | None:
    command, folder = whole_command_in(entry), folder_in(entry)
    return in_folder(folder, command) if command and folder else command


def _with_arguments(command: str | None, more: list[Any]) -> str | None:
    if not (command and more):
        return command
    if len(more) > 1 or "\n" in command:
        return None
    if type(more[0]) is str:
        return None if more[0].lstrip().startswith(("[", "{")) else f"{command} {more[0]}"  # that may be JSON
    return f"{command} {shlex.join(more[0])}" if texts(more[0]) == more[0] else None


def _joined(lines: list[str | None]) -> str | None:
    if texts(lines) != lines:
        return None
    return lines[0] if len(lines) == 1 else "\n".join(map(_in_own_shell, texts(lines)))


def _in_own_shell(line: str) -> str:
    """Each line of a list runs by itself, so no open quote, here-document or `cd` may reach into the next line."""
    is_simple = _SELF_CONTAINED.fullmatch(line) and not re.search(r"\b(cd|pushd)\b", line)
    return line if is_simple else f"bash -c {shlex.quote(line)}"


def command_in_title(title: str, is_terminal: bool) -> str | None:
    """A title may describe a command or cut it short, so it counts only if it is marked as the command itself."""
    if _may_be_cut(title) or kind_named(title):
        return None
    found = _QUOTED_TITLE.fullmatch(title)
    return (found[1] or found[2]) if found else (title or None) if is_terminal else None


def arguments_shown(title: str, content: str) -> Frame:
    """The arguments of a command with no input, if its title and its first content bear each other out."""
    # Gemini CLI 0.72.0 has the command as the title, and the folder as the content.
    if (note := _FOLDER_NOTE.fullmatch(content)) and title not in ("", content) and not _may_be_cut(title):
        return {"command": title, "cwd": note[1]}
    # Hermes 0.19.0 has the command after a prompt sign as the content, and its start in the title.
    name, _, start = title.partition(": ")
    if content.startswith("$ ") and kind_named(name) and not _may_be_cut(command := content[2:]):
        cut = re.fullmatch(r"(.+)(?:\.\.\.|…)", start, re.DOTALL)
        if command == start or (cut and command.startswith(cut[1]) and command != cut[1]):
            return {"command": command}
    return {}


def _may_be_cut(words: str) -> bool:
    return "..." in words or "…" in words
