"""Shell lines that are known to change nothing."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from itertools import cycle, islice, pairwise

from teamster.control import read_only_programs as programs
from teamster.control.shell import Command, Folders, parse
from teamster.control.text_scripts import awk_only_prints, sed_only_prints
from teamster.control.windows_shells import Shell
from teamster.control.words import UNKNOWN, Word, git_arguments, is_system_program, program
from teamster.control.wrappers import unwrap

_MAX_MATCHES = 5000
_HARMLESS_SETTING = re.compile(r"(GIT_)?PAGER=(cat)?|GIT_OPTIONAL_LOCKS=0")
_ODD_START = re.compile(r"[-+;{@%\0]")
"""How an option starts, or a word that means something to find or xargs."""
_PLAIN_WILDCARD = re.compile(r"(\*+[./_]|[\w./])[\w./*-]*")
_FIND_ACTIONS = ("-delete", "-ok", "-fprint", "-fls", "-files0-from")
_XARGS_OPTIONS = re.compile(r"( -[0rt]+| --null| --no-run-if-empty| -[0r]*([adnLP] ?[^- ]\S*|I ?(\{\}|[%@])))*")
# Options that often stand before `--`. After any other, `--` may be the option's value.
_WITHOUT_VALUE = re.compile(r"-\d+|--\w[\w-]*=.*|--(cached|follow|name-only|name-status|oneline|staged|stat)")


def is_read_only(command: str, cwd: str | None = None, shells: Sequence[Shell] = (Shell.BASH,)) -> bool:
    """True only if every command of the line is known to be harmless, and nothing is redirected into a file.

    With `cwd`, the disk is asked whether a wildcard such as `*.py` can give an option.
    """
    line = parse(command, cwd, shells)
    if line.unclear or line.indirect or not line.commands:
        return False
    for redirection in line.redirections:
        if redirection.writes or any(map(_may_be_device, line.variables.possible(redirection.target))):
            return False
    # A loop's wildcard may have been expanded in another folder than the one in which its variable is used.
    folders = frozenset(folder for each in line.commands for folder in each.folders)
    return all(
        _command_is_read_only(each, arguments, folders)
        for each in line.commands
        for arguments in line.variables.readings(each.words[1:])
    )


def _may_be_device(target: Word) -> bool:
    """Whether a redirection may name a device. Bash opens a network connection for /dev/tcp and /dev/udp."""
    start, unknown, _ = target.shape.partition(UNKNOWN)
    if target.expands and target.text.startswith("*") and not target.splits:
        return False
    return start.startswith("/dev/") or (bool(unknown) and "/dev/".startswith(start))


def _command_is_read_only(command: Command, arguments: Sequence[Word], folders: Folders) -> bool:
    name = re.sub(r"^python[23](\.\d+)?$", "python", program(command.words[0]))
    settings = [each for each in command.settings if not (name == "read" and each.startswith("IFS="))]
    if not all(map(_HARMLESS_SETTING.fullmatch, settings)):
        return False
    if command.shell != Shell.BASH and re.search(programs.UNSAFE_ON_WINDOWS, name + _joined(arguments)):
        return False
    if command.words[0].text.lower() in programs.SAFE_ON_WINDOWS:
        return True
    if not is_system_program(command.words[0]):
        return False
    if not all(re.fullmatch(r" ?[-+]?[\d.]*", word.shape) for word in _numbers(name, arguments)):
        return False
    if command.neutral or name in programs.ALWAYS_SAFE:
        return name != "nohup"  # it may create nohup.out
    if any(name in names and _matches_form(form, arguments) for form, names in programs.VERSION_OR_HELP.items()):
        return True
    # These three stop at their first operand, so what follows may be anything.
    match name:
        case "awk" | "gawk" | "mawk" | "nawk":
            return _awk_is_read_only(arguments)
        case "printf":  # `-v` and `%n` assign to a variable
            form = next((word for word in arguments if word.text != "--"), Word(UNKNOWN))
            return form.known and not re.search(r"^-v|%[^a-zA-Z%\\]*[hjlLtz]*n", form.text)
        case "xargs":  # the command that it runs is checked by itself
            inner = unwrap(command.words).commands
            options = command.words[1 : 1 - len(inner[0])] if inner else command.words[1:]
            return all(word.known for word in options) and bool(_XARGS_OPTIONS.fullmatch(_joined(options)))
    if any(_may_be_option(word, folders) for word in _before_end_of_options(name, arguments)):
        return False
    texts = [word.text for word in arguments]
    if name in programs.UNSAFE_OPTIONS:
        return not _has_option(texts, *programs.UNSAFE_OPTIONS[name], programs.TAKES_VALUE.get(name, ""))
    if name in programs.ONE_OPERAND:
        return _has_one_operand(arguments, *programs.ONE_OPERAND[name])
    match name:
        case "find":
            # The commands of `-exec` were found before the variables were filled in, and must not have moved.
            written, filled = (unwrap((command.words[0], *words)).commands for words in (command.words[1:], arguments))
            same = list(map(len, written)) == list(map(len, filled))
            return same and not any(text.startswith(_FIND_ACTIONS) for text in texts)
        case "git":
            return _git_is_read_only(tuple(arguments))
        case "python":
            return _python_is_read_only(arguments, folders)
        case "sed":
            return _sed_is_read_only(arguments)
    return name in programs.FORMS and _matches_form(programs.FORMS[name], arguments)


def _numbers(name: str, arguments: Sequence[Word]) -> Sequence[Word]:
    """The arguments that a builtin takes for numbers. zsh evaluates them, so a subscript in one can run a command."""
    if name == "read":
        return [Word(UNKNOWN)] if any(re.match(r"-\w*t", word.text) for word in arguments) else []
    if name != "printf":
        return arguments if name in ("break", "continue", "exit") else []
    form, *values = [word for word in arguments if word.text != "--"] or [Word("")]
    fields = re.findall(r"%([^a-zA-Z]*[a-zA-Z])", form.text.replace("%%", ""))
    if all(re.fullmatch(r"[^*]*[bcqs]", field) for field in fields):
        return []
    in_order = all(word.is_single for word in values) and not re.search(r"[*$]", "".join(fields))
    return [word for word, field in zip(values, cycle(fields)) if not in_order or field[-1] not in "bcqs"]


def _joined(words: Sequence[Word]) -> str:
    """The text that forms match: a blank before each word, none inside one, and UNKNOWN after an unknown word."""
    return "".join(" " + re.sub(r"\s|^$", "?", word.text) + ("" if word.known else UNKNOWN) for word in words)


def _matches_form(form: str, words: Sequence[Word]) -> bool:
    """Whether the words match a form. An option's value that may become several words never does."""
    spills = any(
        option.text.startswith(("--sort", "--format", "--file", "-C", "-d", "-f", "-r")) and not word.is_single
        for option, word in pairwise(words)
    )
    return not spills and re.fullmatch(form, _joined(words)) is not None


def _before_end_of_options(name: str, arguments: Sequence[Word]) -> Sequence[Word]:
    action = "".join(word.text for word in git_arguments(tuple(arguments))[:1])
    if not (name in programs.UNSAFE_OPTIONS or name == "sed" or (name == "git" and action in programs.GIT_TAKES_PATHS)):
        return arguments
    previous = ""
    for at, word in enumerate(arguments):
        if word.text == "--" and (not previous.startswith("-") or _WITHOUT_VALUE.fullmatch(previous)):
            return arguments[:at]
        previous = word.text
    return arguments


def _may_be_option(word: Word, folders: Folders) -> bool:
    """Whether the shell can expand the word into an option, or into the end of `find -exec`."""
    if word.known:
        return False
    fixed_start = re.match(r"[\w./]", word.text) if word.expands else not _ODD_START.match(word.text)
    if not word.splits and (fixed_start or re.match(r"--\w[\w-]*=", word.text)):
        return False
    if None in folders or not _PLAIN_WILDCARD.fullmatch(word.text) or (word.splits and "**" in word.text):
        return True
    if os.name == "nt" and word.text.startswith("/"):  # Git Bash has a root of its own
        return True
    # A file's name may start with a dash. Held by a variable with no quotes, the name is also split and expanded again.
    pattern = word.text if word.splits else word.text.partition("/")[0]
    for folder in folders:
        names = list(islice(glob.iglob(pattern, root_dir=folder, include_hidden=True), _MAX_MATCHES))
        splits = word.splits and any(re.search(r"[\s*?\[(]", name) for name in names)
        if splits or len(names) == _MAX_MATCHES or any(map(_ODD_START.match, names)):
            return True
    return False


def _has_option(texts: Sequence[str], letters: str, names: str, valued: str = "") -> bool:
    for text in texts:
        if text.startswith("--"):
            given = text[2:].partition("=")[0]
            if given and any(name.startswith(given) for name in names.split()):  # long options may be shortened
                return True
        elif text.startswith("-") and set(letters) & set(re.split(f"[{valued}]", text)[0] if valued else text):
            return True
    return False


def _has_one_operand(arguments: Sequence[Word], plain: str, numbered: str) -> bool:
    rest = re.sub(rf" (?:{plain}|-[{numbered}] \d+)(?= |$)", "", _joined(arguments))
    return all(word.is_single for word in arguments) and re.fullmatch(r"( -| [^- ]\S*)?", rest) is not None


def _git_is_read_only(arguments: tuple[Word, ...]) -> bool:
    call = git_arguments(arguments)
    if not call or not call[0].known or not _matches_form(programs.GIT_OPTIONS, arguments[: -len(call)]):
        return False
    action, rest = call[0].text, call[1:]
    texts = [word.text for word in rest if not re.fullmatch(r"--text|--filter=.*", word.text)]  # no abbreviations
    if _has_option(texts, "O" if action == "grep" else "", programs.GIT_UNSAFE_OPTIONS):
        return False
    return action in programs.GIT_READ_ONLY or (
        action in programs.GIT_FORMS and _matches_form(programs.GIT_FORMS[action], rest)
    )


def _python_is_read_only(arguments: Sequence[Word], folders: Folders) -> bool:
    module = arguments[1].text if len(arguments) > 1 and arguments[0].text == "-m" else ""
    if module not in programs.PYTHON_MODULES or not _matches_form(programs.PYTHON_MODULES[module], arguments[2:]):
        return False
    # `-m` imports from the current folder first, so a `json.py` there would run.
    taken = {"pip", *sys.stdlib_module_names}
    names = (name for folder in folders for name in glob.iglob("*", root_dir=folder))
    return None not in folders and taken.isdisjoint(name.partition(".")[0].lower() for name in names)


def _sed_is_read_only(arguments: Sequence[Word]) -> bool:
    scripts: list[Word] = []
    words = iter(arguments)
    for word in words:
        if re.fullmatch(r"-[nErsuz]*e|--expression", word.text):
            scripts.append(next(words, Word(UNKNOWN)))
        elif word.text == "--" and scripts:
            break
        elif re.match(r"(?s)-.", word.text):
            if not re.fullmatch(r"-[nErsuz]+|--(quiet|silent|regexp-extended)", word.text):
                return False
        elif not scripts:
            scripts.append(word)
    return bool(scripts) and all(script.known and sed_only_prints(script.text) for script in scripts)


def _awk_is_read_only(arguments: Sequence[Word]) -> bool:
    words = iter(arguments)
    for word in words:
        if word.text in ("-F", "-v"):
            word = next(words, Word(UNKNOWN, splits=True))
        elif not word.text.startswith(("-F", "-v")):
            connects = any(operand.text.startswith("/inet") for operand in words)  # gawk's name for the network
            return word.known and not word.text.startswith("-") and not connects and awk_only_prints(word.text)
        if not word.is_single:
            return False
    return False
