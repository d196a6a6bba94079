"""Has git tell which files still have their stamps, which it does much faster than a loop of `lstat` in Python.

Git is given an index that holds the stamps. It may compare times only to the second. That is enough, since a stamp has
its times only if they were two seconds old, and any change since then has set a later `ctime`.
"""

from __future__ import annotations

import hashlib
import os
import stat
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from teamster.model.errors import TeamsterError
from teamster.store.files import replacing
from teamster.store.git import Git

if TYPE_CHECKING:
    from teamster.store.snapshots import Entry

_RECORD = struct.Struct(">10I20sH")
_WORD, _LONGEST_NAME = 0xFFFFFFFF, 0xFFF
_WHOLE_STAMP = 5


class StatIndex:
    def __init__(self, file: Path, root: str, git: Git) -> None:
        self._file, self._root, self._git = file, root, git
        self._entries: dict[str, Entry] = {}
        self._absent = ""
        """The name of a file that only the index has. Unless git reports it, git has not read this index."""

    def unchanged(self) -> Mapping[str, Entry]:
        """The entries that git finds to be true still. Nothing is known of any other path."""
        if self._entries:
            with suppress(TeamsterError):
                if self._absent in (changed := self._git.changed(self._root, self._file)):
                    same = self._entries.copy()
                    for path in changed:
                        same.pop(path, None)
                    return same
        self._entries = {}
        return {}

    def update(self, files: Mapping[str, Entry], examined: Mapping[str, Entry]) -> None:
        """Writes the index of `files` anew if that would have spared a tenth of them being `examined` in Python."""
        missing = sum(_is_usable(entry) and self._entries.get(path) != entry for path, entry in examined.items())
        if missing > len(files) // 10:
            self._write({path: entry for path, entry in files.items() if _is_usable(entry)})

    def _write(self, entries: dict[str, Entry]) -> None:
        """In version 2 of git's format. A file whose owner is not the project's is always reported as changed."""
        self._entries, self._absent, owner = {}, f"teamster-{os.urandom(16).hex()}", os.stat(self._root)
        named = {os.fsencode(path): entry for path, entry in entries.items()}
        named[self._absent.encode()] = next(iter(entries.values()))
        records = (_record(name, named[name], owner) for name in sorted(named))
        data = b"".join([struct.pack(">4sII", b"DIRC", 2, len(named)), *records])
        with replacing(self._file) as draft:
            draft.write_bytes(data + hashlib.sha1(data, usedforsecurity=False).digest())
        self._entries = entries


def _is_usable(entry: Entry) -> bool:
    return len(entry.stamp) == _WHOLE_STAMP and entry.version.stored


def _record(name: bytes, entry: Entry, owner: os.stat_result) -> bytes:
    mode, size, inode, modified, changed = entry.stamp
    mode = stat.S_IFLNK if stat.S_ISLNK(mode) else 0o100755 if mode & stat.S_IXUSR else 0o100644
    times = (*divmod(changed, 10**9), *divmod(modified, 10**9))
    numbers = [number & _WORD for number in (*times, owner.st_dev, inode, mode, owner.st_uid, owner.st_gid, size)]
    record = _RECORD.pack(*numbers, bytes.fromhex(entry.version.blob), min(len(name), _LONGEST_NAME)) + name
    return record + bytes(8 - len(record) % 8)
