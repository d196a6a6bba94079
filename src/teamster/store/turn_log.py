"""Logs when each turn ran and which files its tool calls named, at the cost of one `stat` for each such file."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import field
from pathlib import Path

from teamster.model.dataclass import dataclass
from teamster.model.patterns import lazy_pattern
from teamster.model.tools import EDITS, ToolCall, ToolKind, ToolStatus, edited_paths
from teamster.store.file_times import change_time, file_clock, status_of

_WORD = lazy_pattern(r""""([^"\s][^"\n]*)"|'([^'\s][^'\n]*)'|([^\s"'<>|;&()=]+)""")
_Stamp = tuple[int, ...] | None


@dataclass(slots=True)
class LoggedTurn:
    """One turn. The file system's clock lags, so the times are chosen to put a borderline edit outside the turn."""

    id: str
    began: int = field(default_factory=time.time_ns)
    began_on_disk: int = field(default_factory=file_clock)
    ended: int = 0
    written: set[str] = field(default_factory=set)
    """Full paths, with links resolved."""
    commands: list[str] = field(default_factory=list)
    edited_after: set[str] = field(default_factory=set)
    """The files that this or an earlier turn wrote, and that someone else changed before the next turn began."""


class TurnLog:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._turns: list[LoggedTurn] = []
        self._stamps: dict[str, _Stamp] = {}
        """The stamp of each written file, as the latest turn left it."""

    def since(self, turn_id: str) -> list[LoggedTurn]:
        """The turn with this id and all later turns, with the edits that others have made up to now."""
        self._note_edits()
        return self._turns[[turn.id for turn in self._turns].index(turn_id) :]

    def begin(self, turn_id: str) -> None:
        self._note_edits()
        self._turns.append(LoggedTurn(turn_id))

    def end(self, calls: Collection[ToolCall] = (), also_track: Collection[str] = ()) -> None:
        """Logs the end of the current turn. `also_track` names files that the agent changed without a tool call."""
        turn = self._turns[-1]
        turn.ended = file_clock()
        for call in calls:
            if call.status != ToolStatus.DENIED:
                turn.written.update(resolved(edited_paths(call), self._project))
                turn.commands += [call.command] if call.command else []
        tracked = (*self._stamps, *turn.written, *also_track, *self._changed_by_commands(turn))
        before, self._stamps = self._stamps, {path: stamp_of(status_of(path)) for path in tracked}
        if all(call.kind in (*EDITS, ToolKind.READ, ToolKind.SEARCH) for call in calls):  # it ran no command
            edited = {path for path, stamp in before.items() if self._stamps[path] != stamp}
            turn.edited_after |= edited.difference(turn.written, also_track)

    def _changed_by_commands(self, turn: LoggedTurn) -> Iterator[str]:
        """The changed files that the turn's commands name. Examining every file would slow each turn."""
        words = {word for command in turn.commands for found in _WORD.findall(command) for word in found if word}
        for path in (self._project / word for word in words):
            if (
                (status := status_of(path))
                and stat.S_ISREG(status.st_mode)
                and change_time(status) >= turn.began_on_disk
            ):
                yield os.path.realpath(path)

    def _note_edits(self) -> None:
        if self._turns:
            edited = (path for path, stamp in self._stamps.items() if stamp_of(status_of(path)) != stamp)
            self._turns[-1].edited_after.update(edited)


def resolved(paths: Iterable[str], project: Path) -> list[str]:
    return [os.path.realpath(project / path) for path in paths if "\0" not in path]


def stamp_of(status: os.stat_result | None) -> _Stamp:
    return status and (status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns)
