"""Shell lines that are known to change nothing."""

from __future__ import annotations

import os
import re

from teamster.control.shell import Command, parse
from teamster.control.words import is_system_program, program

# No argument makes these write or run anything.
_ALWAYS = frozenset(
    """: basename cat cd cksum cmp column comm cut df diff dirname du echo egrep expand expr false fgrep fold grep head
    id jq ls md5sum nl nproc od paste ps pwd readlink realpath rev seq sha1sum sha256sum sha512sum sleep stat tac tail
    tr true type uname wc which whoami""".split()  # noqa: SIM905
)
# The short options and the long ones that write or run something.
_UNLESS = {
    "base64": ("o", "output"),
    "file": ("CzZ", "compile uncompress"),
    "rg": ("z", "pre hostname-bin search-zip"),
    "sort": ("oT", "output compress-program temporary-directory"),
    "tree": ("oR", ""),
}
_FIND_ACTIONS = ("-delete", "-exec", "-ok", "-fprint", "-fls")
_GIT_LOOKING = frozenset(
    """blame cat-file describe diff diff-tree for-each-ref grep log ls-files ls-tree merge-base rev-list rev-parse
    shortlog show show-ref status""".split()  # noqa: SIM905
)
_GIT_LISTING = {
    "branch": r"(-[arv]+|--(all|remotes|verbose|show-current|no-color) ?| )*(--list( [^- ]\S*)*)?",
    "config": r"(--(global|local) )?(-l|--list|--get(-all|-regexp)? [^- ]\S*)",
    "reflog": r"(show)?",
    "remote": r"(-v|--verbose|get-url [^- ]\S*)?",
    "stash": r"list",
    "tag": r"((-l|--list)( [^- ]\S*)*)?",
    "worktree": r"list",
}
_SED_ADDRESS = r"(\d+|\$|/[^/\\\[\n]*/)"
_SED_STEP = rf"({_SED_ADDRESS}(,({_SED_ADDRESS}|\+\d+))?)?([pdq=]|s/[^/\\\[\n]*/[^/\\\n]*/[gpI]*)"
_SED_SCRIPT = re.compile(rf"{_SED_STEP}(; ?{_SED_STEP})*;?")


def is_read_only(command: str) -> bool:
    """True only if every command of the line is known to be harmless, and nothing is redirected into a file."""
    line = parse(command, os.sep)
    if line.unclear or line.indirect or not line.commands:
        return False
    for redirection in line.redirections:
        # Bash opens a connection for /dev/tcp and /dev/udp.
        if redirection.writes or not redirection.target.known or redirection.target.text.startswith("/dev/"):
            return False
    return all(_only_looks(each) for each in line.commands)


def _only_looks(command: Command) -> bool:
    if command.settings or not is_system_program(command.words[0]):
        return False
    name, arguments = program(command.words[0]), command.words[1:]
    if command.neutral or name in _ALWAYS:
        return name != "nohup"  # it may create nohup.out
    # An expansion could turn out to be an option. A wildcard after a fixed start cannot.
    if not all(word.known or ("\0" not in word.text and re.match(r"[\w./]", word.text)) for word in arguments):
        return False
    texts = [word.text for word in arguments]
    if name in _UNLESS:
        return not _has_option(texts, *_UNLESS[name])
    match name:
        case "find":
            return not any(text.startswith(_FIND_ACTIONS) for text in texts)
        case "git":
            return _git_only_looks(texts)
        case "sed":
            rest = [text for text in texts if not re.fullmatch(r"-[nEr]+|--quiet", text)]
            rest = rest[1:] if rest[:1] == ["-e"] else rest
            return bool(rest and _SED_SCRIPT.fullmatch(rest[0])) and not any(text.startswith("-") for text in rest)
        case "uniq":  # a second operand is its output
            operands = sum(text == "-" or not text.startswith("-") for text in texts)
            return operands < 2 and "--" not in texts and all(word.known for word in arguments)
        case "printf":
            return bool(texts) and not texts[0].startswith("-") and not re.search(r"%[^a-zA-Z%]*n", texts[0])
        case "test":
            return "-v" not in texts
        case "date":
            return all(text.startswith("+") or text in ("-u", "-I", "-R") for text in texts)
        case "command":
            return texts[:1] in (["-v"], ["-V"])
    return False


def _git_only_looks(texts: list[str]) -> bool:
    while texts[:1] in (["--no-pager"], ["--no-optional-locks"], ["-C"]):
        texts = texts[2 if texts[0] == "-C" else 1 :]
    if not texts:
        return False
    action, *rest = texts
    if action in _GIT_LISTING:
        return re.fullmatch(_GIT_LISTING[action], " ".join(rest)) is not None
    acting = "output ext-diff textconv filters open-files-in-pager show-signature help"
    return action in _GIT_LOOKING and not _has_option(rest, "O", acting)


def _has_option(texts: list[str], letters: str, names: str) -> bool:
    for text in texts:
        if text.startswith("--"):
            given = text[2:].partition("=")[0]
            if given and any(name.startswith(given) for name in names.split()):  # long options may be shortened
                return True
        elif text.startswith("-") and set(letters) & set(text):
            return True
    return False
