"""PowerShell and cmd: which calls they may run, and their lines rewritten as Bash, for the one parser to read.

Only plain lines are understood. Any other is rewritten loosely, so that a deny rule can still name what it shows.
"""

import base64
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from enum import StrEnum

from teamster.control.words import UNKNOWN, Word, program
from teamster.model.patterns import lazy_pattern
from teamster.model.tools import ToolCall


class Shell(StrEnum):
    BASH = "Bash"
    POWERSHELL = "PowerShell"
    CMD = "cmd"


WINDOWS_SHELLS = {"pwsh": Shell.POWERSHELL, "powershell": Shell.POWERSHELL, "cmd": Shell.CMD}
_ON_WINDOWS = os.name == "nt"
_ALIASES = {
    name: names[0]
    for names in map(
        str.split,
        (
            "rm remove-item ri del erase rd rmdir",
            "cp copy-item cpi copy xcopy robocopy",
            "mv move-item mi move rename-item rni ren rename",
            "cat get-content content gc type",
            "ls get-childitem childitem gci dir",
            "cd set-location sl chdir",
            "pushd push-location",
            "popd pop-location",
            "echo write-output write",
            "mkdir md",
            "tee tee-object",
            "set-content sc",
            "add-content ac",
            "clear-content clc",
            "new-item ni",
            "kill stop-process spps taskkill",
            "curl wget invoke-webrequest iwr invoke-restmethod irm",
            "iex invoke-expression",
            "start start-process saps",
            "shutdown stop-computer restart-computer",
        ),
    )
    for name in names
}

_ODD_LETTERS = r"(?![\u02b0-\u02ff])"  # Windows may turn these into quotes for a program that takes no Unicode
_TARGET = r"""(?:(?:[A-Za-z]:[/\\])?[\w./\\~-]++|"(?:[A-Za-z]:[/\\])?[\w./\\ -]++")"""


def _plain_line(word: str, nothing: str, separator: str) -> re.Pattern[str]:
    redirection = rf"2>&1|[12]?>>? *+(?:{nothing}|{_TARGET})"
    command = rf"[./\\]*+\w[\w./\\:-]*+(?:[ \t]++(?:{redirection}|{word})(?![^\s;&|]))*+"
    return lazy_pattern(
        rf"[ \t\n]*+{command}(?:[ \t]*+(?:&&|\|\|?|\r?\n|{separator})[ \t\n]*+{command})*+;?[ \t\r\n]*+"
    )


def _quoted(quote: str, special: str) -> str:
    # PowerShell 5 drops an empty argument, and passes on a double quote or a last backslash unescaped.
    return rf"""{quote}(?:{_ODD_LETTERS}(?![{quote}"{special}])[\w -~])++(?<!\\){quote}"""


_IN_POWERSHELL = "(?:" + _quoted("'", "") + "|" + _quoted('"', "$`") + ")"
_PLAIN = {
    Shell.POWERSHELL: _plain_line(
        # `@name` is a variable, `--%` ends the parsing, and `-a.b` is two arguments.
        rf"(?:--[\w-]++=)?{_IN_POWERSHELL}|(?!@(?![\w-]+/)|--%|-[^\s;&|-][^\s;&|.:]*+[.:]|-[.:])"
        rf"(?:{_ODD_LETTERS}[\w./\\:=+*?~@%^-])++",
        r"\$null",
        ";",
    ),
    Shell.CMD: _plain_line(
        rf"""(?:--[\w-]++=)?{_quoted('"', "%")}|(?:{_ODD_LETTERS}[\w./\\:=+*?~@',$#-])++""", "nul", "[;&]"
    ),
}
_TOKEN = {
    Shell.POWERSHELL: r"""(?P<word>(?:'[^']*+'|"(?:[^"`]|`.)*+"|`.|[^\s;&|<>(){}'"`])++)""",
    Shell.CMD: r"""(?P<word>;|(?:"[^"\n]*+"|\^.|[^\s;&|<>()"^])++)""",
}
_QUOTING = {Shell.POWERSHELL: r"""'([^']*)'|"([^"]*)"|`(.)""", Shell.CMD: r'"([^"]*)"|\^(.)'}
_HOME = lazy_pattern(r"(?i)^(\$home|\$env:userprofile|%userprofile%)(?=$|[/\\])")
# These run their arguments, or change what a later name runs.
_INDIRECT = lazy_pattern(
    r"(?i)\.|%|call|do|doskey|else|exit|for|foreach(-object)?|forfiles|function|filter|icm|if|iex|ii|return|throw|using"
    r"|invoke-(command|expression|item)|(import|new|set)-alias|ipal|[ns]al|sajb|saps|start(-process|-job|-threadjob)?"
)
# cmd needs no blank after the name of one of its own commands, or before a switch.
_JOINED = lazy_pattern(
    r"(?i)(call|cd|chdir|copy|del|dir|echo|erase|md|mkdir|mklink|move|pushd|rd|ren|rename|rmdir|set|start|type)"
    r"(?!\.(?:bat|cmd|exe)$)([./\\:,=].*)|([\w.]+)((?:/\w)+)"
)
_NO_BATCH_FILE = lazy_pattern(r"(?i)cd|echo|findstr|git|grep|rg|select-string")
# What `in_folder` puts before a command. It is Bash, whichever shell runs the rest.
_FOLDER = lazy_pattern(r"""(?:cd (?:[\w./:-]++|'[^'"&|<>^%\n\u2018-\u201e]++')(?:;| &&) )*+""")
_STARTUP_OPTION = lazy_pattern(r"(?i)( [-/](no(p|l|ni)\w*|(ep|ex\w*) \w+)| /+([adqsu]|v:off))*")


def shells_of(call: ToolCall) -> tuple[Shell, ...]:
    """The shells that may run a call's command. Most agents choose by what is installed, and do not say which."""
    if re.search(r"(?i)powershell|pwsh", call.name or ""):
        return (Shell.POWERSHELL,)
    if call.name == "Bash":  # Claude Code's and Kimi Code's. opencode's and Vibe's `bash` may be any shell
        return (Shell.BASH,)
    named = (str(call.input.get("shell")), os.environ.get("SHELL", ""))
    return (
        tuple(Shell) if _ON_WINDOWS or any(program(Word(each)) in WINDOWS_SHELLS for each in named) else (Shell.BASH,)
    )


def usual_name(name: str) -> str | None:
    """The one name for all the commands that do the same job, such as `rm` for `del`. None if it has no others."""
    return _ALIASES.get(name)


def as_bash(text: str, shell: Shell) -> tuple[str, bool]:
    """The line in Bash's syntax, and whether that is all that the line does."""
    script = found[0] if (found := _FOLDER.match(text)) else ""
    text = text[len(script) :]
    plain = bool(_PLAIN[shell].fullmatch(text)) and not re.search(r"!\w+!", text)
    for words, redirections, separator in _commands(text, shell):
        if shell == Shell.CMD and words and (joined := _JOINED.fullmatch(words[0][0])):
            words[:1] = [(part, False) for part in joined.groups() if part]
        names = [word for word, _ in words]
        if shell == Shell.POWERSHELL and names and not _NO_BATCH_FILE.fullmatch(names[0]):
            # It may be a batch file, to which PowerShell passes an argument without its quotes.
            plain &= not any(re.search(r"(?i)[&|<>^%]|^(alias|function):", name) for name in names)
        script += " ".join([*(_as_word(word, bare, shell, at) for at, (word, bare) in enumerate(words)), *redirections])
        if names and _INDIRECT.fullmatch(program(Word(names[0]))):
            plain = False
            script += "; " + " ".join(shlex.quote(word) for word in " ".join(names[1:]).split() or [":"])
        script += f" {separator} " if separator in ("&&", "||", "|") and plain else "\n"
    return script, plain


def _commands(text: str, shell: Shell) -> Iterator[tuple[list[tuple[str, bool]], list[str], str]]:
    """Each command's words, each with whether it had no quotes, then its redirections and what follows it."""
    words: list[tuple[str, bool]] = []
    redirections: list[str] = []
    operator = ""
    tokens = rf"(?s)\d?>&\d|(?P<operator>\d?>>?|<)|{_TOKEN[shell]}|(?P<separator>&&|\|\||[|&;\n(){{}}])"
    for token in re.finditer(tokens, text + "\n"):
        if token["word"]:
            word = _HOME.sub("~", re.sub(_QUOTING[shell], lambda part: part[part.lastindex or 0], token["word"]))
            if not operator:
                words.append((word if words else word.lstrip("@"), word == token["word"]))
            elif word.lower() != ("nul" if shell == Shell.CMD else "$null"):
                redirections.append(operator + _as_word(word.replace("\\", "/"), True, shell, 1))
        elif token["separator"] and (words or redirections):
            yield words, redirections, token[0]
            words, redirections = [], []
        operator = token["operator"]


def _as_word(word: str, bare: bool, shell: Shell, position: int) -> str:
    if position == 0:
        return "'" + word.replace("'", "") + "'"  # or Bash could take it for a keyword
    if re.match(r"~($|[/\\])", word) and shell == Shell.POWERSHELL:
        return "~" + (word[1:] and "/" + _as_word(word[2:], bare, shell, position))
    parts = re.split(r"([*?])", word) if bare else [word]
    return "".join(part if bare and part in "*?" else shlex.quote(part) for part in parts) or "''"


def script_in(name: str, arguments: Sequence[str]) -> tuple[str, bool] | None:
    """The line that `pwsh`, `powershell` or `cmd` is given, and whether that is certain. None for a script's file."""
    for at, argument in enumerate(arguments):
        option, rest = re.sub(r"^(--?|//?)", "-", argument.lower()), " ".join(arguments[at + 1 :])
        # Each shell on the way quotes the arguments again, in its own manner.
        certain = bool(_STARTUP_OPTION.fullmatch("".join(f" {each}" for each in arguments[:at]))) and '"' not in rest
        if name == "cmd":
            if switch := re.match(r"(?is)(?:/+[adqsu])*/+[cr](.*)", argument):
                return f"{switch[1]} {rest}", certain and '"' not in argument
        elif len(option) > 1 and "-command".startswith(option):
            return rest, certain
        elif len(option) > 1 and (option == "-ec" or "-encodedcommand".startswith(option)):
            try:
                return base64.b64decode(rest, validate=True).decode("utf-16-le"), certain
            except ValueError:
                break
        elif (certain and name == "pwsh" and (option in ("-v", "-version") or option.endswith(".ps1"))) or (
            certain and option in ("-f", "-file") and re.match(rf"[^-{UNKNOWN}]", rest)
        ):
            return None
    return " ".join(argument for argument in arguments if not argument.startswith(("-", "/"))), False
