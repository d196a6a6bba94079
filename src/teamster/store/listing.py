"""Lists a project's files and folders. Paths are relative to the project, with forward slashes."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from teamster.model.errors import TeamsterError
from teamster.store.file_times import COARSEST_TICK_NS, has_reliable_times, status_of
from teamster.store.files import is_real_folder, parents, real_path
from teamster.store.git import Git
from teamster.store.removing import is_link

SETTLED_NS = COARSEST_TICK_NS
"""A file's times prove that it is unchanged only if they are at least this old."""
MANY_FILES = 1000
"""With fewer, a short cut costs about as much as it saves."""


class Listing(NamedTuple):
    visible: list[str]
    """The paths that are not ignored, through all nested repositories."""
    ignored: set[str]
    """The files and folders that are."""
    folders: dict[str, int]
    """The mode of each folder that is not ignored. Git tracks neither folders' modes nor empty folders."""


_Stamp = tuple[int, int, int, int]
"""The device, inode and times."""
_Stamps = dict[str, _Stamp | None]
"""By path. None stands for no such file."""


class _Folder(NamedTuple):
    stamp: _Stamp | None
    """None if the folder had changed too recently for its times to prove anything."""
    subfolders: list[str]
    git_names: set[str]
    """Which of `.git` and `.gitignore` it has."""


class Lister:
    """Asks git for a large project's names again only if a folder, an ignore file, the index or a setting changed."""

    def __init__(self, project: Path, git: Git, excluded: Iterable[Path]) -> None:
        self._project, self._root, self._git = project, os.path.join(project, ""), git
        inside = (path for path in map(real_path, excluded) if project in path.parents)
        self._excluded = {path.relative_to(project).as_posix() for path in inside}
        self._folders: dict[str, _Folder] = {}
        self._last: tuple[Listing, object] | None = None
        """A listing, and what it follows from."""
        self.takes_short_cuts = False
        """Whether the project was large when it was last listed, and its file system keeps times as POSIX says."""

    @cached_property
    def _has_reliable_times(self) -> bool:
        return has_reliable_times(self._project)

    def listing(self) -> Listing:
        """The caller must not change the result."""
        settled = time.time_ns() - SETTLED_NS
        rules = self._rules() if self.takes_short_cuts else None
        last, self._last = self._last, None
        if last and rules and (rules, self._walk(last[0].ignored)[1]) == last[1]:
            self._last = last
            return last[0]
        visible, ignored, is_simple = self._names("")
        if self._excluded:
            prefixes = tuple(f"{path}/" for path in self._excluded)
            visible = [path for path in visible if not f"{path}/".startswith(prefixes)]
        ignored -= self._excluded
        folders, stamps = self._walk(ignored)
        listing = Listing(visible, ignored, folders)
        self.takes_short_cuts = len(visible) >= MANY_FILES and self._has_reliable_times
        if rules and stamps and is_simple:
            times = (max(stamp[2:]) for stamp in (*rules[1].values(), *stamps.values()) if stamp)
            self._last = (listing, (rules, stamps)) if max(times, default=settled) < settled else None
        return listing

    def _rules(self) -> tuple[bytes, _Stamps] | None:
        """What a listing depends on outside the project's folders."""
        with suppress(TeamsterError):
            settings, files = self._git.listing_rules(self._root)
            return settings, {file: _stamp_through_links(file) for file in files}
        return None

    def _names(self, prefix: str) -> tuple[list[str], set[str], bool]:
        """The visible paths, the ignored ones, and whether `_rules` covers all that git went by."""
        listed, hidden, is_simple = self._git.names(self._root + prefix)
        ignored = {prefix + name.rstrip("/") for name in hidden if name != "./"}
        # Git also lists a folder that merely holds nothing but ignored files.
        ignored -= {parent for path in ignored for parent in parents(path)}
        paths = [prefix + name for name in listed] if prefix else listed
        visible = [path for path in paths if path[-1] != "/"]
        for nested in (path for path in paths if path[-1] == "/") if len(visible) < len(paths) else ():
            is_simple = False
            if nested != prefix + "./" and is_real_folder(self._project, nested[:-1]):
                more, more_ignored, _ = self._names(nested)
                visible += more
                ignored |= {f"{nested}.git", *more_ignored}
            else:
                visible.append(nested[:-1])
        return visible, ignored, is_simple

    def _walk(self, ignored: Collection[str]) -> tuple[dict[str, int], _Stamps | None]:
        """The folders' modes, and the stamps of the folders and their ignore files if those would show any change."""
        settled = time.time_ns() - SETTLED_NS
        modes: dict[str, int] = {}
        stamps: _Stamps = {}
        waiting, devices, is_plain = [""], set(), True
        while waiting:
            path = waiting.pop()
            if not (status := status_of(self._root + path)) or not stat.S_ISDIR(status.st_mode):
                is_plain = False
                continue
            stamp = stamps[path] = _stamp(status)
            if path in ignored:  # an older git calls a folder ignored if all that it holds so far is
                continue
            modes[path] = stat.S_IMODE(status.st_mode)
            devices.add(status.st_dev)
            if (folder := self._folders.get(path)) is None or folder.stamp != stamp:
                folder = self._folders[path] = self._read_folder(path, stamp if max(stamp[2:]) < settled else None)
            if folder.subfolders:
                waiting += (each for each in folder.subfolders if each not in self._excluded)
            if ".gitignore" in folder.git_names:
                stamps[f"{path}/.gitignore"] = _stamp_through_links(os.path.join(self._root + path, ".gitignore"))
            if path and ".git" in folder.git_names:  # it can become a repository with no change to the folder
                is_plain = False
        modes.pop("", None)
        return modes, stamps if is_plain and len(devices) == 1 else None

    def _read_folder(self, path: str, stamp: _Stamp | None) -> _Folder:
        with suppress(OSError), os.scandir(self._root + path) as found:
            entries = [*found]
            names = (each.name for each in entries if each.is_dir(follow_symlinks=False) and each.name != ".git")
            paths = (f"{path}/{name}" if path else name for name in names)
            subfolders = [each for each in paths if os.name != "nt" or not is_link(self._root + each)]
            return _Folder(stamp, subfolders, {each.name.lower() for each in entries} & {".git", ".gitignore"})
        return _Folder(stamp, [], set())


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _stamp_through_links(path: str) -> _Stamp | None:
    try:
        return _stamp(os.stat(path))
    except OSError:
        return None
