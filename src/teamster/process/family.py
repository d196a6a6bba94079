"""Find and end what descends from one agent process.

The watchdog runs this file without the package, so it imports nothing of teamster's.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

MARK_PREFIX = "TEAMSTER_MARK_"
TERMINATE_SECONDS = 1.0
_KILL_SECONDS = 1.0
_POLL_SECONDS = 0.01
_HALF_A_CLOCK_TICK = 0.005


def birth(pid: int) -> float:
    """When the process began, counted from boot so that setting the clock does not move it."""
    import psutil

    return psutil.Process(pid).create_time() - psutil.boot_time()


class Family:
    """An agent, the processes that inherited its mark, and the children of either.

    A pid alone never admits a process: the agent is known by pid and birth, and psutil checks both again before it
    signals. Environments are read only in processes younger than the agent, and only to look for the mark.
    """

    def __init__(self, mark: str, pid: int | None, born: float) -> None:
        self.mark = mark
        self.pid = pid
        self.born = born
        self._known: set[psutil.Process] = set()

    def survey(self) -> list[psutil.Process]:
        """The living members. They are remembered, in case they lose their parent and have no mark."""
        import psutil

        born = psutil.boot_time() + self.born
        members: list[psutil.Process] = []
        children: dict[int, list[psutil.Process]] = {}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                age = process.create_time() - born
                if age < -_HALF_A_CLOCK_TICK or _is_dead(process):
                    continue
                is_agent = pid == self.pid and age < _HALF_A_CLOCK_TICK
                if is_agent or process in self._known or self._is_marked(process):
                    members.append(process)
                else:
                    children.setdefault(process.ppid(), []).append(process)
        for member in members:  # grows as it goes
            members.extend(children.pop(member.pid, ()))
        self._known = set(members)
        return members

    def _is_marked(self, process: psutil.Process) -> bool:
        import psutil

        try:
            return self.mark in process.environ()
        except psutil.AccessDenied:  # it may still be a member by ancestry
            return False


def end(families: Iterable[Family], grace: float = TERMINATE_SECONDS) -> None:
    """Terminate every member, and after `grace` kill what is left. Blocks for a bounded time."""
    import psutil

    living = {family: members for family in families if (members := family.survey())}
    signal, deadline = psutil.Process.terminate, time.monotonic() + grace
    give_up = deadline + _KILL_SECONDS
    while living:
        members = [member for group in living.values() for member in group]
        for member in members:
            with contextlib.suppress(psutil.Error):
                signal(member)
        while time.monotonic() < deadline and not all(map(_is_dead, members)):
            time.sleep(_POLL_SECONDS)
        if signal is psutil.Process.kill and time.monotonic() > give_up:
            return
        # Look again: a dying process may have started another.
        living = {family: members for family in living if (members := family.survey())}
        signal, deadline = psutil.Process.kill, give_up


def _is_dead(process: psutil.Process) -> bool:
    import psutil

    try:
        # Linux shows a process as a zombie once its first thread has ended, though others may run on.
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    except psutil.Error:
        return True
