"""Reads the state of a project's files, and opens only those that changed since the last reading."""

from __future__ import annotations

import io
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from teamster.store.files import old_spellings, parents
from teamster.store.git import Git
from teamster.store.listing import SETTLED_NS, Lister, Listing
from teamster.store.removing import is_link
from teamster.store.stat_index import StatIndex

SIZE_LIMIT = 100 << 20
"""The content of a larger file is not stored."""
_NOT_STORED = "inode "


class Version(NamedTuple):
    mode: int
    """The file's type and all of its permission bits. Git would keep only the executable bit."""
    blob: str
    """Git's id for the content. For content that is not stored, the inode, size and time, which a move keeps."""

    @property
    def stored(self) -> bool:
        return not self.blob.startswith(_NOT_STORED)

    @classmethod
    def not_stored(cls, status: os.stat_result) -> Version:
        content = "" if stat.S_ISDIR(status.st_mode) else f" {status.st_size} {status.st_mtime_ns}"
        return cls(status.st_mode, f"{_NOT_STORED}{status.st_ino}{content}")


class Entry(NamedTuple):
    version: Version
    stamp: tuple[int, ...]
    """Mode, size, inode and times. While the file's stamp is unchanged, so is its version."""


def never() -> bool:
    return False


class ProjectFiles:
    """Lists and reads a project's files. Paths are relative to the project, with forward slashes."""

    def __init__(self, project: Path, git: Git, index: Path, excluded: Iterable[Path]) -> None:
        """`index` is where to keep a file of stamps."""
        self.root = os.path.join(project, "")
        self._git = git
        self._lister = Lister(project, git, excluded)
        self._index = StatIndex(index, self.root, git)

    def listing(self) -> Listing:
        return self._lister.listing()

    def read_project(
        self, paths: Collection[str], known: Mapping[str, Entry], folders: Collection[str], stop: Callable[[], bool]
    ) -> tuple[dict[str, Entry], set[str]]:
        """`read`, for all or nearly all of the project's files."""
        if not self._lister.takes_short_cuts:
            return self.read(paths, known, folders, stop)
        same = self._index.unchanged()
        others = [path for path in paths if path not in same]
        if others and (renamed := old_spellings(Path(self.root), paths)):
            paths, others = ([path for path in each if path not in renamed] for each in (paths, others))
        examined, denied = self.read(others, known, folders, stop)
        found = {path: same[path] for path in paths if path in same}
        found |= examined
        self._index.update(found, examined)
        return found, denied

    def read(
        self,
        paths: Collection[str],
        known: Mapping[str, Entry],
        folders: Collection[str] = (),
        stop: Callable[[], bool] = never,
        size_limit: int = SIZE_LIMIT,
    ) -> tuple[dict[str, Entry], set[str]]:
        """Stores the files and links among `paths` that differ from `known`.

        Returns an entry for each file or link, and the paths that may not be read. `folders` are known not to be links.
        """
        settled = time.time_ns() - SETTLED_NS
        root, lstat = self.root, os.lstat
        found: dict[str, Entry] = {}
        fresh: dict[str, tuple[int, ...]] = {}
        denied: set[str] = set()
        if renamed := old_spellings(Path(root), paths):
            paths = [path for path in paths if path not in renamed]
        for path in self._not_behind_links(paths, folders):
            try:
                status = lstat(root + path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                denied.add(path)
                continue
            stamp = (status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
            entry = known.get(path)
            if entry is not None and entry.stamp == stamp:
                found[path] = entry
            elif stat.S_ISREG(status.st_mode) and status.st_size > size_limit:
                found[path] = Entry(Version.not_stored(status), stamp)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                fresh[path] = stamp
        if fresh:
            opened: list[str] = []
            blobs = self._git.save(self._contents(fresh, opened, denied), stop)
            for path, blob in zip(opened, blobs, strict=True):
                seen = fresh[path]
                # A stamp without times matches none, so the file is read again.
                found[path] = Entry(Version(seen[0], blob), seen if max(seen[-2:]) < settled else seen[:-2])
        return found, denied

    def _not_behind_links(self, paths: Collection[str], real_folders: Collection[str]) -> Iterable[str]:
        """The paths with no link among their folders. A folder that became a link no longer holds its files."""
        folders = {path.rpartition("/")[0] for path in paths}.difference(real_folders, [""])
        folders |= {parent for folder in folders for parent in parents(folder)}
        links = {folder for folder in folders if is_link(self.root + folder)}
        return [path for path in paths if links.isdisjoint(parents(path))] if links else paths

    def _contents(
        self, stamps: Mapping[str, tuple[int, ...]], opened: list[str], denied: set[str]
    ) -> Iterator[tuple[int, IO[bytes]]]:
        for path, (mode, *_) in stamps.items():
            full = self.root + path
            try:
                with io.BytesIO(os.fsencode(os.readlink(full))) if stat.S_ISLNK(mode) else open(full, "rb") as stream:
                    size = stream.seek(0, os.SEEK_END)
                    stream.seek(0)
                    opened.append(path)
                    yield size, stream
            except PermissionError:
                denied.add(path)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
