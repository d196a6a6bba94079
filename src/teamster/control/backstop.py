"""Detects plainly destructive commands. The aim is to catch accidents, so an unknown command counts as harmless."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from teamster.control.paths import is_within, may_be_within, resolve
from teamster.control.shell import Command, Folders, Line
from teamster.control.windows_shells import Shell, usual_name
from teamster.control.words import UNKNOWN, Word, git_arguments, program, with_home
from teamster.control.wrappers import unwrap

_DEVICE = re.compile(r"/dev/(?!(null|zero|full|u?random|tty|std(in|out|err))$|(fd|shm|pts|tcp|udp)/)[^\0]")
_POWER = frozenset({"shutdown", "reboot", "halt", "poweroff"})


def dangers(line: Line, cwd: str) -> Iterator[tuple[Command, str]]:
    """Each destructive command in the line, with a phrase that says what it does."""
    root = os.path.realpath(cwd)
    usual = [command if command.shell == Shell.BASH else _as_posix(command) for command in line.commands]
    downloads = any(program(command.words[0]) in ("curl", "wget") for command in usual)
    for command, same in zip(line.commands, usual, strict=True):
        if danger := "runs a download in a shell" if downloads and same.runs_input else _danger(same, root):
            yield command, danger
    for redirection in line.redirections:
        if redirection.writes and _DEVICE.match(redirection.target.text):
            yield Command((Word(">"), redirection.target), redirection.folders), "writes to a device"


def _as_posix(command: Command) -> Command:
    """A command of PowerShell or cmd, with the name and the options of the program that does its job elsewhere."""
    name = program(command.words[0])
    name = "mkfs" if name in ("format", "format-volume", "clear-disk") else usual_name(name) or name
    if name != "rm":
        runs_input = command.runs_input or name == "iex"
        return replace(command, words=(Word(name), *command.words[1:]), runs_input=runs_input)
    words = [Word(name)]
    for word in command.words[1:]:
        if re.fullmatch(r"(?i)-\w.*|(/[a-z])+", word.text):
            words += [Word("-r")] if re.match(r"(?i)-f?r|.*/s", word.text) else []
        else:
            words.append(replace(word, text=word.text.replace("\\", "/"), guess=""))
    return replace(command, words=tuple(words))


def _danger(command: Command, root: str) -> str | None:
    name, arguments = program(command.words[0]), command.words[1:]
    texts = [word.text for word in arguments]
    if texts in (["--help"], ["--version"]):
        return None
    home = os.path.realpath(os.path.expanduser("~"))
    if name == "rm" and _has_flag(texts, "rR", "--recursive"):
        for place in _places(arguments, command.folders, follow=False):
            if may_be_within(root, place) or may_be_within(home, place) or not is_within(place, root):
                return "removes the project, the home folder or something outside the project"
    if name == "find" and (
        "-delete" in texts or "rm" in (program(run[0]) for run in unwrap(command.words).commands if run)
    ):
        options = re.compile(r"-(?![HLP]$)|[(!]$")
        starts = list(takewhile(lambda word: not options.match(word.text), arguments)) or [Word(".")]
        if not all(is_within(place, root) for place in _places(starts, command.folders, follow=False)):
            return "removes something outside the project"
    recursive_change = name in ("chmod", "chown", "chgrp") and _has_flag(texts, "R", "--recursive")
    if recursive_change and any(
        may_be_within(home, place) for place in _places(arguments, command.folders, follow=True)
    ):
        return "changes the permissions of the whole system or home folder"
    if name.partition(".")[0] in ("mkfs", "mke2fs", "wipefs"):
        return "formats a disk"
    outputs = [text[3:] for text in texts if text.startswith("of=")]
    written = {"dd": outputs, "cp": texts[-1:], "tee": texts, "shred": texts}.get(name, [])
    if any(_DEVICE.match(posixpath.normpath(path)) for path in written):
        return "writes to a device"
    if name in _POWER or (name == "systemctl" and _POWER.intersection(texts)):
        return "shuts the machine down"
    return _git_danger([word.text for word in git_arguments(arguments)]) if name == "git" else None


def _git_danger(texts: list[str]) -> str | None:
    match texts:
        case ["push", *rest] if not _has_flag(rest, "n", "--dry-run"):
            if _has_flag(rest, "f", "--mirror") or any(text.startswith(("+", "--force")) for text in rest):
                return "overwrites history on a remote"
        case ["reset", *rest] if _has_flag(rest, "", "--hard"):
            return "discards uncommitted work"
        case ["clean", *rest]:
            flags = [re.sub(r"^(-[a-zA-Z]*?)e.*", r"\1", text) for text in rest]  # what follows -e is its value
            if _has_flag(flags, "f", "--force") and not _has_flag(flags, "n", "--dry-run"):
                return "removes untracked files"
    return None


def _has_flag(texts: list[str], letters: str, long: str) -> bool:
    options = texts[: texts.index("--")] if "--" in texts else texts
    return any(
        long.startswith(text) if text.startswith("--") else text.startswith("-") and set(letters) & set(text)
        for text in options
    )


def _alternatives(word: Word) -> list[str]:
    """The paths that the word's first braces expand to. Later braces only choose within those paths."""
    path = word.guess or word.text
    if not (word.expands and (braces := re.search(r"\{([^{}]*,[^{}]*)\}", path))):
        return [path]
    return [with_home(path[: braces.start()] + each + path[braces.end() :]) for each in braces[1].split(",")]


def _places(words: Sequence[Word], folders: Folders, follow: bool) -> Iterator[str]:
    for word, path in [(each, path) for each in words for path in _alternatives(each)]:
        if not path or path.startswith(("-", UNKNOWN)):
            continue
        if word.expands:  # treat `folder/*` as the folder
            path = re.sub(r"(^|/)(\.?\*+/?)+$", r"\1.", path)
        path = path.replace(UNKNOWN, "_")
        for folder in folders:
            if folder or os.path.isabs(path):
                parent, name = os.path.split(path)
                if follow or name in ("", ".", ".."):
                    yield resolve(path, folder or "")
                else:  # removing a link leaves its target alone
                    yield os.path.join(resolve(parent, folder or ""), name)
