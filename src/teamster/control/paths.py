"""Paths, and the patterns that rules match them with."""

import os
import sys
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

_IGNORES_CASE = sys.platform in ("darwin", "win32")


def matches_stars(pieces: Sequence[str], text: str) -> bool:
    """Whether the text is these pieces with anything between them. Unlike a regex, it never backtracks."""
    if len(pieces) == 1:
        return text == pieces[0]
    at, end = len(pieces[0]), len(text) - len(pieces[-1])
    if at > end or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
        return False
    for piece in pieces[1:-1]:
        at = text.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def matches_name(pattern: str, name: str) -> bool:
    return matches_stars(pattern.split("*"), name)


def match_positions(
    parts: Sequence[str], names: Sequence[str], fits: Callable[[str, str], bool] = matches_name
) -> set[int]:
    """Each number of `parts` that can have been consumed after matching `names`. `**` matches any number of names."""

    def skip_empty_stars(states: set[int]) -> set[int]:
        for at, part in enumerate(parts):
            if at in states and part == "**":
                states.add(at + 1)
        return states

    states = skip_empty_stars({0})
    for name in names:
        live = (at for at in states if at < len(parts) and (parts[at] == "**" or fits(parts[at], name)))
        states = skip_empty_stars({at if parts[at] == "**" else at + 1 for at in live})
    return states


def resolve(path: str, cwd: str) -> str:
    return os.path.realpath(os.path.join(cwd, path))


def destinations(path: str, cwd: str) -> set[str]:
    """The real paths that `path` may mean. Some programs drop `..` before they follow links, and some after."""
    return {resolve(path, cwd), os.path.realpath(os.path.normpath(os.path.join(cwd, path)))}


def is_within(path: str, folder: str) -> bool:
    return PurePath(path).is_relative_to(folder)


def fold(text: str) -> str:
    """Normalizes case and Unicode form, so that names which a file system may treat as equal compare equal."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def ignores_case(path: str) -> bool:
    """Whether some folder on the way to `path` ignores case. The path need not exist."""
    if _IGNORES_CASE:
        return True
    # Linux has such folders too: FAT and SMB mounts, a container's view of its host, and ext4 with `casefold`.
    existing = [place for place in (Path(path), *Path(path).parents) if os.path.exists(place)]
    with suppress(OSError, IndexError), os.scandir(existing[0]) as entries:
        existing += [Path(entry) for entry in islice(entries, 20)]
    for place in existing:
        other = place.parent / place.name.swapcase()
        with suppress(OSError):
            # Some drivers give each spelling an inode of its own, so the listing is asked as well.
            if other != place and (other.samefile(place) or other.name not in os.listdir(place.parent)):
                return True
    return False


def may_be_within(path: str, folder: str) -> bool:
    """Like `is_within`, but ignores case and Unicode form where the file system does."""
    return is_within(path, folder) or (is_within(fold(path), fold(folder)) and ignores_case(path))


class PathPattern:
    def __init__(self, pattern: str, cwd: str) -> None:
        # Only the pattern's own stars are wildcards, whatever the project's folder is called.
        parts = PurePath(pattern + "**" if pattern.endswith("/") else pattern).parts
        fixed = next((at for at, part in enumerate(parts) if "*" in part), len(parts))
        self._base = os.path.expanduser(PurePath(*parts[:fixed]))
        self._rest = parts[fixed:] or ("**",)  # a folder's name matches everything in the folder
        self._cwd = cwd

    def covers(self, path: str) -> bool:
        """Whether an allow rule matches. The rule does not follow a link inside the project to another place."""
        root = os.path.realpath(self._cwd)
        base = os.path.normpath(os.path.join(root, self._base))
        if not is_within(base, root):
            base = os.path.realpath(base)
        return all(len(self._rest) in _matched(base, self._rest, place) for place in destinations(path, self._cwd))

    def touches(self, path: str) -> bool:
        """Whether a deny or ask rule matches, by the path as written or as resolved."""
        return any(len(self._rest) in self._match_positions(base, form) for base, form in self._pairs(path))

    def lies_under(self, path: str) -> bool:
        return any(may_be_within(base, form) for base, form in self._pairs(path))

    def may_lie_under(self, path: str) -> bool:
        return self.lies_under(path) or any(
            self._match_positions(base, form) and os.path.isdir(form) for base, form in self._pairs(path)
        )

    def _pairs(self, path: str) -> list[tuple[str, str]]:
        return [(base, form) for base in self._forms(self._base) for form in self._forms(path)]

    def _forms(self, path: str) -> set[str]:
        written = os.path.normpath(os.path.join(self._cwd, path))
        in_real_folder = os.path.join(os.path.realpath(os.path.dirname(written)), os.path.basename(written))
        return {written, in_real_folder, *destinations(path, self._cwd)}

    def _match_positions(self, base: str, path: str) -> set[int]:
        exact = _matched(base, self._rest, path)
        folded = _matched(fold(base), [fold(part) for part in self._rest], fold(path))
        return exact | folded if folded - exact and ignores_case(path) else exact


def _matched(base: str, parts: Sequence[str], path: str) -> set[int]:
    return match_positions(parts, PurePath(path).relative_to(base).parts) if is_within(path, base) else set()
