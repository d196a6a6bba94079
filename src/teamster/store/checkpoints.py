"""What each turn did to the project's files, kept outside the project so that it can be shown and undone."""

from __future__ import annotations

import hashlib
import io
import json
import os
import stat
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from teamster.model.errors import InvalidRequest, RollbackConflict, TeamsterError
from teamster.store.git import BlobReader, Git
from teamster.store.snapshots import Entry, Folder, Version, parents, within

DIFF_LIMIT = 1 << 20
"""The bytes of a turn's diff that are kept."""


class Change(NamedTuple):
    """None stands for no file."""

    before: Version | None
    after: Version | None


@dataclass(frozen=True)
class Restore:
    """What `Checkpoints.restore` will undo."""

    changes: Mapping[str, Change]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted(self.changes))


class Checkpoints:
    """The checkpoints of one conversation: a shadow directory serves one turn at a time. Every method blocks."""

    def __init__(self, project: Path, shadow: Path) -> None:
        self._project = project.resolve()
        self._shadow = shadow.resolve()
        self._git = Git(self._shadow)
        self._folder = Folder(self._project, self._git)
        self._lock = threading.Lock()
        self._running = self._shadow / "running.json"
        self._manifest = self._shadow / "files.json"
        self._files: dict[str, Entry] = {}
        self._files_stamp: tuple[int, int] | None = None

    def recover(self) -> None:
        """Ends a turn whose process died, so that no edit from now on counts as its own."""
        if self._running.exists():
            with self._working():
                self._end_running()

    def begin(self, turn_id: str) -> None:
        """Notes the state of the files before a turn. A turn that never ended ends here."""
        with self._working():
            self._end_running()
            visible, ignored = self._names()
            files, denied = self._folder.read(visible, self._load_files())
            self._save_files(files)
            _write(self._running, {"turn": turn_id, "unseen": sorted(ignored | denied)})

    def end(self, turn_id: str) -> str:
        """Notes what the turn changed, and returns its unified diff. For a turn that has ended, it only returns it."""
        with self._working():
            if self._running.exists() and _read(self._running)["turn"] == turn_id:
                self._end_running()
            return self._diff(self._changes(turn_id))

    def diff(self, turn_ids: Sequence[str]) -> str:
        """One unified diff for those of the turns, given oldest first, that have a checkpoint."""
        with self._working():
            total: dict[str, Change] = {}
            for turn_id in turn_ids:
                for path, change in self._changes(turn_id).items() if self._record(turn_id).exists() else ():
                    total[path] = Change(total.get(path, change).before, change.after)
            return self._diff(total)

    def plan(self, turn_ids: Sequence[str], *, known_only: bool = False) -> Restore:
        """Works out how to undo the latest turns, given oldest first. It changes nothing in the project.

        A turn with no checkpoint is an InvalidRequest, or with `known_only` is taken to have changed nothing.
        """
        with self._working():
            self._end_running()
            total: dict[str, Change] = {}
            conflicts = set()
            for turn_id in turn_ids:
                if known_only and not self._record(turn_id).exists():
                    continue
                for path, change in self._changes(turn_id).items():
                    earlier = total.get(path)
                    if earlier and earlier.after != change.before:
                        conflicts.add(path)
                    total[path] = Change((earlier or change).before, change.after)
            net = {path: change for path, change in total.items() if change.before != change.after}
            if conflicts := conflicts | self._changed_since(total) | self._obstacles(net):
                raise RollbackConflict(sorted(conflicts))
            return Restore(net)

    def restore(self, plan: Restore) -> None:
        """Puts the files back. If one has changed since the plan was made, it refuses and changes nothing."""
        with self._working():
            if conflicts := self._changed_since(plan.changes) | self._obstacles(plan.changes):
                raise RollbackConflict(sorted(conflicts))
            wanted = {path: change.before for path, change in plan.changes.items() if change.before}
            self._git.require(version.blob for version in wanted.values())
            created = plan.changes.keys() - wanted.keys()
            for path in created:
                (self._project / path).unlink()
            emptied = {parent for path in created for parent in parents(path)}
            for folder in sorted(emptied - {parent for path in wanted for parent in parents(path)}, reverse=True):
                with suppress(OSError):  # it holds something else
                    (self._project / folder).rmdir()
            with self._git.reader() as blobs:
                for path, version in wanted.items():
                    _put_back(self._project / path, version, blobs)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock:
            try:
                self._git.create()
                yield
            except OSError as error:
                raise TeamsterError(f"the checkpoints of {self._project} failed: {error}") from error

    def _names(self) -> tuple[list[str], set[str]]:
        visible, ignored = self._folder.names()
        if self._shadow.is_relative_to(self._project):  # as when the project is the home folder
            inside = self._shadow.relative_to(self._project).as_posix() + "/"
            visible = [path for path in visible if not path.startswith(inside)]
        return visible, ignored

    def _end_running(self) -> None:
        if not self._running.exists():
            return
        running, before = _read(self._running), self._load_files()
        # The turn may have changed what is ignored. What was ignored when it began is what counts.
        unseen, visible = set(running["unseen"]), set(self._names()[0])
        new = {path.casefold(): path for path in visible - before.keys()}
        paths = [path for path in visible - before.keys() if not within(path, unseen)]
        # Where names ignore case, a file renamed from a to A still answers to its old name.
        paths += [path for path in before if path in visible or not self._same_file(path, new.get(path.casefold()))]
        after, denied = self._folder.read(paths, before)
        changes = {}
        if after != before:
            for path in (before.keys() | after.keys()) - denied:
                if (old := _version(before, path)) != (now := _version(after, path)):
                    changes[path] = Change(old, now)
        _write(self._record(running["turn"]), changes)
        self._running.unlink()
        self._save_files(after)

    def _same_file(self, path: str, other: str | None) -> bool:
        with suppress(OSError):
            return other is not None and os.path.samestat(*(os.lstat(self._project / each) for each in (path, other)))
        return False

    def _changed_since(self, changes: Mapping[str, Change]) -> set[str]:
        now, denied = self._folder.read(changes, self._load_files())
        return denied | {path for path, change in changes.items() if _version(now, path) != change.after}

    def _obstacles(self, changes: Mapping[str, Change]) -> set[str]:
        """What the turns did not make, and stands where a file or its folder must go."""
        found = set()
        for path in (path for path, change in changes.items() if change.before and not change.after):
            for parent in reversed(list(parents(path))):
                if not _is_folder(self._project / parent):
                    if os.path.lexists(self._project / parent):
                        found.add(parent)
                    break
            else:
                found.update(each.relative_to(self._project).as_posix() for each in _leaves(self._project / path))
        return found - {path for path, change in changes.items() if change.after}

    def _diff(self, changes: Mapping[str, Change]) -> str:
        if not changes:
            return ""
        before = {path: _as_git(change.before) for path, change in changes.items() if change.before}
        after = {path: _as_git(change.after) for path, change in changes.items() if change.after}
        patch = self._git.diff(before, after, DIFF_LIMIT + 1)
        if len(patch) > DIFF_LIMIT:
            patch = patch[: patch.rfind(b"\n", 0, DIFF_LIMIT) + 1]
            patch += f"[The diff is cut at {DIFF_LIMIT >> 20} MiB. Files changed in all: {len(changes)}.]\n".encode()
        return patch.decode(errors="replace")

    def _record(self, turn_id: str) -> Path:
        return self._shadow / f"turn-{hashlib.sha256(turn_id.encode(errors='surrogatepass')).hexdigest()}.json"

    def _changes(self, turn_id: str) -> dict[str, Change]:
        if not self._record(turn_id).exists():
            raise InvalidRequest(f"turn {turn_id!r} has no checkpoint")
        return {
            path: Change(old and Version(*old), new and Version(*new))
            for path, (old, new) in _read(self._record(turn_id)).items()
        }

    def _load_files(self) -> dict[str, Entry]:
        # Another process may have had the conversation in the meantime.
        if (stamp := self._manifest_stamp()) != self._files_stamp:
            saved = _read(self._manifest) if stamp else {}
            self._files = {path: Entry(Version(*version), tuple(times)) for path, (version, times) in saved.items()}
            self._files_stamp = stamp
        return self._files

    def _save_files(self, files: dict[str, Entry]) -> None:
        if files != self._files:
            _write(self._manifest, files)
            self._files, self._files_stamp = files, self._manifest_stamp()

    def _manifest_stamp(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = self._manifest.stat()
            return status.st_ino, status.st_mtime_ns
        return None


def _version(files: Mapping[str, Entry], path: str) -> Version | None:
    return files[path].version if path in files else None


def _as_git(version: Version) -> tuple[str, str]:
    mode = "120000" if stat.S_ISLNK(version.mode) else "100755" if version.mode & stat.S_IXUSR else "100644"
    return mode, version.blob


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _leaves(path: Path) -> Iterator[Path]:
    if _is_folder(path):
        for child in path.iterdir():
            yield from _leaves(child)
    elif os.path.lexists(path):
        yield path


def _put_back(path: Path, version: Version, blobs: BlobReader) -> None:
    if _is_folder(path):
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Replacing, unlike writing in place, never goes through a link or leaves half a file.
    draft = path.with_name(f".teamster-{uuid.uuid4().hex}")
    try:
        if stat.S_ISLNK(version.mode):
            target = io.BytesIO()
            blobs.copy(version.blob, target)
            draft.symlink_to(os.fsdecode(target.getvalue()))
        else:
            draft.touch(0o600, exist_ok=False)
            with draft.open("wb") as stream:
                blobs.copy(version.blob, stream)
            draft.chmod(stat.S_IMODE(version.mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


# The standard json, because file names that are not UTF-8 hold surrogates.
def _write(path: Path, value: object) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(json.dumps(value).encode())
    draft.replace(path)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise TeamsterError(f"the checkpoint file {path} is damaged: {error}") from error
