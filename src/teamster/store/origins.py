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

from teamster.store.file_times import COARSEST_TICK_NS, birth_time
from teamster.store.files import status_of, within

SURVEY_LIMIT = 5000
"""About how many ignored files are looked at before a turn, so that a huge ignored folder costs little."""
GENERATED = frozenset(
    {"node_modules", "__pycache__", ".venv", "venv", "build", "dist", "target", "coverage", "htmlcov", ".cache", ".tox"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", ".gradle", ".next", ".nuxt", ".turbo", ".parcel-cache"}
)
"""The names of folders that tools fill, and fill again."""
_DISPOSABLE = re.compile(r"\.(log|tmp|pyc|o|a|so|class|swp|pid|lock|tsbuildinfo|coverage|DS_Store)$|\.egg-info/")
_LEAST_SHARE = 20
_FEW_DELETED = 20


class Sighting(NamedTuple):
    """An ignored file or folder, as it was before the turn."""

    mode: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> Sighting:
        return cls(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


def survey(root: str, ignored: Collection[str]) -> dict[str, Sighting]:
    """Looks at each ignored name, and inside the folders among them, from the top down. Data comes first."""
    seen: dict[str, Sighting] = {}
    tops = sorted(ignored, key=lambda path: (path.count("/"), path))[:SURVEY_LIMIT]
    for top in tops:
        if status := status_of(root + top):
            seen[top] = Sighting.of(status)
    folders = [top for top, each in seen.items() if stat.S_ISDIR(each.mode) and os.path.basename(top) != ".git"]
    data = {top for top in folders if not _is_generated(top)}
    for top in sorted(folders, key=_is_generated):
        left, waiting = max(SURVEY_LIMIT // len(data if top in data else folders), _LEAST_SHARE), deque([top])
        while waiting and left and len(seen) < 2 * SURVEY_LIMIT:
            folder = waiting.popleft()
            with suppress(OSError), os.scandir(root + folder) as entries:
                for entry in islice(entries, left):
                    left -= 1
                    path = f"{folder}/{entry.name}"
                    seen[path] = Sighting.of(os.lstat(root + path))
                    if stat.S_ISDIR(seen[path].mode):
                        waiting.append(path)
    return seen


class Origins:
    """Compares the project after a turn with the `survey` from before it."""

    def __init__(self, root: str, surveyed: Mapping[str, Sighting], began: int) -> None:
        self._root, self._surveyed, self._began = root, surveyed, began
        self._by_inode = {each.inode: path for path, each in surveyed.items()}

    def moved_from(self, path: str) -> str | None:
        """Where the file or folder was, if it was moved here unchanged and its old place is free."""
        if not (status := status_of(self._root + path)) or not (origin := self._by_inode.get(status.st_ino)):
            return None
        unchanged = self._surveyed[origin][1:] == Sighting.of(status)[1:]
        same_folder = stat.S_ISDIR(status.st_mode) and self._is_older(path)
        return origin if (unchanged or same_folder) and not os.path.lexists(self._root + origin) else None

    def unexplained(
        self, paths: Iterable[str], created: Collection[str], covered: Collection[int], explained: Collection[str]
    ) -> set[str]:
        """Those of the files that may hold the only copy of something.

        `covered` are the inodes whose content is in the checkpoint, and `explained` the places that will be refilled.
        """
        deleted = {
            path: each.size
            for path, each in self._surveyed.items()
            if each.size and not stat.S_ISDIR(each.mode)
            if not os.path.lexists(self._root + path) and not within(path, explained)
        }
        data_sizes = [size for path, size in deleted.items() if not (_is_generated(path) or _DISPOSABLE.search(path))]
        smallest_data = min(data_sizes, default=None)
        # Among many deleted files, as after `rm -r build`, one has the same size by chance.
        sizes = set(deleted.values()) if len(deleted) <= _FEW_DELETED else set()
        still_there = {(each.size, each.modified) for path, each in self._surveyed.items() if path not in deleted}
        found = set()
        for path in paths:
            if (status := status_of(self._root + path)) is None or not status.st_size:
                continue
            # Elsewhere than on Linux, a file that an editor replaces inherits the birth time of the one before it.
            older = (sys.platform == "linux" or path in created) and self._is_older(path)
            moved_in = older and status.st_ino not in covered and status.st_nlink == 1
            # A move from another disk makes a new file, which keeps only its modification time.
            tick = 0 if status.st_mtime_ns % 10**7 else COARSEST_TICK_NS  # a round time may have been cut to a tick
            backdated = not older and status.st_mtime_ns < self._began - tick
            from_afar = backdated and (status.st_size, status.st_mtime_ns) not in still_there
            # Deleted data may have been packed into a new file, or added to an old one.
            holds_data = smallest_data is not None and (path in created or status.st_size >= smallest_data)
            if holds_data or moved_in or from_afar or status.st_size in sizes:
                found.add(path)
        return found

    def _is_older(self, path: str) -> bool:
        """Whether the file existed before the turn. A free inode is used again, so its number cannot tell."""
        return (birth_time(self._root + path) or self._began) < self._began


def _is_generated(path: str) -> bool:
    return not GENERATED.isdisjoint(path.split("/"))
