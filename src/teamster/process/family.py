"""Finds and ends a family: an agent's process and all of its descendants.

A mark is an environment variable with a random name, which descendants inherit. The watchdog runs this file without the
package, so it imports nothing of teamster's.
"""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

MARK_PREFIX = "TEAMSTER_MARK_"
TERMINATE_SECONDS = 1.0
_KILL_SECONDS = 1.0
_POLL_SECONDS = 0.005
_HALF_A_CLOCK_TICK = 0.005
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
        return started is not None and abs(self.started - started) < _HALF_A_CLOCK_TICK


def parse_stat(stat: bytes, ticks_per_second: int) -> Process:
    """Reads Linux's /proc/PID/stat. Raises `IndexError` if it is cut short."""
    head, _, rest = stat.rpartition(b")")  # the name may hold anything
    (pid, _, name), fields = head.partition(b" ("), rest.split(maxsplit=20)
    state, parent, group, flags, threads, ticks = fields[0], fields[1], fields[2], fields[6], fields[17], fields[19]
    # A process shows as a zombie once its first thread has ended, though others may run on.
    living = (state not in b"ZX" or int(threads) > 1) and not int(flags) & _KERNEL_THREAD
    started = int(ticks) / ticks_per_second
    return Process(int(pid), int(parent), started, living, int(group), name.decode(errors="replace"))


if sys.platform == "linux":
    # Each close looks at every process on the machine, which through psutil costs several times as much.
    _TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
    _READ_BYTES = 1 << 14

    def now() -> float:
        """The time in the clock of `Process.started`."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def _pids() -> set[int]:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}

    def _read(pid: int, name: str) -> bytes:
        file = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            content = chunk = os.read(file, _READ_BYTES)
            while len(chunk) == _READ_BYTES:
                content += (chunk := os.read(file, _READ_BYTES))
            return content
        finally:
            os.close(file)

    def _look_up(pid: int) -> Process | None:
        try:
            return parse_stat(_read(pid, "stat"), _TICKS_PER_SECOND)
        except (OSError, IndexError) as error:
            _raise_if_out_of_files(error)
            return None

    def described(process: Process) -> Process:
        return process

    def _has_variable(pid: int, name: str) -> bool:
        try:
            if not (environment := _read(pid, "environ")):  # the file is empty for a moment during an exec
                time.sleep(_POLL_SECONDS)
                environment = _read(pid, "environ")
        except OSError as error:
            _raise_if_out_of_files(error)
            return False
        return f"\0{name}=".encode() in b"\0" + environment

else:
    import psutil

    def now() -> float:
        return time.time() - psutil.boot_time()

    def _pids() -> set[int]:
        return set(psutil.pids())

    def _look_up(pid: int) -> Process | None:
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

    def _has_variable(pid: int, name: str) -> bool:
        try:
            return name in psutil.Process(pid).environ()
        except (psutil.Error, OSError, SystemError) as error:  # psutil 7.2.2 raises the last when macOS refuses
            _raise_if_out_of_files(error)
            return False


def _raise_if_out_of_files(error: Exception) -> None:
    """Running out of file descriptors must not be mistaken for a process that has exited."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise error


def new_mark() -> str:
    return MARK_PREFIX + os.urandom(12).hex().upper()  # as Windows gives every name back


def start_time(pid: int) -> float:
    if process := _look_up(pid):
        return process.started
    raise ProcessLookupError(f"the system tells nothing about process {pid}")


class Family:
    """An agent, the processes that inherited its mark, and the children of either.

    A pid can be reused, so a member is known by pid and start time, and both are checked again before a signal.
    Environments are read only in processes younger than the agent, and only to look for the mark.
    """

    def __init__(self, mark: str, pid: int | None, started: float) -> None:
        self.mark = mark
        self.pid = pid
        self.started = started
        self.start_times = {} if pid is None else {pid: started}
        """The start time of each member found so far, by pid."""

    def scan(self) -> list[Process]:
        """Finds the living members, and remembers them in case they lose their parent and have no mark."""
        members: list[Process] = []
        children: dict[int, list[Process]] = {}
        listed: set[int] = set()
        for _ in range(_MAX_LISTINGS):  # a member may start another and exit before its turn to be looked at
            if not (new := self._candidates() - listed):
                break
            listed |= new
            for process in filter(None, map(_look_up, new)):
                if not process.living or process.started < self.started - _HALF_A_CLOCK_TICK:
                    continue
                if self._belongs(process):
                    members.append(process)
                else:
                    children.setdefault(process.parent, []).append(process)
        for member in members:  # grows as it goes
            members.extend(child for child in children.pop(member.pid, ()) if child.started >= member.started)
        self.start_times.update((member.pid, member.started) for member in members)
        return members

    def _candidates(self) -> set[int]:
        return _pids()

    def _belongs(self, process: Process) -> bool:
        return process.started_at(self.start_times.get(process.pid)) or _has_variable(process.pid, self.mark)


def format_start_times(start_times: dict[int, float]) -> str:
    """The text form in which the host and the watchdog exchange start times."""
    return " ".join(f"{pid}:{started}" for pid, started in start_times.items())


def parse_start_times(words: Iterable[str]) -> dict[int, float]:
    return {int(pid): float(started) for pid, started in (word.split(":") for word in words)}


def end(families: Iterable[Family], grace: float | None = None) -> None:
    """Terminate every member, and after `grace` kill what is left. Blocks for a bounded time."""
    living = {family: members for family in families if (members := family.scan())}
    kill, deadline = False, time.monotonic() + (TERMINATE_SECONDS if grace is None else grace)
    while living:
        members = [member for group in living.values() for member in group]
        # The oldest first: a shell whose child is ended before it would go on to its next command.
        for member in sorted(members, key=lambda member: (member.started, member.pid)):
            _signal(member, kill)
        while time.monotonic() < deadline and any(map(_still_lives, members)):
            time.sleep(_POLL_SECONDS)
        if kill and time.monotonic() > deadline:
            return
        # Look again: a dying process may have started another.
        living = {family: members for family in living if (members := family.scan())}
        if not kill:
            kill, deadline = True, time.monotonic() + _KILL_SECONDS


def _still_lives(member: Process) -> bool:
    now = _look_up(member.pid)
    return now is not None and now.living and now.started_at(member.started)


def _signal(member: Process, kill: bool) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(member.pid)  # from here on, psutil itself refuses a pid that was reused
        if _still_lives(member):
            (process.kill if kill else process.terminate)()
