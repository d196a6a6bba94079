"""The `*** Begin Patch` format, which the edit tools of several agents take."""

import re
from typing import NamedTuple

_HEADER = re.compile(r"\*\*\*\s*(Add|Update|Delete|Move)\s+(File|to):(.*)")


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
