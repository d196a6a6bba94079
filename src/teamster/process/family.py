"""Find and end what descends from one agent process.

The watchdog runs this file without the package, so it imports nothing of teamster's.
"""

from __future__ import annotations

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


class Process(NamedTuple):
    pid: int
    parent: int
    born: float
    """Counted from boot, so that setting the clock does not move it."""
    living: bool

    def began_at(self, born: float | None) -> bool:
        return born is not None and abs(self.born - born) < _HALF_A_CLOCK_TICK


if sys.platform == "linux":
    # Each close looks at every process on the machine, which through psutil costs several times as much.
    _TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
    _KERNEL_THREAD = 0x0020_0000
    _READ_BYTES = 1 << 14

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
            fields = _read(pid, "stat").rpartition(b")")[2].split(maxsplit=20)  # the name may hold anything
            state, parent, flags, threads, ticks = fields[0], fields[1], fields[6], fields[17], fields[19]
        except (OSError, IndexError) as error:
            _raise_if_out_of_files(error)
            return None
        # A process shows as a zombie once its first thread has ended, though others may run on.
        living = (state not in b"ZX" or int(threads) > 1) and not int(flags) & _KERNEL_THREAD
        return Process(pid, int(parent), int(ticks) / _TICKS_PER_SECOND, living)

    def _has_variable(pid: int, name: str) -> bool:
        try:
            if not (environment := _read(pid, "environ")):  # it is empty for a moment during an exec
                time.sleep(_POLL_SECONDS)
                environment = _read(pid, "environ")
        except OSError as error:
            _raise_if_out_of_files(error)
            return False
        return f"\0{name}=".encode() in b"\0" + environment

else:
    import psutil

    def _pids() -> set[int]:
        return set(psutil.pids())

    def _look_up(pid: int) -> Process | None:
        try:
            process = psutil.Process(pid)
            born = process.create_time() - psutil.boot_time()
            return Process(pid, process.ppid(), born, process.status() != psutil.STATUS_ZOMBIE)
        except (psutil.Error, OSError) as error:
            _raise_if_out_of_files(error)
            return None

    def _has_variable(pid: int, name: str) -> bool:
        try:
            return name in psutil.Process(pid).environ()
        except (psutil.Error, OSError) as error:
            _raise_if_out_of_files(error)
            return False


def _raise_if_out_of_files(error: Exception) -> None:
    """That error says nothing about the process, which must not be taken for one that has gone."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise error


def new_mark() -> str:
    return MARK_PREFIX + os.urandom(12).hex()


def birth(pid: int) -> float:
    if process := _look_up(pid):
        return process.born
    raise ProcessLookupError(f"the system tells nothing about process {pid}")


class Family:
    """An agent, the processes that inherited its mark, and the children of either.

    A pid alone never admits a process: each is known by pid and birth, and both are checked again before a signal.
    Environments are read only in processes younger than the agent, and only to look for the mark.
    """

    def __init__(self, mark: str, pid: int | None, born: float) -> None:
        self.mark = mark
        self.pid = pid
        self.born = born
        self.births = {} if pid is None else {pid: born}
        """Of each process that has been found to be a member."""

    def survey(self) -> list[Process]:
        """The living members. They are remembered, in case they lose their parent and have no mark."""
        members: list[Process] = []
        children: dict[int, list[Process]] = {}
        listed: set[int] = set()
        for _ in range(_MAX_LISTINGS):  # a member may start another and exit before its turn to be looked at
            if not (new := _pids() - listed):
                break
            listed |= new
            for process in filter(None, map(_look_up, new)):
                if not process.living or process.born < self.born - _HALF_A_CLOCK_TICK:
                    continue
                if process.began_at(self.births.get(process.pid)) or _has_variable(process.pid, self.mark):
                    members.append(process)
                else:
                    children.setdefault(process.parent, []).append(process)
        for member in members:  # grows as it goes
            members.extend(child for child in children.pop(member.pid, ()) if child.born >= member.born)
        self.births.update((member.pid, member.born) for member in members)
        return members


def format_births(births: dict[int, float]) -> str:
    """As the host and its watchdog write them to each other."""
    return " ".join(f"{pid}:{born}" for pid, born in births.items())


def parse_births(words: Iterable[str]) -> dict[int, float]:
    return {int(pid): float(born) for pid, born in (word.split(":") for word in words)}


def end(families: Iterable[Family], grace: float | None = None) -> None:
    """Terminate every member, and after `grace` kill what is left. Blocks for a bounded time."""
    living = {family: members for family in families if (members := family.survey())}
    kill, deadline = False, time.monotonic() + (TERMINATE_SECONDS if grace is None else grace)
    while living:
        members = [member for group in living.values() for member in group]
        for member in members:
            _signal(member, kill)
        while time.monotonic() < deadline and any(map(_still_lives, members)):
            time.sleep(_POLL_SECONDS)
        if kill and time.monotonic() > deadline:
            return
        # Look again: a dying process may have started another.
        living = {family: members for family in living if (members := family.survey())}
        if not kill:
            kill, deadline = True, time.monotonic() + _KILL_SECONDS


def _still_lives(member: Process) -> bool:
    now = _look_up(member.pid)
    return now is not None and now.living and now.began_at(member.born)


def _signal(member: Process, kill: bool) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(member.pid)  # from here on, psutil itself refuses a pid that was reused
        if _still_lives(member):
            (process.kill if kill else process.terminate)()
