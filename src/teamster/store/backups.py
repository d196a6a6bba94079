"""Plain copies of what a rollback removes or overwrites. They outlast the session, and only the user deletes them.

A backup is a folder that is named after its time. Its `project` folder mirrors the project, and its `outside` folder
mirrors the whole file system, for the files elsewhere that an agent's own rollback touches.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from teamster.model.errors import InvalidRequest
from teamster.store import locations
from teamster.store.file_times import status_of
from teamster.store.files import digest, in_the_way, leaves, replacing, wrap_os_errors
from teamster.store.removing import is_protected, remove_file, remove_folder
from teamster.store.snapshots import SIZE_LIMIT
from teamster.store.values import now

_UNFINISHED = ".unfinished"


class Backups:
    """The backups of one project. A path is relative to the project, or absolute if outside. Every method blocks."""

    def __init__(self, project: Path, scope: str = "") -> None:
        self.project = project.resolve()
        self._key = digest(scope)

    def newest_first(self) -> list[Path]:
        with wrap_os_errors(f"listing the backups of {self.project}"):
            return sorted(self._folder().glob("*Z"), reverse=True)

    def save(self, paths: Iterable[str], *, copied: Container[str] = ()) -> Path | None:
        """Backs up the files and links among `paths`. Returns the backup, or None if there are none.

        A file that is about to be unlinked gets a hard link, which is instant and keeps later writes by a program that
        has the file open. Files that may be overwritten in place must be in `copied`.
        """
        files = {
            path: status for path in paths if (status := status_of(self.project / path)) and _is_file_or_link(status)
        }
        if not files:
            return None
        with wrap_os_errors(f"making a backup of {self.project}"):
            locations.label(folder := self._folder(), self.project)
            draft = folder / f"{now():%Y%m%dT%H%M%S.%fZ}{_UNFINISHED}"
            try:
                for path, status in files.items():
                    link = path not in copied and (status.st_nlink == 1 or status.st_size > SIZE_LIMIT)
                    link = link and stat.S_ISREG(status.st_mode) and not is_protected(status.st_mode)
                    _copy(self.project / path, _copy_path(draft, path), link)
                return draft.rename(draft.with_suffix(""))
            finally:
                with suppress(OSError):
                    remove_folder(draft)

    def holds(self, backup: Path, path: str, like: str) -> bool:
        """Whether the backup's copy of `path` has the same content as the file `like` has now."""
        return _same_content(_copy_path(backup, path), self.project / like)

    def trim(self, backup: Path, keep: Iterable[str]) -> Path | None:
        """Deletes all copies but those of `keep`. Returns the backup, or None if it became empty and was deleted."""
        kept = {_copy_path(backup, path) for path in keep}
        for copy in {backup / name for name in leaves(backup, "")} - kept:
            remove_file(copy)
        for folder, _, _ in os.walk(backup, topdown=False):
            with suppress(OSError):  # the folder is not empty
                os.rmdir(folder)
        return backup if backup.exists() else None

    def restore(self, backup: Path | None) -> Path | None:
        """Copies a backup's files back, by default the newest one's. Returns the backup of what they replaced."""
        known = self.newest_first()
        backup = next((each for each in known if backup is None or each.resolve() == backup.resolve()), None)
        if backup is None:
            raise InvalidRequest(f"{self.project} has no such backup" if known else f"{self.project} has no backup")
        return self.apply(backup)

    def apply(self, backup: Path | None, remove: Iterable[str] = ()) -> Path | None:
        """Copies in the files of `backup` and deletes the paths in `remove`. Returns a backup of what was replaced."""
        with wrap_os_errors(f"restoring the backup {backup}"):
            copies = self._differing_copies(backup) if backup else {}
            displaced = {each for path in remove for each in leaves(self.project, path)}
            displaced.update(each for path in copies for each in in_the_way(self.project, path))
            saved = self.save(displaced)
            for path in displaced - copies.keys():
                remove_file(self.project / path)
            for path, copy in copies.items():
                with replacing(self.project / path) as draft:
                    shutil.copy2(copy, draft, follow_symlinks=False)
            return saved

    def _differing_copies(self, backup: Path) -> dict[str, Path]:
        """By path, each copy in the backup whose content or mode differs from the present file's."""
        copies = {}
        for path in [*leaves(backup / "project", ""), *map(_outside_path, leaves(backup / "outside", ""))]:
            copy, file = _copy_path(backup, path), self.project / path
            if not _same_content(copy, file) or copy.lstat().st_mode != file.lstat().st_mode:
                copies[path] = copy
        return copies

    def _folder(self) -> Path:
        return locations.folder_for(locations.state_folder() / "backups", self._key, self.project)


def _copy_path(backup: Path, path: str) -> Path:
    if not (anchor := Path(path).anchor):
        return backup / "project" / path
    drive = quote(Path(path).drive, safe="")  # on Windows, each drive and share has a folder
    return backup / "outside" / drive / Path(path).relative_to(anchor)


def _outside_path(name: str) -> str:
    """The file that a name in a backup's `outside` folder stands for."""
    drive, _, rest = name.partition("/") if os.name == "nt" else ("", "", name)
    return str(Path(f"{unquote(drive)}/{rest}"))


def _is_file_or_link(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _copy(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        with suppress(OSError):  # as when the two are on different file systems
            return os.link(source, target)
    shutil.copy2(source, target, follow_symlinks=False)
    return None


def _same_content(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and os.readlink(one) == os.readlink(other)
    filecmp.clear_cache()  # the cache would trust an unchanged size and time
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)
