"""The times that a file system keeps. They show whether a file was made or changed during a turn."""

import os
import struct
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

COARSEST_TICK_NS = 2_000_000_000
"""The resolution of FAT's times. A file that changed this recently could change again and keep its times."""

_RELIABLE = frozenset({"ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay", "apfs"})
_WINDOWS_TICK_NS = 16_000_000
_CLOCK_REALTIME_COARSE = 5
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX_BYTES, _BTIME_OFFSET = 256, 80


def status_of(path: str | Path) -> os.stat_result | None:
    """The result of `lstat`, or None if the path is missing or cannot be examined."""
    try:
        return os.lstat(path)
    except (OSError, ValueError):  # `suppress` would cost as much as the call
        return None


def file_clock() -> int:
    """The time, in nanoseconds, that a file written now would get. It lags by up to 10 ms on Linux, 16 on Windows."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns() - (_WINDOWS_TICK_NS if sys.platform == "win32" else 0)


def change_time(status: os.stat_result) -> int:
    """When the file last changed. On Windows, `st_ctime` is when it was created."""
    return max(status.st_ctime_ns, status.st_mtime_ns) if sys.platform == "win32" else status.st_ctime_ns


def has_reliable_times(folder: Path) -> bool:
    """Whether each change to a file or to a folder's names surely sets its `ctime`. On FAT or a share it may not."""
    import psutil

    try:
        mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    except OSError:
        return False
    return next((mounts[each] for each in (folder, *folder.parents) if each in mounts), "") in _RELIABLE


def wait_past(moment: int) -> int:
    """Waits until `file_clock` passes `moment`. Returns a time that separates earlier writes from later ones."""
    while (now := file_clock()) <= moment < now + COARSEST_TICK_NS:  # the upper bound is for a clock that was set back
        time.sleep(0.001)
    return now


def birth_time(path: str | os.PathLike[str]) -> int | None:
    """When the file was created, which a move or an edit does not change. None if the system does not say."""
    if sys.platform != "linux":
        return int(getattr(os.lstat(path), "st_birthtime", 0) * 1e9) or None
    import ctypes

    statx, answer = _statx(), ctypes.create_string_buffer(_STATX_BYTES)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
        return None
    [fields] = struct.unpack_from("I", answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if fields & _STATX_BTIME and seconds else None


@cache
def _statx() -> Callable[..., int] | None:
    """The C library's `statx`, if it has one. Python's `os.stat` gives no birth time on Linux."""
    import ctypes

    return getattr(ctypes.CDLL(None), "statx", None)
