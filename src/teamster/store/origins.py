"""Works out which of a turn's new files were moved or copied from a place that checkpoints do not cover.

Such a file may be the only copy, so a rollback must put it back or refuse. Ignored files are never opened: the
evidence is their names, sizes, inodes and times.
"""

from __future__ import annotations

import os
import re
import stat
import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from teamster.store.file_times import COARSEST_TICK_NS, birth_time, status_of
from teamster.store.files import within

SCAN_LIMIT = 5000
"""Roughly the most ignored files to examine before a turn, so that a huge ignored folder costs little."""
GENERATED = frozenset(
    {"node_modules", "__pycache__", ".venv", "venv", "build", "dist", "target", "coverage", "htmlcov", ".cache", ".tox"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", ".gradle", ".next", ".nuxt", ".turbo", ".parcel-cache"}
)
"""The names of folders whose content tools can generate again."""
_DISPOSABLE = re.compile(r"\.(log|tmp|pyc|o|a|so|class|swp|pid|lock|tsbuildinfo|coverage|DS_Store)$|\.egg-info/")
_MIN_ENTRIES_PER_FOLDER = 20
_FEW_DELETED = 20


class IgnoredEntry(NamedTuple):
    """An ignored file or folder, as it was before the turn."""

    mode: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> IgnoredEntry:
        return cls(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


def scan_ignored(root: str, ignored: Collection[str]) -> dict[str, IgnoredEntry]:
    """Examines each ignored path, and the ignored folders' content breadth first. Generated folders come last."""
    seen: dict[str, IgnoredEntry] = {}
    tops = sorted(ignored, key=lambda path: (path.count("/"), path))[:SCAN_LIMIT]
    for top in tops:
        if status := status_of(root + top):
            seen[top] = IgnoredEntry.of(status)
    folders = [top for top, each in seen.items() if stat.S_ISDIR(each.mode) and os.path.basename(top) != ".git"]
    data = {top for top in folders if not _is_generated(top)}
    for top in sorted(folders, key=_is_generated):
        left, waiting = max(SCAN_LIMIT // len(data if top in data else folders), _MIN_ENTRIES_PER_FOLDER), deque([top])
        while waiting and left and len(seen) < 2 * SCAN_LIMIT:
            folder = waiting.popleft()
            with suppress(OSError), os.scandir(root + folder) as entries:
                for entry in islice(entries, left):
                    left -= 1
                    path = f"{folder}/{entry.name}"
                    seen[path] = IgnoredEntry.of(os.lstat(root + path))
                    if stat.S_ISDIR(seen[path].mode):
                        waiting.append(path)
    return seen


class Origins:
    """Compares the project after a turn with the `scan_ignored` from before it."""

    def __init__(self, root: str, scanned: Mapping[str, IgnoredEntry], began: int) -> None:
        self._root, self._scanned, self._began = root, scanned, began
        self._by_inode = {each.inode: path for path, each in scanned.items()}

    def moved_from(self, path: str) -> str | None:
        """Where the file or folder was, if it was moved here unchanged and its old place is free."""
        if not (status := status_of(self._root + path)) or not (origin := self._by_inode.get(status.st_ino)):
            return None
        unchanged = self._scanned[origin][1:] == IgnoredEntry.of(status)[1:]
        same_folder = stat.S_ISDIR(status.st_mode) and self._is_older(path)
        return origin if (unchanged or same_folder) and not os.path.lexists(self._root + origin) else None

    def unexplained(
        self, paths: Iterable[str], created: Collection[str], covered: Collection[int], explained: Collection[str]
    ) -> set[str]:
        """The files among `paths` that may hold the only copy of some data.

        `covered` are the inodes whose content is in the checkpoint. `explained` are the ignored paths that a rollback
        will move files back to.
        """
        deleted = {
            path: each.size
            for path, each in self._scanned.items()
            if each.size and not stat.S_ISDIR(each.mode)
            if not os.path.lexists(self._root + path) and not within(path, explained)
        }
        data_sizes = [size for path, size in deleted.items() if not (_is_generated(path) or _DISPOSABLE.search(path))]
        smallest_data = min(data_sizes, default=None)
        # Among many deleted files, as after `rm -r build`, one has the same size by chance.
        sizes = set(deleted.values()) if len(deleted) <= _FEW_DELETED else set()
        still_there = {(each.size, each.modified) for path, each in self._scanned.items() if path not in deleted}
        found = set()
        for path in paths:
            if (status := status_of(self._root + path)) is None or not status.st_size:
                continue
            # Outside Linux, a file that an editor replaces inherits the birth time of the one before it.
            older = (sys.platform == "linux" or path in created) and self._is_older(path)
            moved_in = older and status.st_ino not in covered and status.st_nlink == 1
            # A move from another disk makes a new file, which keeps only its modification time.
            tick = 0 if status.st_mtime_ns % 10**7 else COARSEST_TICK_NS  # a round time may have been cut to a tick
            backdated = not older and status.st_mtime_ns < self._began - tick
            from_other_disk = backdated and (status.st_size, status.st_mtime_ns) not in still_there
            # Deleted data may have been packed into a new file, or added to an old one.
            holds_data = smallest_data is not None and (path in created or status.st_size >= smallest_data)
            if holds_data or moved_in or from_other_disk or status.st_size in sizes:
                found.add(path)
        return found

    def _is_older(self, path: str) -> bool:
        """Whether the file's birth time is before the turn. Inode numbers are reused, so they cannot tell."""
        return (birth_time(self._root + path) or self._began) < self._began


def _is_generated(path: str) -> bool:
    return not GENERATED.isdisjoint(path.split("/"))
