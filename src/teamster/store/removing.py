"""Deletes and replaces files. Windows refuses both for a file that is read-only, or that any program has open."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

_WINDOWS = sys.platform == "win32"
_PAUSES = (0, 0.01, 0.05, 0.2, 0.5, 1)
"""A virus scanner, a reader or a process that is just ending has a file open only for a moment."""


def remove_file(path: Path, missing_ok: bool = False) -> None:
    _insist(partial(path.unlink, missing_ok), path)


def replace_file(source: Path, target: Path) -> None:
    _insist(partial(source.replace, target), target)


def remove_folder(top: Path) -> None:
    """Deletes the folder, if there is one, with all that it holds. Follows no link."""
    if _WINDOWS and top.drive[1:] == ":":
        top = Path(f"\\\\?\\{os.path.abspath(top)}")  # which reaches long paths, and names such as `nul`
    shutil.rmtree(top, ignore_errors=True)
    if top.exists():  # build tools leave read-only folders, and git leaves read-only files
        _make_writable(top)
        _insist(partial(shutil.rmtree, top), top)


def is_link(path: str | Path) -> bool:
    """Whether it is a symbolic link, or a junction, which Python takes for a folder."""
    if sys.platform == "win32":
        with suppress(OSError, ValueError):
            return os.lstat(path).st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)
    return os.path.islink(path)


def is_protected(mode: int) -> bool:
    """Whether a file's mode has to change before it can be deleted, which changes that of its hard links too."""
    return _WINDOWS and not mode & stat.S_IWRITE


def _make_writable(top: Path) -> None:
    waiting = [top]
    for path in waiting:
        if not is_link(path) and (_WINDOWS or path.is_dir()):
            path.chmod(stat.S_IRWXU)
            waiting += path.iterdir() if path.is_dir() else ()


def _insist(change: Callable[[], object], path: Path) -> None:
    try:
        change()
    except PermissionError:
        if not _WINDOWS:
            raise
        mode = path.lstat().st_mode if os.path.lexists(path) else stat.S_IWRITE
        if protected := is_protected(mode) and not is_link(path):
            path.chmod(mode | stat.S_IWRITE)
        for pause in _PAUSES:
            time.sleep(pause)
            with suppress(PermissionError):
                change()
                return
        if protected:
            path.chmod(mode)
        raise
