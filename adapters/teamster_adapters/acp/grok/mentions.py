"""Grok attaches the file that an `@name` names, even to a prompt marked `verbatim`."""

import os
import re
from pathlib import Path

_MENTION = re.compile(r"@(?=!?([^\s/]{0,255})(/?))")
_WORD_JOINER = "\u2060"


def without_mentions(words: str, cwd: Path | None) -> str:
    """An invisible character follows each `@` that may name a file. Others, as in `@dataclass`, stay as they are.

    With no `cwd`, the files are on another machine, and any name may be one.
    """
    if cwd is None:
        return words.replace("@", f"@{_WORD_JOINER}")

    def escaped(found: re.Match[str]) -> str:
        name, slash = found.groups()
        outside = name.startswith(("~", '"', "'", "\\")) or name[1:2] == ":" or (slash and not name)
        # Punctuation or a range of lines may follow the name.
        starts = (name[: end.start()] for end in re.finditer(r"\W|$", name) if end.start())
        return f"@{_WORD_JOINER}" if outside or any(os.path.lexists(cwd / start) for start in starts) else "@"

    return _MENTION.sub(escaped, words)
