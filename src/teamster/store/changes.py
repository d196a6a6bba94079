"""What a turn did to the project, and its stored form.

A turn's file maps each path to its versions before and after. The other facts are under the empty path, which files of
format version 1 lack.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teamster.store.files import parents
from teamster.store.snapshots import Version


class Change(NamedTuple):
    """A file's versions before and after a turn. None means that the file did not exist."""

    before: Version | None
    after: Version | None

    @property
    def stored(self) -> bool:
        return all(version is None or version.stored for version in self)


@dataclass
class Changes:
    files: dict[str, Change] = field(default_factory=dict)
    folders: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    """Each folder's mode before and after. None stands for no folder."""
    disputed: set[str] = field(default_factory=set)
    """The files that may hold content from outside the turn. Rolling one back is a conflict."""

    def to_json(self) -> dict[str, Any]:
        return {**self.files, "": {"folders": self.folders, "disputed": sorted(self.disputed)}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Changes:
        more = data.pop("", None)
        files = {path: Change(old and Version(*old), new and Version(*new)) for path, (old, new) in data.items()}
        if more is None:
            return cls.of_files(files)
        return cls(files, {path: (old, new) for path, (old, new) in more["folders"].items()}, set(more["disputed"]))

    @classmethod
    def of_files(cls, files: dict[str, Change]) -> Changes:
        """For format version 1, which has no folders: a folder that holds only new files counts as new."""
        made = {parent for path, change in files.items() if not change.before for parent in parents(path)}
        return cls(files, dict.fromkeys(made, (None, 0o755)))

    @classmethod
    def total(cls, turns: Iterable[Changes]) -> Changes:
        """Combines several turns, oldest first. A file that someone changed between two of them is disputed."""
        total = cls()
        for turn in turns:
            total.disputed |= turn.disputed
            for path, change in turn.files.items():
                earlier = total.files.get(path)
                if earlier and earlier.after != change.before:
                    total.disputed.add(path)
                total.files[path] = Change((earlier or change).before, change.after)
            for path, modes in turn.folders.items():
                total.folders[path] = total.folders.get(path, modes)[0], modes[1]
        return total
