"""Undoes a set of changes in the project, after backing up each file that it removes or overwrites."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from teamster.model.errors import RollbackConflict, TeamsterError
from teamster.store.backups import Backups
from teamster.store.changes import Change, Changes
from teamster.store.file_times import status_of
from teamster.store.files import (
    behind_link,
    digest,
    in_the_way,
    is_real_folder,
    make_room,
    old_spellings,
    parents,
    replacing,
    within,
)
from teamster.store.git import Git
from teamster.store.removing import remove_file, replace_file
from teamster.store.snapshots import SIZE_LIMIT, ProjectFiles, Version


class Restore:
    """One rollback of files. Each step leaves a file whole, as it was before the turns or after them, or absent."""

    def __init__(
        self, folder: ProjectFiles, git: Git, changes: Changes, markers: Sequence[Path], *, force: bool
    ) -> None:
        """With `force`, conflicts are overwritten. `markers` are files that exist once an attempt has begun."""
        self._folder, self._git, self._project = folder, git, Path(folder.root)
        self._markers, self._force = markers, force
        self._retry = any(marker.exists() for marker in markers)
        self._disputed, self._folders = changes.disputed, changes.folders
        self._files, self.left_out = _restorable(changes.files)
        self._found: dict[str, Version] = {}
        self._obstacles: set[str] = set()

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted(path for path, change in self._files.items() if change.before != change.after))

    def check(self) -> None:
        """Reads the project's present state, and raises `RollbackConflict` unless every change is safe to undo."""
        self._found, unsafe = self._read()
        conflicts = self._disputed & self._files.keys()
        for path, change in self._files.items():
            found = self._found.get(path)
            if found != change.after and not (self._retry and found in (change.before, None)):
                (conflicts if change.stored else unsafe).add(path)
        wanted = [path for path in self.paths if self._files[path].before and path not in self._found]
        self._obstacles = {
            each for path in wanted for each in in_the_way(self._project, path) if not within(each, self._found)
        }
        self._obstacles -= old_spellings(self._project, {*self._obstacles, *self._found})
        if not self._force and (conflicts := conflicts | unsafe | self._obstacles):
            raise RollbackConflict(sorted(conflicts))
        self.left_out |= unsafe
        self._files = {path: change for path, change in self._files.items() if path not in unsafe}
        self._obstacles -= unsafe

    def apply(self, backups: Backups) -> Path | None:
        """Restores the files. Returns the backup, or None if nothing was removed or overwritten."""
        wanted = {path: change.before for path, change in self._files.items()}
        needed = {version.blob for version in wanted.values() if version and version.stored}
        if needed - self._git.sizes(needed).keys():
            raise TeamsterError(f"the checkpoints of {self._project} are damaged: a file's content is missing")
        steps = _Steps(self._project, wanted, self._found)
        for marker in self._markers:
            marker.touch()
        backup = backups.save([*steps.displaced, *self._obstacles])
        try:
            steps.removals += self._obstacles
            self._run_steps(steps, {path: before for path, (before, _) in self._folders.items()})
        except BaseException:
            self.revert()
            raise
        return backup

    def revert(self) -> None:
        """Undoes `apply` as far as possible. Any file that cannot be put back is still in the backup."""
        with suppress(OSError, TeamsterError):
            now, _ = self._read()
            ours = [path for path, change in self._files.items() if now.get(path) in (change.before, None)]
            steps = _Steps(self._project, {path: self._found.get(path) for path in ours}, now)
            self._run_steps(steps, {path: after for path, (_, after) in self._folders.items()})

    def _read(self) -> tuple[dict[str, Version], set[str]]:
        """The present version of each file, and the paths that may not be read."""
        found: dict[str, Version] = {}
        for path, change in self._files.items():
            if not change.stored and not behind_link(self._project, path):
                version = (status := status_of(self._project / path)) and Version.not_stored(status)
                if version and version in change:
                    found[path] = version
        # Format version 1 stored files of any size, and such a file has to be read to be recognised.
        blobs = {version.blob for change in self._files.values() for version in change if version and version.stored}
        limit = max([SIZE_LIMIT, *self._git.sizes(blobs).values()])
        entries, denied = self._folder.read(self._files.keys() - found.keys(), {}, size_limit=limit)
        return found | {path: entry.version for path, entry in entries.items()}, denied

    def _run_steps(self, steps: _Steps, folders: Mapping[str, int | None]) -> None:
        project = self._project
        for folder in self._existing(folders):  # the turn may have made the folder read-only
            with suppress(OSError):
                folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
        for path in steps.removals:
            remove_file(project / path)
        for source, target in steps.moves:
            make_room(project / target)
            replace_file(project / source, project / target)
        with self._git.reader() as copy_blob:
            for path, version in steps.writes.items():
                _write(project / path, version, copy_blob)
        if renamed := old_spellings(project, folders):
            now = {path.casefold(): path for path in folders.keys() - renamed}
            for path in sorted(path for path in renamed if folders[path] is not None):
                (project / now.get(path.casefold(), path)).rename(project / path)
        for path, mode in sorted(folders.items()):
            if mode is not None and not behind_link(project, path):
                with suppress(FileExistsError, NotADirectoryError):
                    (project / path).mkdir(parents=True)
        for folder in reversed(self._existing(folders)):
            mode = folders[folder.relative_to(project).as_posix()]
            with suppress(OSError):  # the folder is not empty, or another user owns it
                folder.rmdir() if mode is None else folder.chmod(mode)

    def _existing(self, folders: Mapping[str, object]) -> list[Path]:
        """The paths among `folders` that are real folders now, parents first."""
        paths = sorted(folders.keys() - old_spellings(self._project, folders))
        return [self._project / path for path in paths if is_real_folder(self._project, path)]


class _Steps:
    """The removals, moves and writes that turn the `found` versions into the `wanted` ones."""

    def __init__(self, project: Path, wanted: Mapping[str, Version | None], found: Mapping[str, Version]) -> None:
        todo = {path: version for path, version in wanted.items() if found.get(path) != version}
        sources = {found[path].blob: path for path in todo if path in found and not found[path].stored}
        self.writes = {path: version for path, version in todo.items() if version and version.stored}
        unstored = {path: version.blob for path, version in todo.items() if version and not version.stored}
        # A file that blocks another's path moves through a temporary name. A failed attempt may have left it there.
        parked = {blob: f".teamster-{digest(blob)}" for blob in unstored.values()}
        self.moves = [
            (sources[blob], name)
            for blob, name in parked.items()
            if blob in sources and any(_overlap(sources[blob], path) for path in todo if todo[path])
        ]
        sources |= {blob: name for blob, name in parked.items() if (sources.get(blob), name) in self.moves}
        sources |= {blob: name for blob, name in parked.items() if os.path.lexists(project / name)}
        self.moves += [(sources.pop(blob), path) for path, blob in unstored.items() if blob in sources]
        # A file whose content is not stored is moved or stays. It is never just removed.
        self.removals = [path for path, version in todo.items() if version is None and found[path].stored]
        overwritten = {*self.writes, *(target for _, target in self.moves)} & found.keys()
        self.displaced = [*self.removals, *overwritten.difference(source for source, _ in self.moves)]


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _restorable(files: Mapping[str, Change]) -> tuple[dict[str, Change], set[str]]:
    """The changes that can be undone, and the paths of the rest. Content that is not stored can only be moved back."""
    left = {old.blob for old, new in files.values() if old and not old.stored and (not new or new.blob != old.blob)}
    moved = left & {new.blob for _, new in files.values() if new}
    restorable, left_out = {}, set()
    for path, (before, after) in files.items():
        arrived = after is not None and after.blob in moved
        if before and not before.stored and before.blob not in moved:
            left_out.add(path)
            if arrived:
                restorable[path] = Change(None, after)
        elif not before and after and not after.stored and not arrived:
            left_out.add(path)
        else:
            restorable[path] = Change(before, after)
    # Between two turns, someone may have made a folder where the first had deleted a file. Only one can come back.
    folders = {folder for path, (old, _) in restorable.items() if old for folder in parents(path)}
    for path in folders & restorable.keys():
        if restorable[path].before:
            left_out.add(path)
            restorable[path] = Change(None, restorable[path].after)
    return restorable, left_out


def _write(path: Path, version: Version, copy_blob: Callable[[str, IO[bytes]], None]) -> None:
    with replacing(path) as draft:
        if stat.S_ISLNK(version.mode):
            target = io.BytesIO()
            copy_blob(version.blob, target)
            draft.symlink_to(os.fsdecode(target.getvalue()))
        else:
            draft.touch(0o600, exist_ok=False)
            with draft.open("wb") as stream:
                copy_blob(version.blob, stream)
            draft.chmod(stat.S_IMODE(version.mode))
