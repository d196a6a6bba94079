"""How the pattern of an `execute` rule matches one command."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import product, takewhile

from teamster.control.paths import fold, match_positions, matches_name, matches_stars
from teamster.control.shell import Command, without_harmless
from teamster.control.windows_shells import Shell, usual_name
from teamster.control.words import UNKNOWN, Word, git_arguments, program

_CLIMBS = re.compile(r"(^|[/\\={,:])\.\.($|[/\\},])")


class Match(IntEnum):
    NO = 0
    MAYBE = 1
    YES = 2


def _split(pattern: str, shell: Shell) -> tuple[list[str], list[str]]:
    """The variables that the pattern starts with, and the words of its command, as that shell would read them."""
    if shell != Shell.BASH:  # a backslash in a path is no escape
        pattern = re.sub(
            r"""(\\["' ]|'[^']*'|"(?:\\.|[^"\\])*")|\\\\|\\""", lambda part: part[1] or part[0] * 2, pattern
        )
    home = os.path.expanduser("~").replace(os.sep, "/")
    words = [home + word[1:] if word.partition("/")[0] == "~" else word for word in shlex.split(pattern)]
    variables = list(takewhile(re.compile(r"[\w*]+=").match, words))
    return variables, words[len(variables) :]


def covers_command(pattern: str, command: Command) -> bool:
    """Whether an allow rule's pattern matches the command exactly as written, with its variables."""
    variables, words = _split(pattern, command.shell)
    if not variables and words == ["*"]:
        return True
    wanted = without_harmless(variables)
    parts = ["**" if word == "*" else word for word in words]
    outer: Command | None = command
    while outer:
        texts = [word.text for word in outer.words]
        # `sudo git *` covers the `git` that `sudo` runs, and `sudo *` does not.
        spelt_out = outer is command or "**" not in parts[: len(texts) - len(command.words) + 1]
        same_settings = len(wanted) == len(outer.settings) and all(map(matches_name, wanted, outer.settings))
        if spelt_out and same_settings and len(parts) in match_positions(parts, texts, _covers_word):
            return True
        outer = outer.wrapper
    return False


def _covers_word(pattern: str, word: str) -> bool:
    """Matches one word. The star in `build/*` matches neither `..` nor an expansion that may be several words."""
    return pattern == word or (matches_name(pattern, word) and UNKNOWN not in word and not _CLIMBS.search(word))


def touches_command(pattern: str, command: Command) -> Match:
    """Whether a deny or ask rule's pattern may match, whatever the program's folder and the other variables."""
    variables, words = _split(pattern, Shell.BASH)
    with_backslashes = _split(pattern, Shell.POWERSHELL)[1]
    match = max(_touches_words(variables, each, command) for each in {tuple(words), tuple(with_backslashes)})
    if command.shell == Shell.BASH or match == Match.YES:
        return match
    wanted = _as_windows_takes([Word(word) for word in with_backslashes or ["*"]])
    given = _as_windows_takes(command.words)
    match = max(match, _touches_words(variables, [word.text for word in wanted], replace(command, words=given)))
    # `rm -rf` is `Remove-Item -Recurse -Force` and `rd /s /q`, and PowerShell takes any start of an option's name.
    if wanted[0].text == given[0].text and usual_name(given[0].text) and _has_option(wanted) and _has_option(given):
        return max(match, Match.MAYBE)
    return match


def _as_windows_takes(words: Sequence[Word]) -> tuple[Word, ...]:
    """With one name for a command and its aliases, one kind of slash, and one case, except in options such as `-D`."""
    name = words[0].text if "*" in words[0].text else program(words[0])
    texts = [usual_name(name) or name, *(word.text for word in words[1:])]
    folded = (text if re.fullmatch(r"-\w", text) else fold(text).replace("\\", "/") for text in texts)
    return tuple(replace(word, text=text) for word, text in zip(words, folded, strict=True))


def _has_option(words: Sequence[Word]) -> bool:
    return any(re.match(r"-|/\w(/|$)", word.text) for word in words[1:])


def _touches_words(variables: Sequence[str], words: Sequence[str], command: Command) -> Match:
    first, *others = words or ["*"]
    name, arguments = command.words[0], command.words[1:]
    views = [[*command.variables, *(word.text for word in command.words)]]
    for rest in {arguments, git_arguments(arguments) if program(name) == "git" else arguments}:
        for head in (name.text, program(name)):
            views += [[head, *(word.text for word in rest)], [head, *(word.shape for word in rest)]]
    heads = {first} if "*" in first else {first, program(Word(first))}
    spellings = [spelling for head in heads for spelling in _spellings(head, others)]
    matches = [max(_touches(spellings, text) for text in {" ".join(view) for view in views})]
    for variable in variables:
        matches.append(max((_touches([variable.split("*")], given) for given in command.variables), default=Match.NO))
    return min(matches)


def _spellings(head: str, arguments: list[str]) -> Iterator[list[str]]:
    """The pattern split at its stars, once with and once without each lone `*`, which may match no word at all."""
    for chosen in product(*([" *", ""] if word == "*" else [f" {word}"] for word in arguments)):
        yield "".join((head, *chosen)).split("*")


def _touches(spellings: list[list[str]], text: str) -> Match:
    if any(matches_stars(pieces, text) for pieces in spellings):
        return Match.YES
    # An expansion may come to nothing, and take its blank with it.
    known = [piece.strip(" ") for piece in text.split(UNKNOWN)]
    if len(known) > 1 and text.startswith(known[0] + " "):
        shapes = [[known[0] + " ", *known[1:]], *([[known[0]]] if not any(known[1:]) else [])]
    else:
        shapes = [known] if len(known) > 1 else []
    return Match.MAYBE if any(_overlap(pieces, shape) for pieces in spellings for shape in shapes) else Match.NO


def _overlap(one: list[str], other: list[str]) -> bool:
    """Whether some text matches both patterns, each given as the pieces between its stars."""
    if len(one) == 1 or len(other) == 1:
        return matches_stars(other, one[0]) if len(one) == 1 else matches_stars(one, other[0])
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
