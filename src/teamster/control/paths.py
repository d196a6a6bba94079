"""Paths, and the patterns that rules match them with."""

import ntpath
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath, PureWindowsPath

_ON_WINDOWS, _ON_MACOS = sys.platform == "win32", sys.platform == "darwin"
_IGNORES_CASE = _ON_WINDOWS or _ON_MACOS
_MACOS_ROOT = re.compile(r"(?i)^(/+(System/Volumes/Data|\.nofollow|\.resolve/\d+))+(?=/|$)")
"""Other names for `/`, which are no links."""
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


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
    joined = _joined(path, cwd)
    # To resolve a path on a share, Windows would log in to whichever machine the model has named.
    return os.path.normpath(joined) if is_elsewhere(path, cwd) else os.path.realpath(joined)


def _joined(path: str, cwd: str) -> str:
    return without_prefix(os.path.join(cwd, without_prefix(path))) if _ON_WINDOWS else os.path.join(cwd, path)


def without_prefix(path: str) -> str:
    r"""A Windows path without the `\\?\` or `\\.\` before its drive or share."""
    prefix = r"^(?:[\\/]{2}[?.]|[\\/]\?\?)[\\/]"
    return re.sub(rf"(?i){prefix}UNC[\\/]", r"\\\\", re.sub(rf"{prefix}(?=[A-Za-z]:)", "", path))


def is_elsewhere(path: str, cwd: str) -> bool:
    """Whether the path may lead to any file, as one does that goes through a share, a device or a file's number."""
    if not _ON_WINDOWS:
        return _ON_MACOS and os.path.normpath(os.path.join(cwd, path)).lstrip("/").lower().startswith(".vol/")
    drive, rest = os.path.splitdrive(_joined(path, cwd).replace("/", "\\").lower())
    if len(drive) <= 2:
        return bool(drive) and not rest.startswith("\\")  # `D:a` starts at the agent's folder on that drive
    own = (without_prefix(each).lower() for each in (cwd, os.path.realpath(cwd)))
    return drive not in (os.path.splitdrive(each)[0] for each in own)


def spellings(path: str, cwd: str) -> set[str]:
    """The full paths that some program may take `path` for. Links are not followed."""
    joined = _joined(path, cwd)
    if _ON_WINDOWS:
        return windows_spellings(joined, cwd, lambda drive: os.path.isdir(drive + "\\"))
    return {joined, _MACOS_ROOT.sub("", os.path.normpath(joined)) or "/"} if _ON_MACOS else {joined}


def windows_spellings(path: str, cwd: str, has_drive: Callable[[str], bool]) -> set[str]:
    """Windows drops a name's last dots and blanks, and a stream after a colon. A drive also has other names."""
    drive, rest = ntpath.splitdrive(path.replace("/", "\\"))
    names = (name.partition(":")[0].rstrip(" ") for name in rest.split("\\"))
    plain = ntpath.normpath(drive + "\\".join(name if name == ".." else name.rstrip(". ") for name in names))
    # An administrator's share, or Git Bash's `/c/`, which may have been joined to a drive by now.
    other = re.match(
        r"(?i)(?:\\\\[^\\]+\\([a-z])\$|(?:[a-z]:)?(?:\\(?:proc\\)?cygdrive|\\mnt)?\\([a-z]))(?:\\|$)", plain
    )
    if other and not PureWindowsPath(plain).is_relative_to(cwd) and has_drive(drive := f"{other[1] or other[2]}:"):
        return {path, plain, f"{drive.upper()}\\{plain[other.end() :]}"}
    return {path, plain}


def destinations(path: str, cwd: str) -> set[str]:
    """The real paths that `path` may mean. Some programs drop `..` before they follow links, and some after."""
    found = {resolve(form, cwd) for each in spellings(path, cwd) for form in (each, os.path.normpath(each))}
    return {each for place in found for each in spellings(place, cwd)} if _ON_MACOS else found  # a link may name one


def is_within(path: str, folder: str) -> bool:
    return PurePath(path).is_relative_to(folder)


def fold(text: str) -> str:
    """Normalizes case and Unicode form, so that names which a file system may treat as equal compare equal."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", _IGNORED_BY_HFS.sub("", text)).casefold())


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
        root = resolve(".", self._cwd)
        base = os.path.normpath(os.path.join(root, self._base))
        if not is_within(base, root):
            base = resolve(base, root)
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
        bases, forms = self._forms(self._base), self._forms(path)
        if self._base.startswith("\\") and _ON_WINDOWS:  # with no drive, as in `/**/.env`, it holds on each
            bases |= {os.path.join(os.path.splitdrive(form)[0], self._base) for form in forms}
        return [(base, form) for base in bases for form in forms]

    def _forms(self, path: str) -> set[str]:
        written = set(map(os.path.normpath, spellings(path, self._cwd)))
        in_real_folder = (
            os.path.join(resolve(folder, self._cwd), name) for folder, name in map(os.path.split, written)
        )
        return {*written, *in_real_folder, *destinations(path, self._cwd)}

    def _match_positions(self, base: str, path: str) -> set[int]:
        exact = _matched(base, self._rest, path)
        folded = _matched(fold(base), [fold(part) for part in self._rest], fold(path))
        return exact | folded if folded - exact and ignores_case(path) else exact


def _matched(base: str, parts: Sequence[str], path: str) -> set[int]:
    return match_positions(parts, PurePath(path).relative_to(base).parts) if is_within(path, base) else set()
