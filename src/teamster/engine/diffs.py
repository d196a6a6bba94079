"""Makes whole-file diffs of an edit, from the parts that the agent reports and the file itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from pathlib import Path

from teamster.model.dataclass import dataclass
from teamster.model.tools import FileDiff, ToolCall, ToolStatus, edited_paths

MAX_FILE_BYTES = 1 << 20

Text = str | None
"""A file's text. None if there is no such file."""


@dataclass(slots=True)
class _Edit:
    """A call that edits files and has not ended."""

    paths: dict[str, Path] = field(default_factory=dict)
    """The real path for each that the call names."""
    before: dict[Path, Text] = field(default_factory=dict)
    """The text before the call, of those files that could be read."""
    unlinked: set[str] = field(default_factory=set)
    """The links that the call deletes."""
    waited: bool = False
    """The agent was waiting for an answer when `before` was read, so it cannot have been too late."""


class WholeDiffs:
    def __init__(self, cwd: Path, may_read: Callable[[Path, bool], bool]) -> None:
        """`may_read` takes a real path, and whether the call that names it has been allowed."""
        self._cwd = cwd
        self._may_read = may_read
        self._open: dict[str, _Edit] = {}

    def complete(self, call: ToolCall, waiting: bool = False) -> ToolCall:
        """`call` with one whole-file diff for each file that can be read. `waiting` says that the agent is asking."""
        if not (named := edited_paths(call)):
            return call
        edit = self._open.setdefault(call.id, _Edit())
        # Deleting a link does nothing to the file that it leads to.
        edit.unlinked |= {diff.path for diff in call.diffs if diff.deleted and os.path.islink(self._cwd / diff.path)}
        unlinked = edit.unlinked
        unseen = (name for name in named if name not in edit.paths and name not in unlinked and "\0" not in name)
        new = {name: Path(os.path.realpath(self._cwd / name)) for name in unseen}
        edit.paths |= new
        if call.status.final:
            del self._open[call.id]
        else:
            edit.waited |= waiting
            self._read_before(edit, list((edit.paths if waiting else new).values()), allowed=False)
        stated: dict[str, list[FileDiff]] = {}
        for diff in call.diffs:
            stated.setdefault(diff.path, []).append(diff)
        files: dict[Path | str, list[FileDiff]] = {}
        for name in named:  # an agent may report one change under both a link's name and its target's
            file = name if name in unlinked else edit.paths.get(name, name)
            files[file] = files.get(file) or stated.get(name, [])
        diffs = tuple(diff for file, parts in files.items() for diff in self._diffs(call, edit, file, parts))
        kept = {*call.paths, *(diff.path for diff in diffs)}
        renamed = dict.fromkeys(name for name in named if name not in kept)  # rules also match a path as written
        return replace(call, paths=(*call.paths, *renamed), diffs=diffs)

    def allowed(self, call_id: str) -> None:
        """Call before the agent gets its answer. The files may have changed while the request was open."""
        if edit := self._open.get(call_id):
            self._read_before(edit, list(edit.paths.values()), allowed=True)

    def keep_only(self, is_under_way: Callable[[str], bool]) -> None:
        """Drop the calls that have ended without a report from the agent, such as denied ones."""
        self._open = {id: edit for id, edit in self._open.items() if is_under_way(id)}

    def _read_before(self, edit: _Edit, paths: Sequence[Path], allowed: bool) -> None:
        for path in paths:
            edit.before.pop(path, None)
            if self._may_read(path, allowed):
                edit.before |= _read(path)

    def _diffs(self, call: ToolCall, edit: _Edit, path: Path | str, parts: list[FileDiff]) -> Iterator[FileDiff]:
        """`path` is a real one, or else a name that cannot be followed."""
        change = None
        if isinstance(path, Path) and call.status == ToolStatus.COMPLETED:
            change = self._made(edit, path, parts)
        elif isinstance(path, Path) and path in edit.before:
            change = _proposed(edit.before[path], parts)
        if change is None:
            yield from parts
        elif change != (None, None):
            yield FileDiff(str(path), change[0], change[1] or "", deleted=change[1] is None)

    def _made(self, edit: _Edit, path: Path, parts: Sequence[FileDiff]) -> tuple[Text, Text] | None:
        """The file's text before and after a call that has completed, or None if that cannot be known."""
        if not (path in edit.before or self._may_read(path, False)) or path not in (found := _read(path)):
            return None
        now = found[path]
        before = edit.before.get(path, now)
        others = [other for other in self._open.values() if path in other.before]
        change = _proposed(before, parts)
        if before != now:
            if not (others and change):  # the disk knows best, unless another call may have changed the file too
                change = before, now
        elif not edit.waited and (now is None or _is_applied(now, parts)):
            change = _undone(now, parts)  # the agent did not ask, and had made the change before its report was read
        for other in others:
            other.before[path] = change[1] if change else now
        return change


def _read(path: Path) -> dict[Path, Text]:
    """`path` with its text. Empty unless it is missing, or is a regular file of UTF-8 within the limit."""
    try:
        if not os.path.lexists(path):
            return {path: None}
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return {path: path.read_bytes().decode()}
    except (OSError, ValueError):
        pass
    return {}


def _proposed(before: Text, parts: Sequence[FileDiff]) -> tuple[Text, Text] | None:
    """The text before and after the agent's `parts`, or None if one of them fits no single place."""
    text = before
    for part in parts:
        if part.deleted:
            text = None
        elif part.old_text in (None, text or ""):
            text = part.new_text
        elif (text := _replaced(text or "", part.old_text, part.new_text)) is None:
            return None
    return (before, text) if parts else None


def _is_applied(text: str, parts: Sequence[FileDiff]) -> bool:
    return all(part.new_text.replace("\r\n", "\n") in text.replace("\r\n", "\n") for part in parts)


def _undone(after: Text, parts: Sequence[FileDiff]) -> tuple[Text, Text] | None:
    """The text before and after the agent's `parts`, worked out from the text after them."""
    text = after
    for part in reversed(parts):
        if text is None or part.old_text is None or (text := _replaced(text, part.new_text, part.old_text)) is None:
            return None
    return (text, after) if parts else None


def _replaced(text: str, old: str, new: str) -> str | None:
    """`text` with its only `old` replaced. Agents give LF line ends for a file that has CRLF, and keep the file's."""
    if "\r\n" in text and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    return text.replace(old, new) if old and text.count(old) == 1 else None
