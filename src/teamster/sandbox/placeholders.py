"""Holds the protected names that do not exist, since bubblewrap can make read-only only what is there."""

import os
import re
import stat
import sys
import time
from contextlib import ExitStack, suppress

from teamster.sandbox.layout import PLACEHOLDER_MTIME, Access, Layout

if sys.platform != "win32":  # where this is imported, and no sandbox is started
    import fcntl

_IGNORE = "# Keeps this name from an agent in teamster's sandbox. Delete the folder if none is running.\n*\n"
_MARK_MODE = stat.S_ISVTX | 0o755
"""Marks a folder, also one above a placeholder. The sticky bit has no other use if only the owner can write."""
_HOLDING = "\n# While teamster's sandbox holds "
_LOCK_TRIES = 200


class Placeholders:
    """Each sandbox holds a shared lock on the folder of its placeholders, and the last one to end removes them.

    Removing a placeholder earlier would lift the protection in every other sandbox.
    """

    def __init__(self, layout: Layout, project: str) -> None:
        self._layout = layout
        self._project = os.path.join(project, "")
        self._locks: dict[str, int] = {}

    def hold(self) -> None:
        for path, is_folder in sorted(self._layout.reserved.items(), key=lambda pair: pair[0].count("/")):
            if self._layout.rules[self._layout.rule_for(os.path.dirname(path))] != Access.WRITE:
                if not os.path.exists(path):  # a protected folder above holds the name
                    del self._layout.rules[path]
                continue
            try:
                self._lock(os.path.dirname(path))
                if listed := not os.path.lexists(path) and self._layout.excluded.get(path):
                    _exclude(path, *listed, wanted=True)
                self._create(path, is_folder)
            except OSError:  # the folder is not ours to change, or is a file; then it is not the agent's either
                del self._layout.rules[path]
                while not os.path.exists(path):
                    path = os.path.dirname(path)
                self._layout.rules[path] = Access.READ

    def _create(self, path: str, is_folder: bool) -> None:
        """What is created means the same to its reader as nothing."""
        with suppress(FileExistsError):
            if is_folder:
                os.mkdir(path, _MARK_MODE)
                if path.startswith(self._project):  # so that `git clean` and `git stash -u` pass it by
                    _create_file(f"{path}/.gitignore", _IGNORE)
            elif path.endswith((".json", ".jsonc")) and path not in self._layout.excluded:
                _create_file(path, "{}\n")
            else:  # opencode 1.19.5 would add its `$schema` to an object in a project, and the file would stay
                _create_file(path, "./\n" if path.endswith("/commondir") else "")

    def folders(self) -> dict[str, str | None]:
        """The reserved folders that hold nothing of the user's, each with its `.gitignore` if it has one."""
        held = (path for path, is_folder in self._layout.reserved.items() if is_folder and path in self._layout.rules)
        ignores = {path: f"{path}/.gitignore" for path in held if _is_marked(path) and is_empty(path)}
        return {path: file if os.path.exists(file) else None for path, file in ignores.items()}

    def _lock(self, folder: str) -> None:
        if folder in self._locks:
            return
        if not os.path.lexists(folder):
            self._lock(os.path.dirname(folder))
            os.makedirs(folder, _MARK_MODE, exist_ok=True)
        handle = self._locks[folder] = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        _wait_for_lock(handle, fcntl.LOCK_SH)  # another sandbox may be removing its placeholders

    def release(self) -> None:
        """Call once the sandbox has ended."""
        with ExitStack() as locks:
            for folder in sorted(self._locks, reverse=True):
                locks.callback(os.close, handle := self._locks.pop(folder))
                with suppress(OSError):
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    for path in {*self._layout.reserved, *self._layout.excluded}:
                        if os.path.dirname(path) == folder:
                            _remove(path)
                            if listed := self._layout.excluded.get(path):
                                _exclude(path, *listed, wanted=False)
                    if folder not in self._layout.rules:
                        _remove(folder)


def is_placeholder(file: str) -> bool:
    return _is_marked(file) and os.path.isfile(file) and not os.path.getsize(file)


def is_empty(folder: str) -> bool:
    """Whether a folder holds nothing but a placeholder's `.gitignore`."""
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return all(name == ".gitignore" and _is_marked(f"{folder}/{name}") for name in names)


def _wait_for_lock(handle: int, kind: int) -> None:
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            fcntl.flock(handle, kind | fcntl.LOCK_NB)
            return
        time.sleep(0.005)


def _create_file(path: str, content: str) -> None:
    with open(path, "xb", buffering=0) as file:
        file.write(content.encode())
    os.utime(path, (PLACEHOLDER_MTIME, PLACEHOLDER_MTIME))


def _exclude(path: str, exclude_file: str, name: str, wanted: bool) -> None:
    """Add or remove the lines that keep a placeholder out of `git add -A`."""
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", name)
    lines = os.fsencode(f"{_HOLDING}{path}\n/{pattern}\n")
    if os.path.realpath(exclude_file) != exclude_file:  # an agent may have made a link
        return
    with suppress(OSError):
        os.makedirs(os.path.dirname(exclude_file), exist_ok=True)
        with open(os.open(exclude_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b") as file:
            _wait_for_lock(file.fileno(), fcntl.LOCK_EX)
            if (lines in (content := file.read())) != wanted:
                file.seek(0)
                file.write(content + lines if wanted else content.replace(lines, b""))
                file.truncate()


def forget_exclusions(exclude_file: str, top: str) -> None:
    """Remove the lines that a killed sandbox left for its placeholders in the work tree `top`."""
    with suppress(OSError), open(exclude_file, "rb") as file:
        for name in re.findall(re.escape(f"{_HOLDING}{top}/") + "(.*)", os.fsdecode(file.read())):
            _exclude(f"{top}/{name}", exclude_file, name, wanted=False)


def _is_marked(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode & (stat.S_ISVTX | stat.S_IWGRP) == stat.S_ISVTX
    return status.st_mtime == PLACEHOLDER_MTIME


def _remove(path: str) -> None:
    """A folder in which someone has put a file stays, and loses its mark."""
    if not _is_marked(path):
        return
    with suppress(OSError):
        if not os.path.isdir(path):
            os.unlink(path)
            return
        _remove(f"{path}/.gitignore")
        if os.listdir(path):
            os.chmod(path, os.stat(path).st_mode & ~stat.S_ISVTX)
        else:
            os.rmdir(path)
