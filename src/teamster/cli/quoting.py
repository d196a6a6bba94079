"""Writes a command for the user to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str], platform: str = sys.platform) -> str:
    return " ".join(map(_for_windows if platform == "win32" else shlex.quote, words))


def _for_windows(word: str) -> str:
    """Double quotes suit both cmd and PowerShell. A word that either would change in them is quoted for PowerShell."""
    if re.fullmatch(r"[\w./:-]+|\w:\\", word):
        return word
    if re.search(r'[$`"\u201c-\u201e]|%\w+%|\\$', word):
        return "'" + re.sub(r"['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    return f'"{word}"'
