"""Guards an agent's own rollback of files, which knows nothing of the user's edits and may lose a renamed file.

Without checkpoints nothing is copied while turns run. So the files at risk are saved just before the agent's rollback,
and what the agent then did to them is judged afterwards, while that can still be undone.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from teamster.model.errors import RollbackConflict
from teamster.store import locations
from teamster.store.backups import Backups
from teamster.store.file_times import COARSEST_TICK_NS, birth_time, change_time, status_of, wait_past
from teamster.store.files import parents, wrap_os_errors
from teamster.store.git import repository_files
from teamster.store.origins import GENERATED
from teamster.store.removing import remove_folder
from teamster.store.snapshots import SIZE_LIMIT
from teamster.store.turn_log import LoggedTurn, stamp_of

# After such a command, a file that a command made may be all that is left of another.
_MAY_DELETE = re.compile(
    r"\b(mv|rm|move|rename|remove|unlink|delete|del|g(un)?zip|b(un)?zip2|(un)?xz)\b", re.IGNORECASE
)


class AgentRollback:
    """One rollback by the agent. Every method blocks."""

    def __init__(self, backups: Backups, turns: Sequence[LoggedTurn], reported: Iterable[str], commands: bool) -> None:
        """`turns` are the first dropped turn and all later ones. `reported` is every file that an edit tool has named.

        `commands` says that the agent's rollback also undoes what its commands did.
        """
        self._backups, self._project, self._turns, self._commands = backups, backups.project, turns, commands
        self._reported = set(map(self._relative, reported))
        self._written = {self._relative(path) for turn in turns for path in turn.written}
        self._edited_by_others = {self._relative(path) for turn in turns for path in turn.edited_after}
        self._existing: set[str] = set()
        self._saved: dict[str, os.stat_result] = {}
        self._older: set[str] = set()
        self._created: list[str] = []
        self._backup: Path | None = None
        self._saved_at = 0
        self._outcome: Path | None = None
        self._removed: list[str] = []
        self._touched: list[str] = []
        """The saved files that the agent removed or overwrote."""

    def check(self) -> None:
        """Raises `RollbackConflict` for a file that an edit tool wrote, and that someone else has changed since."""
        if conflicts := self._written & self._edited_by_others:
            raise RollbackConflict(sorted(conflicts))

    def save(self) -> None:
        """Saves each file that the agent may remove or overwrite."""
        with wrap_os_errors(f"making a backup of {self._project}"):
            self._existing = self._reachable_files()
            for path in self._at_risk():
                full = self._project / path
                can_be_saved = os.path.islink(full) or (os.path.isfile(full) and os.access(full, os.R_OK))
                if can_be_saved and (status := status_of(full)):
                    self._saved[path] = status
                    if (birth_time(full) or self._turns[0].began) < self._turns[0].began_on_disk:
                        self._older.add(path)
            # An edit tool writes in place. Git, with which an agent undoes commands, makes a new file.
            small = {path for path, status in self._saved.items() if status.st_size <= SIZE_LIMIT}
            self._saved_at = wait_past(time.time_ns())
            self._backup = self._backups.save(self._saved, copied=small | self._reported)

    def _reachable_files(self) -> set[str]:
        """The files that the agent's rollback could change. Others, such as a server's log, may be changing anyway."""
        listed = (path for kind in repository_files(str(self._project)) for path in kind) if self._commands else ()
        return {path for path in (*self._reported, *listed) if os.path.lexists(self._project / path)}

    def _at_risk(self) -> set[str]:
        if not self._commands:
            return self._reported

        @cache
        def is_recent(path: str) -> bool:
            status = status_of(self._project / path)
            return status is not None and change_time(status) > self._turns[0].began - COARSEST_TICK_NS

        tracked, untracked = repository_files(str(self._project))
        # A file keeps its times when its folder is renamed, or when it stops being ignored.
        at_risk = {
            *self._reported,
            *untracked,
            *(path for path in tracked if any(map(is_recent, (path, *parents(path))))),
        }
        rules = [".git/info/exclude", *(path for path in self._existing if os.path.basename(path) == ".gitignore")]
        if any(map(is_recent, rules)):  # what is ignored now may not have been when the agent saw it change
            at_risk.update(filter(is_recent, self._walk()))
        return at_risk

    def losses(self) -> list[str]:
        """The files that the agent's rollback removed or overwrote although they held work from outside the turns."""
        if (backup := self._backup) is None:
            return []
        with wrap_os_errors(f"checking a rollback in {self._project}"):
            self._touched = [path for path in self._saved if self._was_touched(backup, path)]
            appeared = self._reachable_files() - self._existing - self._saved.keys()
            # An older file has only stopped being ignored, as when the agent has restored `.gitignore`.
            self._created = [path for path in appeared if change_time(os.lstat(self._project / path)) >= self._saved_at]
            made_by_size: dict[int, list[str]] = {}
            for path in (*self._created, *self._touched):
                if status := status_of(self._project / path):
                    made_by_size.setdefault(status.st_size, []).append(path)
            lost = []
            for path in filter(self._holds_other_work, self._touched):
                # The content is back under another name if the agent has undone a move.
                same_size = made_by_size.get(self._saved[path].st_size, ())
                if not any(self._backups.holds(backup, path, like=other) for other in same_size):
                    lost.append(path)
            return sorted(lost)

    def keep(self) -> Path | None:
        """Trims the backup to the files that the agent removed or overwrote, and returns it."""
        with wrap_os_errors(f"trimming the backup {self._backup}"):
            return self._backup and self._backups.trim(self._backup, self._touched)

    @property
    def changed_paths(self) -> list[str]:
        """The full paths of the files that the agent removed, overwrote or created."""
        return [str(self._project / path) for path in (*self._touched, *self._created)]

    def undo(self) -> None:
        """Undoes the agent's rollback of files, and saves the rolled-back state for `redo`."""
        self._removed = [path for path in self._touched if not os.path.lexists(self._project / path)]
        if backup := self.keep():
            outcome = self._backups.apply(backup, remove=self._created)
            with wrap_os_errors(f"removing the backup {backup}"):
                remove_folder(backup)
                self._outcome = outcome and outcome.rename(f"{outcome}.refused")  # no longer among the backups

    def redo(self) -> Path | None:
        """Repeats the rollback that `undo` undid, since the agent cannot do it twice. Returns the backup."""
        return self._backups.apply(self._outcome, remove=self._removed)

    def _was_touched(self, backup: Path, path: str) -> bool:
        before, now = self._saved[path], status_of(self._project / path)
        if stamp_of(now) == stamp_of(before):
            return False
        return now is None or now.st_mode != before.st_mode or not self._backups.holds(backup, path, like=path)

    def _holds_other_work(self, path: str) -> bool:
        modified = self._saved[path].st_mtime_ns
        if path in self._edited_by_others or modified <= self._turns[0].began:
            return True
        if path not in self._reported and not any(turn.began < modified < turn.ended for turn in self._turns):
            return True
        if os.path.lexists(self._project / path):
            return False
        may_delete = any(_MAY_DELETE.search(command) for turn in self._turns for command in turn.commands)
        return path in self._older or (may_delete and path not in self._written)

    def _relative(self, path: str) -> str:
        return Path(path).relative_to(self._project).as_posix() if self._project in Path(path).parents else path

    def _walk(self) -> Iterator[str]:
        """All files of the project, ignored ones too, apart from git's, teamster's own and what a build makes."""
        own = os.path.realpath(locations.state_folder())
        for folder, inner, names in os.walk(self._project):
            inner[:] = (
                name for name in inner if name not in (".git", *GENERATED) and os.path.join(folder, name) != own
            )
            yield from (Path(folder, name).relative_to(self._project).as_posix() for name in names)
