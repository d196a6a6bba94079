"""Reads the state of a project's files, and opens only those that changed since the last reading."""

from __future__ import annotations

import io
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from teamster.store.git import Git

# The coarsest clock of a file system. A file changed this recently could change again and keep its times.
SETTLED_NS = 2_000_000_000


class Version(NamedTuple):
    mode: int
    """Its type and all of its permission bits, where git would keep only one."""
    blob: str


class Entry(NamedTuple):
    version: Version
    stamp: tuple[int, ...]
    """While the file has this stamp, it has that version."""


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def within(path: str, names: Collection[str]) -> bool:
    return path in names or any(parent in names for parent in parents(path))


class Folder:
    """Paths are relative to the project, with forward slashes."""

    def __init__(self, project: Path, git: Git) -> None:
        self.root = os.path.join(project, "")
        self._git = git

    def names(self, prefix: str = "") -> tuple[list[str], set[str]]:
        """The paths that are not ignored, and the files and folders that are, through all nested repositories."""
        listed, hidden = self._git.names(self.root + prefix)
        ignored = {prefix + name.rstrip("/") for name in hidden if name != "./"}
        # Git also lists a folder that merely holds nothing but ignored files.
        ignored -= {parent for path in ignored for parent in parents(path)}
        visible = [prefix + name for name in listed] if prefix else listed
        for nested in [path for path in visible if path[-1] == "/"]:
            visible.remove(nested)
            if nested != prefix + "./" and self._is_folder(nested[:-1]):
                more, more_ignored = self.names(nested)
                visible += more
                ignored |= more_ignored
            else:
                visible.append(nested[:-1])
        return visible, ignored

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(self.root + path) and not any(
            os.path.islink(self.root + p) for p in (path, *parents(path))
        )

    def read(self, paths: Collection[str], known: Mapping[str, Entry]) -> tuple[dict[str, Entry], set[str]]:
        """The files and links among `paths`, and the paths that may not be read."""
        settled = time.time_ns() - SETTLED_NS
        root, lstat = self.root, os.lstat
        found: dict[str, Entry] = {}
        fresh: dict[str, tuple[int, ...]] = {}
        denied: set[str] = set()
        for path in self._not_behind_links(paths):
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
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                fresh[path] = stamp
        if fresh:
            opened: list[str] = []
            blobs = self._git.save(self._contents(fresh, opened, denied))
            for path, blob in zip(opened, blobs, strict=True):
                seen = fresh[path]
                found[path] = Entry(Version(seen[0], blob), seen if max(seen[-2:]) < settled else ())
        return found, denied

    def _not_behind_links(self, paths: Collection[str]) -> Iterable[str]:
        """A folder that became a link no longer holds its files, whatever the link leads to."""
        folders = {path.rpartition("/")[0] for path in paths} - {""}
        folders |= {parent for folder in folders for parent in parents(folder)}
        links = {folder for folder in folders if os.path.islink(self.root + folder)}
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
