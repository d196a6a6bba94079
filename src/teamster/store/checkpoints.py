"""What each turn did to the project's files, kept outside the project so that it can be shown and undone.

The shadow folder is a git repository of file contents, with these files beside them:

    files.json       the project as it was last seen
    running.json     the turn that has begun and not ended, and what else was seen before it
    turn-ID.json     what a turn changed
    turn-ID.alive    its modification time is the last moment at which that turn is known to have been running
    turn-ID.undoing  a rollback of that turn has begun
    stamps           a cache that only the process which wrote it uses
"""

import hashlib
import os
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from teamster.model.errors import InvalidRequest
from teamster.store import locations
from teamster.store.backups import Backups
from teamster.store.changes import Change, Changes
from teamster.store.file_times import birth_time, status_of, wait_past
from teamster.store.files import Damaged, parents, read_json, real_path, within, wrap_os_errors, write_json
from teamster.store.git import Git
from teamster.store.origins import IgnoredEntry, Origins, scan_ignored
from teamster.store.removing import remove_file
from teamster.store.restoring import Restore
from teamster.store.snapshots import Entry, ProjectFiles, Version, never

DIFF_LIMIT = 1 << 20
"""The bytes of a turn's diff that are kept."""


class Checkpoints:
    """The checkpoints of one conversation, which runs one turn at a time. Every method blocks.

    A method that takes `stop` calls it while storing files, and raises `Stopped` once `stop` returns true.
    """

    def __init__(
        self, project: Path, shadow: Path, backups: Backups | None = None, excluded: Iterable[Path] = ()
    ) -> None:
        self._project = project.resolve()
        self._shadow = real_path(shadow)
        self._git = Git(self._shadow, self._project)
        # teamster's own files can be inside the project, as when the project is the home folder.
        excluded = (self._shadow, locations.state_folder(), *excluded)
        self._folder = ProjectFiles(self._project, self._git, self._shadow / "stamps", excluded)
        self._backups = backups or Backups(project)
        self._lock = threading.Lock()
        self._running = self._shadow / "running.json"
        self._manifest = self._shadow / "files.json"
        self._files: dict[str, Entry] = {}
        self._files_stamp: tuple[int, int] | None = None
        self._watcher: subprocess.Popen[bytes] | None = None
        self.too_large: dict[str, Version] = {}
        """The files that were over the size limit when the project was last seen."""

    def recover(self, stop: Callable[[], bool] = never) -> None:
        """Ends a turn whose process died, so that later edits do not count as that turn's."""
        if not self._shadow.exists():
            return
        with self._locked():
            try:
                self._end_running(stop)
                self._load_files()
            except Damaged:  # as by a power cut. That turn has no checkpoint, and the next begins afresh
                self._running.unlink(missing_ok=True)
                self._manifest.unlink(missing_ok=True)

    def watch(self, turn_id: str) -> None:
        """Starts recording when the host dies, to tell later edits from the turn's. Call before `begin`."""
        with self._locked():
            self.stop_watching()
            self._watcher = self._git.watch_host(self._turn_file(turn_id, "alive"))

    def mark_alive(self, turn_id: str) -> None:
        """Records, without waiting, that the turn is still running, in case the watcher dies along with the host."""
        with suppress(OSError):
            os.utime(self._turn_file(turn_id, "alive"))

    def stop_watching(self) -> None:
        if watcher := self._watcher:
            self._watcher = None
            watcher.kill()
            watcher.communicate()

    def begin(self, turn_id: str, stop: Callable[[], bool] = never) -> None:
        """Records the state of the files before a turn. First ends any earlier turn that never ended."""
        with self._locked():
            started = time.time_ns()
            self._end_running(stop)
            visible, ignored, folders = self._folder.listing()
            files, denied = self._folder.read_project(visible, self._load_files(), folders, stop)
            self._save_files(files)
            running = {"turn": turn_id, "unseen": sorted(ignored | denied), "folders": folders}
            scanned = scan_ignored(self._folder.root, ignored | self.too_large.keys())
            write_json(self._running, running | {"surveyed": scanned, "began": wait_past(started)})

    def end(self, turn_id: str, stop: Callable[[], bool] = never) -> str:
        """Records what the turn changed, unless that is done already, and returns the turn's unified diff."""
        self.mark_alive(turn_id)
        started = time.time_ns()
        try:
            with self._locked():
                if self._running.exists() and read_json(self._running)["turn"] == turn_id:
                    self.stop_watching()
                    self._end_running(stop, on_time=True)
                return self._diff(self._changes(turn_id).files)
        except BaseException:
            self.stop_watching()
            wait_past(started)  # so that the user's next edit has a later time than the mark
            raise

    def has(self, turn_id: str) -> bool:
        """Whether the turn has a checkpoint. First ends any turn that never ended."""
        with self._locked():
            self._end_running(never)
            return self._turn_file(turn_id).exists()

    def diff(self, turn_ids: Sequence[str], stop: Callable[[], bool] = never) -> str:
        """One unified diff for those of the ended turns, given oldest first, that have a checkpoint."""
        with self._locked():
            if self._running.exists() and read_json(self._running)["turn"] in turn_ids:  # its snapshot was cut short
                self._end_running(stop)
            return self._diff(self._total(turn_ids, known_only=True).files)

    def plan(self, turn_ids: Sequence[str], *, known_only: bool = False, force: bool = False) -> Restore:
        """Works out how to undo the latest turns, given oldest first, without changing the project.

        A turn with no checkpoint raises `InvalidRequest`, or with `known_only` counts as having changed nothing.
        """
        with self._locked():
            self._end_running(never)
            markers = [self._turn_file(turn_id, "undoing") for turn_id in turn_ids]
            plan = Restore(self._folder, self._git, self._total(turn_ids, known_only), markers, force=force)
            plan.check()
            return plan

    def restore(self, plan: Restore) -> Path | None:
        """Restores the files, and returns the backup of what they replaced. Safe to call again after a failure.

        Raises `RollbackConflict`, and changes nothing, if a file has changed since the plan was made.
        """
        with self._locked():
            plan.check()
            return plan.apply(self._backups)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock, wrap_os_errors(f"a checkpoint of {self._project}"):
            locations.label(self._shadow, self._project)
            self._git.create()
            yield

    def _end_running(self, stop: Callable[[], bool], on_time: bool = False) -> None:
        if not self._running.exists():
            return
        running, before = read_json(self._running), self._load_files()
        # The turn may have changed what is ignored. What was ignored when it began is what counts.
        unseen, (visible, ignored, folders) = set(running["unseen"]), self._folder.listing()
        paths = {path for path in visible if path not in before and not within(path, unseen)}
        after, denied = self._folder.read_project([*paths, *before], before, folders, stop)
        files = {}
        if after != before:
            for path in (before.keys() | after.keys()) - denied:
                if (old := _version(before, path)) != (now := _version(after, path)):
                    files[path] = Change(old, now)
        if "began" in running:
            modes = running["folders"]
            differing = {path for path, _ in modes.items() ^ folders.items() if not within(path, unseen)}
            changes = Changes(files, {path: (modes.get(path), folders.get(path)) for path in differing})
            self._trace_origins(changes, running, before, ignored - unseen)
        else:  # format version 1
            changes = Changes.of_files(files)
        alive = self._turn_file(running["turn"], "alive")
        if not on_time and (mark := status_of(alive)):
            for path in [path for path, (old, _) in changes.files.items() if old is None]:
                if (birth_time(self._project / path) or 0) > mark.st_mtime_ns:  # someone made it after the turn
                    del changes.files[path]
            changes.disputed |= {path for path in changes.files if self._last_change(path) > mark.st_mtime_ns}
            changes.folders = {
                path: modes for path, modes in changes.folders.items() if self._last_change(path) <= mark.st_mtime_ns
            }
        write_json(self._turn_file(running["turn"]), changes.to_json())
        self._running.unlink()
        remove_file(alive, missing_ok=True)
        self._save_files(after)

    def _trace_origins(
        self, changes: Changes, running: Mapping[str, Any], before: Mapping[str, Entry], newly_ignored: set[str]
    ) -> None:
        """Adds the source of each file moved out of an ignored path, and disputes files whose source is unknown."""
        arrived = {path: new for path, (_, new) in changes.files.items() if new}
        made = [path for path, (old, _) in changes.folders.items() if old is None]
        if not (arrived or made or newly_ignored):
            return
        scanned = {path: IgnoredEntry(*each) for path, each in running["surveyed"].items()}
        origins = Origins(self._folder.root, scanned, running["began"])
        sources, explained = set(filter(None, map(origins.moved_from, made))), set()
        for path in [*arrived, *newly_ignored - changes.files.keys()]:
            if origin := origins.moved_from(path):
                version = arrived.pop(path, None) or Version.not_stored(os.lstat(self._project / path))
                changes.files.setdefault(path, Change(None, version))
                changes.files.setdefault(origin, Change(version, None))
                explained.add(origin)
                sources.update(parents(origin))
        for folder in sources & scanned.keys():
            if not os.path.lexists(self._project / folder):
                changes.folders[folder] = stat.S_IMODE(scanned[folder].mode), None
        restored = {old.blob for old, _ in changes.files.values() if old}
        restored.update(entry.version.blob for entry in before.values())  # a copy of a stored file is not the only copy
        changes.disputed = origins.unexplained(
            (path for path, version in arrived.items() if version.stored and version.blob not in restored),
            created=arrived.keys() - before.keys(),
            covered={entry.stamp[2] for entry in before.values() if entry.version.stored},
            explained=explained,
        )

    def _last_change(self, path: str) -> int:
        """When the path last changed. For a deleted path, when its nearest existing folder did."""
        status = next(filter(None, (status_of(self._project / each) for each in (path, *parents(path), ""))))
        return max(status.st_mtime_ns, status.st_ctime_ns)

    def _diff(self, changes: Mapping[str, Change]) -> str:
        changes = {path: change for path, change in changes.items() if change.stored}
        if not changes:
            return ""
        before = {path: _as_git(change.before) for path, change in changes.items() if change.before}
        after = {path: _as_git(change.after) for path, change in changes.items() if change.after}
        patch = self._git.diff(before, after, DIFF_LIMIT + 1)
        if len(patch) > DIFF_LIMIT:
            patch = patch[: patch.rfind(b"\n", 0, DIFF_LIMIT) + 1]
            patch += f"[The diff is cut at {DIFF_LIMIT >> 20} MiB. Files changed in all: {len(changes)}.]\n".encode()
        return patch.decode(errors="replace")

    def _turn_file(self, turn_id: str, kind: str = "json") -> Path:
        return self._shadow / f"turn-{hashlib.sha256(turn_id.encode(errors='surrogatepass')).hexdigest()}.{kind}"

    def _changes(self, turn_id: str) -> Changes:
        if not self._turn_file(turn_id).exists():
            raise InvalidRequest(f"turn {turn_id!r} has no checkpoint")
        return Changes.from_json(read_json(self._turn_file(turn_id)))

    def _total(self, turn_ids: Sequence[str], known_only: bool) -> Changes:
        return Changes.total(self._changes(id) for id in turn_ids if not known_only or self._turn_file(id).exists())

    def _load_files(self) -> dict[str, Entry]:
        # Another process may have had the conversation in the meantime.
        if (stamp := self._manifest_stamp()) != self._files_stamp:
            saved = read_json(self._manifest) if stamp else {}
            self._cache_files(
                {path: Entry(Version(*version), tuple(times)) for path, (version, times) in saved.items()}
            )
        return self._files

    def _save_files(self, files: dict[str, Entry]) -> None:
        if files != self._files:
            write_json(self._manifest, files)
            self._cache_files(files)

    def _cache_files(self, files: dict[str, Entry]) -> None:
        self._files, self._files_stamp = files, self._manifest_stamp()
        self.too_large = {path: entry.version for path, entry in files.items() if not entry.version.stored}

    def _manifest_stamp(self) -> tuple[int, int] | None:
        status = status_of(self._manifest)
        return status and (status.st_ino, status.st_mtime_ns)


def _version(files: Mapping[str, Entry], path: str) -> Version | None:
    return files[path].version if path in files else None


def _as_git(version: Version) -> tuple[str, str]:
    executable = version.mode & stat.S_IXUSR and os.name != "nt"  # there Python infers the bit from a name's ending
    mode = "120000" if stat.S_ISLNK(version.mode) else "100755" if executable else "100644"
    return mode, version.blob
