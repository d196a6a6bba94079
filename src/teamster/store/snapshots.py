"""Reads the state of a project's files, and opens only those that changed since the last reading."""

from __future__ import annotations

import io
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from teamster.store.file_times import COARSEST_TICK_NS
from teamster.store.files import is_real_folder, old_spellings, parents, real_path, status_of
from teamster.store.git import Git
from teamster.store.removing import is_link

SETTLED_NS = COARSEST_TICK_NS
"""A file's times prove that it is unchanged only if they are at least this old."""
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

    def __init__(self, project: Path, git: Git, excluded: Iterable[Path]) -> None:
        self.root = os.path.join(project, "")
        self._git = git
        inside = (path for path in map(real_path, excluded) if project in path.parents)
        self._excluded = {path.relative_to(project).as_posix() for path in inside}
        self._subfolders: dict[str, tuple[int, list[str]]] = {}
        """A cache of each folder's change time and subfolders."""

    def names(self) -> tuple[list[str], set[str]]:
        """The paths that are not ignored, and the files and folders that are, through all nested repositories."""
        visible, ignored = self._names("")
        if self._excluded:
            prefixes = tuple(f"{path}/" for path in self._excluded)
            visible = [path for path in visible if not f"{path}/".startswith(prefixes)]
        return visible, ignored - self._excluded

    def _names(self, prefix: str) -> tuple[list[str], set[str]]:
        listed, hidden = self._git.names(self.root + prefix)
        ignored = {prefix + name.rstrip("/") for name in hidden if name != "./"}
        # Git also lists a folder that merely holds nothing but ignored files.
        ignored -= {parent for path in ignored for parent in parents(path)}
        visible = [prefix + name for name in listed] if prefix else listed
        for nested in [path for path in visible if path[-1] == "/"]:
            visible.remove(nested)
            if nested != prefix + "./" and is_real_folder(Path(self.root), nested[:-1]):
                more, more_ignored = self._names(nested)
                visible += more
                ignored |= {f"{nested}.git", *more_ignored}
            else:
                visible.append(nested[:-1])
        return visible, ignored

    def folders(self, ignored: Collection[str]) -> dict[str, int]:
        """The mode of each folder that is not ignored. Git tracks neither folders' modes nor empty folders."""
        settled = time.time_ns() - SETTLED_NS
        modes: dict[str, int] = {}
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            if not (status := status_of(self.root + folder)) or not stat.S_ISDIR(status.st_mode):
                continue
            modes[folder] = stat.S_IMODE(status.st_mode)
            changed, children = self._subfolders.get(folder, (0, []))
            if changed != (now := max(status.st_mtime_ns, status.st_ctime_ns)):
                children = self._list_subfolders(folder)
                self._subfolders[folder] = now if now < settled else -1, children
            if children:
                waiting += (path for path in children if path not in ignored and path not in self._excluded)
        modes.pop("", None)
        return modes

    def _list_subfolders(self, folder: str) -> list[str]:
        with suppress(OSError), os.scandir(self.root + folder) as entries:
            names = (each.name for each in entries if each.is_dir(follow_symlinks=False) and each.name != ".git")
            paths = (f"{folder}/{name}" if folder else name for name in names)
            return [path for path in paths if os.name != "nt" or not is_link(self.root + path)]
        return []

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
