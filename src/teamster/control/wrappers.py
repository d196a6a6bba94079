"""Programs that run another command, and where that command is among their arguments."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from teamster.control.windows_shells import WINDOWS_SHELLS, Shell, script_in
from teamster.control.words import UNKNOWN, Expansion, Word, program

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish"})
# Short options with a value, long ones with a value, and the number of operands before the command.
_WRAPPERS: dict[str, tuple[str, str, int]] = {
    "-": ("", "", 0),
    "builtin": ("", "", 0),
    "busybox": ("", "", 0),
    "chroot": ("", "userspec groups", 1),
    "command": ("", "", 0),
    "coproc": ("", "", 0),
    "doas": ("uCa", "", 0),
    "env": ("uCSaP", "unset chdir split-string argv0", 0),
    "exec": ("a", "", 0),
    "flock": ("wE", "timeout wait conflict-exit-code", 1),
    "ionice": ("cn", "class classdata", 0),
    "jobs": ("", "", 0),
    "nice": ("n", "adjustment", 0),
    "nocorrect": ("", "", 0),
    "noglob": ("", "", 0),
    "nohup": ("", "", 0),
    "repeat": ("", "", 1),
    "setsid": ("", "", 0),
    "stdbuf": ("ioe", "input output error", 0),
    "strace": ("abeEIoOpPsSuX", "output", 0),
    "sudo": ("ughpCDRTUrt", "user group host prompt close-from chdir chroot command-timeout other-user role type", 0),
    "taskset": ("", "", 1),
    "time": ("fo", "format output", 0),
    "timeout": ("sk", "signal kill-after", 1),
    "watch": ("nq", "interval equexit", 0),
    "xargs": ("adEIJLnPs", "arg-file delimiter max-args max-procs max-chars process-slot-var", 0),
}
FOUND_PATH = "{}"
"""The source of the expansion that `find -exec` fills in with a path."""
_NEUTRAL = frozenset({"builtin", "command", "env", "exec", "nice", "nohup", "stdbuf", "time", "timeout"})


@dataclass(slots=True)
class Wrapped:
    """What a wrapper program runs."""

    commands: list[tuple[Word, ...]] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    settings: tuple[str, ...] = ()
    reads_script: bool = False
    """True if the wrapper runs its standard input."""
    neutral: bool = False
    """True if the wrapper itself does nothing that needs an allow rule."""
    moves: bool = False
    """True if the wrapped command runs in another folder."""
    shell: Shell = Shell.BASH
    """The shell that runs `scripts`."""
    certain: bool = True
    """False if `scripts` is only a guess at what the wrapper runs."""


def unwrap(words: tuple[Word, ...]) -> Wrapped:
    name, arguments = program(words[0]), words[1:]
    texts = [word.shape for word in arguments]
    if name in SHELLS:
        return _shell(texts)
    if name in WINDOWS_SHELLS:
        found = script_in(name, texts)
        return Wrapped(scripts=[found[0]], shell=WINDOWS_SHELLS[name], certain=found[1]) if found else Wrapped()
    if name in _WRAPPERS:
        return _wrapped(name, arguments)
    if name == "eval":
        return Wrapped(scripts=[" ".join(texts[1:] if texts[:1] == ["--"] else texts)], neutral=True)
    if name == "trap":
        return Wrapped(scripts=[text for text in texts if not re.fullmatch(r"-[-lpP]*", text)][:1], moves=True)
    if name == "alias":
        definitions = [text for text in texts if "=" in text or UNKNOWN in text]
        return Wrapped(scripts=[f"{text.partition('=')[2]} {UNKNOWN}" for text in definitions], moves=True)
    if name in ("source", "."):
        paths = [text for text in texts if text != "--"]
        return _script_file(paths[0]) if paths else Wrapped()
    if name in ("su", "runuser", "script"):
        scripts = [text for flag, text in pairwise(texts) if re.fullmatch(r"-\w*c|--command", flag)]
        scripts += [text.partition("=")[2] for text in texts if text.startswith("--command=")]
        return Wrapped(scripts=scripts, reads_script=not scripts, moves=True)
    return _find(arguments) if name == "find" else Wrapped()


def _script_file(path: str) -> Wrapped:
    if path == UNKNOWN:
        return Wrapped(scripts=[path])
    return Wrapped(reads_script=path == "/dev/stdin" or "/fd/" in path)


def _shell(texts: list[str]) -> Wrapped:
    at, flags = 0, ""
    while at < len(texts) and texts[at].startswith(("-", "+")):
        option = texts[at]
        if option in ("--version", "--help"):
            return Wrapped()
        if UNKNOWN in option:
            return Wrapped(scripts=[UNKNOWN])
        long = option.startswith("--")
        flags += "" if option in ("--login", "--norc", "--noprofile", "--") else "?" if long else option[1:]
        at += 1 + (option in ("--rcfile", "--init-file") if long else option.lower().count("o"))
    neutral = set(flags) <= set("celuxos")
    if "c" in flags:
        return Wrapped(scripts=texts[at : at + 1], neutral=neutral)
    return Wrapped(reads_script=True, neutral=neutral) if at >= len(texts) or "s" in flags else _script_file(texts[at])


def _wrapped(name: str, arguments: tuple[Word, ...]) -> Wrapped:
    short, long, operands = _WRAPPERS[name]
    options: dict[str, str] = {}
    at = 0
    while at < len(arguments) and (text := arguments[at].text).startswith("-"):
        at += 1
        if text == "--":
            break
        if text.startswith("--"):
            given, equals, value = text[2:].partition("=")
            option = next((full for full in long.split() if full.startswith(given)), given)
            takes_next = option in long.split() and not equals
        else:
            split = next((index for index, letter in enumerate(text) if letter in short), len(text))
            options.update(dict.fromkeys(text[1:split], ""))
            option, value = text[split : split + 1], text[split + 1 :]
            takes_next = bool(option) and not value
        if takes_next and at < len(arguments):
            value, at = arguments[at].text, at + 1
        options[option] = value
    start = at = at + operands
    while at < len(arguments) and re.match(r"[^=/\0]+=", arguments[at].text):
        at += 1
    rest = arguments[at:]
    inner = Wrapped(settings=tuple(word.text for word in arguments[start:at]))
    inner.moves = name == "chroot" or bool({"C", "D", "chdir", "login"} & options.keys())
    if (name == "command" and {"v", "V"} & options.keys()) or (name == "jobs" and "x" not in options):
        return inner
    if name == "env" and (line := options.get("S") or options.get("split-string")):
        inner.scripts = [" ".join(["env", line, *(word.shape for word in rest)])]
    elif name == "watch" or (name == "flock" and rest and rest[0].text in ("-c", "--command")):
        inner.scripts = [" ".join(word.shape for word in rest[name == "flock" :])]
    elif name == "xargs" and rest:
        mark = options.get("I") or options.get("J") or options.get("replace") or "{}"
        inner.commands = [(*_filled(rest, mark), Word(UNKNOWN, splits=True))]
    elif rest:
        inner.commands = [rest]
        certain = all(word.known for word in arguments[:start])
        acts = inner.moves or (name in ("time", "env", "exec") and options.keys() - {"", "p"})
        inner.neutral = name in _NEUTRAL and certain and not acts
    else:
        inner.reads_script = name in ("sudo", "doas") and bool({"s", "i", "shell", "login"} & options.keys())
    return inner


def _find(arguments: tuple[Word, ...]) -> Wrapped:
    inner, start = Wrapped(), None
    for at, word in enumerate((*arguments, Word(";"))):
        if start is None and word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            start = at + 1
            inner.moves |= word.text.endswith("dir")
        elif start is not None and (word.text == ";" or (word.text == "+" and arguments[at - 1].text == "{}")):
            path = Word(UNKNOWN, expansions=(Expansion(FOUND_PATH, quoted=True),))
            pairs = zip(arguments[start:at], _filled(arguments[start:at], "{}"), strict=True)
            inner.commands.append(tuple(path if written.text == "{}" else word for written, word in pairs))
            start = None
    return inner


def _filled(words: tuple[Word, ...], mark: str) -> tuple[Word, ...]:
    """Replaces `mark` with UNKNOWN. A variable's value may hold the mark too, so the known expansions are dropped."""
    return tuple(
        replace(
            word, text=word.text.replace(mark, UNKNOWN), guess="" if mark in word.text else word.guess, expansions=()
        )
        for word in words
    )
