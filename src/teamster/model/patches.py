"""The patches that the edit tools of several agents take: the `*** Begin Patch` format, and unified diffs."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from teamster.model.patterns import lazy_pattern
from teamster.model.tools import FileDiff

_HEADER = lazy_pattern(r"\*\*\*\s*(Add|Update|Delete|Move)\s+(File|to):(.*)")
_FILE_HEADER = lazy_pattern(r"(?m)^--- (.+)\n\+\+\+ (.+)\n(?=@@)")
_NO_FILE = "/dev/null"


class Section(NamedTuple):
    """One header of a patch, with the lines that follow the header."""

    action: str
    """`Add File`, `Update File`, `Delete File`, `Move to` (the file before moves here) or `Move File` (`a -> b`)."""
    path: str
    """The rest of the header. Spaces after the first are kept, because Codex takes them as part of the name."""
    lines: list[str]


def parse_patch(patch: str, *, strict: bool = False) -> list[Section]:
    """Split a patch at its headers.

    By default a header counts anywhere in a line and with any spacing, so that no file is missed. With `strict`, a
    header counts only with single spaces and at the start of a line, after any indentation.
    """
    sections: list[Section] = []
    for line in patch.split("\n"):
        header = _HEADER.search(line)
        if header and (not strict or line.lstrip().startswith(f"*** {header[1]} {header[2]}: ")):
            sections.append(Section(f"{header[1]} {header[2]}", header[3].removeprefix(" ").rstrip(), []))
        elif sections:
            sections[-1].lines.append(line)
    return sections


def changes_in(patch: str) -> tuple[list[str], list[FileDiff]]:
    """Every path that a `*** Begin Patch` text or a unified diff names, and a `FileDiff` for each hunk.

    A move is a deletion. Its target has a diff only if the patch shows some of the text.
    """
    sections = parse_patch(patch, strict=True) if "*** Begin Patch" in patch else list(parse_unified(patch))
    paths: list[str] = []
    diffs: list[FileDiff] = []
    previous = ""
    for action, path, lines in sections:
        if action == "Move File":
            previous, _, path = (end.strip() for end in path.partition("->"))
        if action.startswith("Move"):
            paths.append(previous)
            diffs.append(FileDiff(previous, None, "", deleted=True))
        if action == "Add File":
            diffs.append(FileDiff(path, None, _side(lines, "+")))
        elif action == "Delete File":
            diffs.append(FileDiff(path, _side(lines, "-") or None, "", deleted=True))
        else:
            diffs += hunks_in(path, lines)
        paths.append(previous := path)
    return list(dict.fromkeys(filter(None, paths))), diffs


def hunks_in(path: str, lines: Sequence[str]) -> Iterator[FileDiff]:
    """A `FileDiff` for each run of `lines` between two `@@` lines that changes something."""
    for is_header, run in groupby(lines, lambda line: line.startswith(("@@", "***"))):
        hunk = list(run)
        while hunk and not hunk[-1]:
            hunk.pop()
        if not is_header and any(line.startswith(("+", "-")) for line in hunk):
            hunk = [line or " " for line in hunk]  # models leave out the mark of an empty line
            yield FileDiff(path, _side(hunk, "-"), _side(hunk, "+"))


def _side(lines: Sequence[str], sign: str) -> str:
    followed = zip(lines, [*lines[1:], ""], strict=False)
    ends = ((line, "" if after.startswith("\\") else "\n") for line, after in followed)
    return "".join(line[1:] + end for line, end in ends if line.startswith((sign, " ")))


def parse_unified(diff: str) -> Iterator[Section]:
    """A unified diff as the sections that a patch would have."""
    for git_part in re.split(r"(?m)^(?=diff --git )", diff):
        head, *files = _FILE_HEADER.split(git_part)
        if not files and (renamed := re.search(r"(?m)^rename from (.+)\nrename to (.+)", head)):
            files = [f"a/{renamed[1]}", f"b/{renamed[2]}", ""]
        elif not files and (named := re.match(r"diff --git (a/(.+)) (b/\2)\n(new|deleted)?", head)):
            files = [_NO_FILE if named[4] == "new" else named[1], _NO_FILE if named[4] == "deleted" else named[3], ""]
        for old, new, body in zip(files[::3], files[1::3], files[2::3], strict=True):
            old, new, lines = _unquoted(old), _unquoted(new), body.split("\n")
            # Copilot 1.0.102 puts git's prefixes even before /dev/null.
            if old[1:] != new[1:] and "\nrename from " not in head:
                old, new = (_NO_FILE if name in ("a/dev/null", "b/dev/null") else name for name in (old, new))
            if old.startswith(("a/", _NO_FILE)) and new.startswith(("b/", _NO_FILE)):
                old, new = old.removeprefix("a/"), new.removeprefix("b/")
            if _NO_FILE in (old, new):
                yield Section("Add File", new, lines) if old == _NO_FILE else Section("Delete File", old, lines)
            elif old == new:
                yield Section("Update File", new, lines)
            else:
                yield from (Section("Update File", old, []), Section("Move to", new, lines))


def _unquoted(name: str) -> str:
    """A name without the time that may follow it, and without git's quoting."""
    name = name.partition("\t")[0].rstrip()
    if name.startswith('"'):
        with contextlib.suppress(UnicodeError):
            return name.strip('"').encode().decode("unicode_escape").encode("latin-1").decode()
    return name
