"""Reads the system's table of processes."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

HALF_A_CLOCK_TICK = 0.005
_EXEC_SECONDS = 0.005
_MAX_LISTINGS = 4
_KERNEL_THREAD = 0x0020_0000


class Process(NamedTuple):
    pid: int
    parent: int
    started: float
    """Seconds since boot, so that setting the clock does not change the value."""
    living: bool
    group: int = 0
    name: str = ""

    def started_at(self, started: float | None) -> bool:
        return started is not None and abs(self.started - started) < HALF_A_CLOCK_TICK


class Counters(NamedTuple):
    """Where Linux stands in handing out process ids, which it does in a circle. Threads take them too."""

    last_pid: int
    pid_limit: int
    forks: int
    tasks: int


def parse_stat(stat: bytes, ticks_per_second: int) -> Process:
    """Reads Linux's /proc/PID/stat. Raises `IndexError` if it is cut short."""
    head, _, rest = stat.rpartition(b")")  # the name may hold anything
    (pid, _, name), fields = head.partition(b" ("), rest.split(maxsplit=36)
    state, parent, group, flags, threads, ticks = fields[0], fields[1], fields[2], fields[6], fields[17], fields[19]
    # A process shows as a zombie once its first thread has ended, though others may run on.
    living = (state not in b"ZX" or int(threads) > 1) and not int(flags) & _KERNEL_THREAD
    is_thread = fields[35] == b"-1"  # only a process has an exit signal
    started = int(ticks) / ticks_per_second
    return Process(int(pid), int(parent), started, living and not is_thread, int(group), name.decode(errors="replace"))


if sys.platform == "linux":
    # Each close reads the table, which through psutil costs several times as much.
    _TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
    _READ_BYTES = 1 << 14

    def now() -> float:
        """The time in the clock of `Process.started`."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def counters() -> Counters | None:
        try:
            last, limit = (int(_read(f"sys/kernel/{name}")) for name in ("ns_last_pid", "pid_max"))
            forks = int(_read("stat").split(b"\nprocesses ")[1].split()[0])
            return Counters(last, limit, forks, int(_read("loadavg").split()[3].split(b"/")[1]))
        except (OSError, IndexError, ValueError):  # a container may hide them
            return None

    def pids(since: Counters | None) -> Iterable[int]:
        """At least the ids of the processes that began after `since`."""
        if not (since and (present := counters()) and _within_one_round(since, present)):
            return _all_pids()
        first, limit = since.last_pid + 1, since.pid_limit
        count = (present.last_pid - since.last_pid) % limit
        if count < present.tasks // 4:  # trying an id costs about as much as listing four
            return [(first + step) % limit for step in range(count)]  # in order, so a parent comes before its child
        return [pid for pid in _all_pids() if (pid - first) % limit < count]

    def _within_one_round(earlier: Counters, later: Counters) -> bool:
        """A round takes a fork for each free id. A task holds three at most: its own, its group's and its session's."""
        forks = later.forks - earlier.forks
        return forks > 0 and later.pid_limit == earlier.pid_limit and forks + earlier.tasks < earlier.pid_limit // 4

    def _all_pids() -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def _read(path: str) -> bytes:
        file = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            content = chunk = os.read(file, _READ_BYTES)
            while len(chunk) == _READ_BYTES:
                content += (chunk := os.read(file, _READ_BYTES))
            return content
        finally:
            os.close(file)

    def look_up(pid: int) -> Process | None:
        try:
            return parse_stat(_read(f"{pid}/stat"), _TICKS_PER_SECOND)
        except (OSError, IndexError) as error:
            _raise_if_out_of_files(error)
            return None

    def described(process: Process) -> Process:
        return process

    def variable_names(pid: int, prefix: str) -> list[str]:
        try:
            if not (environment := _read(f"{pid}/environ")):  # the file is empty for a moment during an exec
                time.sleep(_EXEC_SECONDS)
                environment = _read(f"{pid}/environ")
        except OSError as error:
            _raise_if_out_of_files(error)
            return []
        ends = (b"\0" + environment).split(f"\0{prefix}".encode())[1:]
        return [prefix + os.fsdecode(end.partition(b"=")[0]) for end in ends]

else:
    import psutil

    def now() -> float:
        return time.time() - psutil.boot_time()

    def counters() -> Counters | None:
        return None

    def pids(since: Counters | None) -> Iterable[int]:
        return psutil.pids()

    def look_up(pid: int) -> Process | None:
        try:
            process = psutil.Process(pid)
            started = process.create_time() - psutil.boot_time()
            return Process(pid, process.ppid(), started, process.status() != psutil.STATUS_ZOMBIE)
        except (psutil.Error, OSError) as error:
            _raise_if_out_of_files(error)
            return None

    def described(process: Process) -> Process:
        """With its group and name, which a scan of every process would be slow to ask for."""
        with contextlib.suppress(psutil.Error, OSError):
            group = process.pid if sys.platform == "win32" else os.getpgid(process.pid)
            return process._replace(group=group, name=psutil.Process(process.pid).name())
        return process

    def variable_names(pid: int, prefix: str) -> list[str]:
        try:
            return [name for name in psutil.Process(pid).environ() if name.startswith(prefix)]
        except (psutil.Error, OSError, SystemError) as error:  # psutil 7.2.2 raises the last when macOS refuses
            _raise_if_out_of_files(error)
            return []


def _raise_if_out_of_files(error: Exception) -> None:
    """Running out of file descriptors must not be mistaken for a process that has exited."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise error


def start_time(pid: int) -> float:
    if process := look_up(pid):
        return process.started
    raise ProcessLookupError(f"the system tells nothing about process {pid}")


def lives(process: Process) -> bool:
    now = look_up(process.pid)
    return now is not None and now.living and now.started_at(process.started)


def living(list_pids: Callable[[], Iterable[int]]) -> Iterator[Process]:
    """Lists again until nothing is new, since a process may start another and exit before its turn to be looked at."""
    listed: set[int] = set()
    for _ in range(_MAX_LISTINGS):
        if not (new := [pid for pid in list_pids() if pid not in listed]):
            return
        listed.update(new)
        yield from (process for process in map(look_up, new) if process and process.living)
