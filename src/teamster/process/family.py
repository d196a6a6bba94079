"""Finds and ends a family: an agent's process and all of its descendants.

A mark is an environment variable with a random name, which descendants inherit. The watchdog loads this file without
the rest of the package, so it imports only `table`.
"""

import contextlib
import os
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from teamster.process import table
from teamster.process.table import HALF_A_CLOCK_TICK, Process

MARK_PREFIX = "TEAMSTER_MARK_"
TERMINATE_SECONDS = 1.0
_KILL_SECONDS = 1.0
_POLL_SECONDS = 0.005


class _Started(Protocol):
    returncode: int | None


children: dict[int, _Started] = {}
"""The processes that the host has started, by pid. Until one is reaped, its pid belongs to no other family."""


def new_mark() -> str:
    return MARK_PREFIX + os.urandom(12).hex().upper()  # as Windows gives every name back


class Family:
    """An agent, the processes that inherited its mark, and the children of either.

    A pid can be reused, so a member is known by pid and start time, and both are checked again before a signal.
    """

    def __init__(self, mark: str, pid: int | None, started: float, since: table.Counters | None = None) -> None:
        """`since` is from before the agent's start, and spares a scan the older processes."""
        self.mark = mark
        self.pid = pid
        self.started = started
        self.since = since
        self.start_times = {} if pid is None else {pid: started}
        """The start time of each member found so far, by pid."""

    def scan(self) -> list[Process]:
        """Finds the living members, and remembers them in case they lose their parent and have no mark."""
        return _scanner.members(self)

    def end(self, grace: float) -> None:
        """Terminates every member, and after `grace` kills what is left. Blocks for a bounded time."""
        _end(self.scan, grace)


def end(families: Collection[Family]) -> None:
    """`Family.end` for all of them at once."""
    _end(lambda: [member for members in _scan(families).values() for member in members], TERMINATE_SECONDS)


class _Scanner:
    """Threads that ask during a scan share the next one. Otherwise each closing session would read all the rest."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._scanning = threading.Lock()
        self._asking: deque[tuple[Family, list[list[Process]]]] = deque()

    def members(self, family: Family) -> list[Process]:
        answer: list[list[Process]] = []
        self._asking.append((family, answer))
        with self._scanning:
            if not answer:
                # Its own request again, in case a scan that failed has taken it.
                taken = [(family, answer), *(self._asking.popleft() for _ in range(len(self._asking)))]
                found = _scan({each for each, _ in taken})
                for each, its_answer in taken:
                    its_answer.append(found[each])
        return answer[0]


_scanner = _Scanner()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_scanner.reset)  # another thread may have held the lock


def _scan(families: Collection[Family]) -> dict[Family, list[Process]]:
    """One pass over the table. Environments are read only in processes younger than an agent, and only for marks."""
    by_mark = {family.mark: family for family in families}
    known: dict[int, list[Family]] = defaultdict(list)
    for family in families:
        for pid in list(family.start_times):
            known[pid].append(family)
    earliest = min(family.started for family in families) - HALF_A_CLOCK_TICK
    since = min((family.since for family in families), key=lambda each: each.forks if each else -1)

    found: dict[Family, list[Process]] = {family: [] for family in families}
    by_parent: dict[int, list[Process]] = defaultdict(list)
    others = {pid for pid, child in children.copy().items() if child.returncode is None and pid not in known}
    for process in table.living(lambda: [pid for pid in table.pids(since) if pid not in others]):
        if process.started < earliest:
            continue
        by_parent[process.parent].append(process)
        owners = {family for family in known[process.pid] if process.started_at(family.start_times[process.pid])}
        if len(owners) < len(families):
            marked = (by_mark.get(name) for name in table.variable_names(process.pid, MARK_PREFIX))
            owners.update(each for each in marked if each and process.started >= each.started - HALF_A_CLOCK_TICK)
        for family in owners:
            found[family].append(process)

    for family, members in found.items():
        seen = set(members)
        for member in members:  # grows as it goes
            new = [child for child in by_parent[member.pid] if child not in seen and child.started >= member.started]
            seen.update(new)
            members.extend(new)
        family.start_times.update((member.pid, member.started) for member in members)
    return found


def format_start_times(start_times: dict[int, float]) -> str:
    """The text form in which the host and the watchdog exchange start times."""
    return " ".join(f"{pid}:{started}" for pid, started in start_times.items())


def parse_start_times(words: Iterable[str]) -> dict[int, float]:
    return {int(pid): float(started) for pid, started in (word.split(":") for word in words)}


def _end(scan: Callable[[], list[Process]], grace: float) -> None:
    members = scan()
    kill, deadline = False, time.monotonic() + grace
    while members:
        # The oldest first: a shell whose child is ended before it would go on to its next command.
        for member in sorted(members, key=lambda member: (member.started, member.pid)):
            _signal(member, kill)
        while time.monotonic() < deadline and any(map(table.lives, members)):
            time.sleep(_POLL_SECONDS)
        if kill and time.monotonic() > deadline:
            return
        members = scan()  # a dying process may have started another
        if not kill:
            kill, deadline = True, time.monotonic() + _KILL_SECONDS


def _signal(member: Process, kill: bool) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(member.pid)  # from here on, psutil itself refuses a pid that was reused
        if table.lives(member):
            (process.kill if kill else process.terminate)()
