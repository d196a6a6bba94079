"""A scan finds the whole family, and reads no more of the machine's processes than it must."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from teamster.process import family, table
from teamster.process.child import Child
from teamster.process.watchdog import Watchdog
from tests.faults.support import SLEEPER, until

counted = pytest.mark.skipif(table.counters() is None, reason="the system does not tell which process id came last")


@pytest.fixture
def start():
    """Starts a process, and gives a family that knows it by its mark alone."""
    started = []

    def start(argv=SLEEPER, **options):
        mark, counters = family.new_mark(), table.counters()
        started.append(process := subprocess.Popen(argv, env={**os.environ, mark: "1"}, **options))
        return process, family.Family(mark, None, table.start_time(process.pid), counters)

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def looked_up(monkeypatch):
    pids, look_up = [], table.look_up
    monkeypatch.setattr(table, "look_up", lambda pid: pids.append(pid) or look_up(pid))
    return pids


def pids(members):
    return [member.pid for member in members]


@counted
@pytest.mark.parametrize("tasks", [1, 4000], ids=["listing", "trying"])
def test_older_processes_are_not_read_and_threads_are_no_members(start, looked_up, monkeypatch, tasks):
    counters = table.counters
    monkeypatch.setattr(table, "counters", lambda: counters()._replace(tasks=tasks))
    older, _ = start()
    threaded = "import threading, time; threading.Thread(target=time.sleep, args=[60]).start(); print(flush=True)"
    process, marked = start([sys.executable, "-S", "-c", threaded], stdout=subprocess.PIPE)
    process.stdout.readline()
    looked_up.clear()
    assert pids(marked.scan()) == [process.pid]
    assert not {older.pid, os.getpid()} & set(looked_up)


@counted
@pytest.mark.parametrize("tasks", [1, 4000], ids=["listing", "trying"])
def test_ids_go_on_from_the_start_once_they_reach_their_limit(monkeypatch, tasks):
    monkeypatch.setattr(table, "_all_pids", lambda: [301, 400, 32000, 32767])
    monkeypatch.setattr(table, "counters", lambda: table.Counters(350, 32768, 1010, tasks))
    found = set(table.pids(table.Counters(32760, 32768, 1000, tasks)))
    assert found & {301, 400, 32000, 32767} == {301, 32767}


@counted
@pytest.mark.parametrize(
    "change",
    [{"forks": 1000 + 32768}, {"forks": 1000}, {"pid_limit": 65536}, None],
    ids=["a whole round", "forks are not counted", "another limit", "hidden"],
)
def test_every_process_is_read_when_the_counters_leave_a_doubt(monkeypatch, change):
    since = table.Counters(os.getpid() + 1, 32768, 1000, 100)
    present = change and since._replace(**{"last_pid": since.last_pid + 5, "forks": 1005, **change})
    monkeypatch.setattr(table, "counters", lambda: present)
    assert os.getpid() in table.pids(since)


def test_threads_that_ask_at_once_share_a_scan_and_get_their_own_members(start, monkeypatch):
    started, sizes, scan, asked = [start() for _ in range(4)], [], family._scan, threading.Event()

    def slow(families):
        sizes.append(len(families))
        asked.wait()
        if len(sizes) == 2:
            raise OSError("no more files")
        return scan(families)

    monkeypatch.setattr(family, "_scan", slow)
    with ThreadPoolExecutor(4) as pool:
        try:
            scans = [pool.submit(started[0][1].scan)]
            anyio.run(until, lambda: sizes)
            scans += [pool.submit(each.scan) for _, each in started[1:]]
            anyio.run(until, lambda: len(family._scanner._asking) == 3)
        finally:
            asked.set()
    assert sizes[:2] == [1, 3]
    # The thread that made the shared scan has its error, and the others have made up for it.
    found = [
        (each.result(), process) for each, (process, _) in zip(scans, started, strict=True) if not each.exception()
    ]
    assert [process.pid in pids(members) for members, process in found] == [True] * 3


@counted
async def test_a_close_does_not_read_the_other_agents(tmp_path, looked_up):
    watchdog = Watchdog()
    first, second = (Child(SLEEPER, tmp_path, os.environ, watchdog) for _ in range(2))
    looked_up.clear()
    first.release()
    assert (first.running, second.running, second._family.pid in looked_up) == (False, True, False)
    second.release()
    watchdog.close()
    assert not second.running


def test_one_pass_keeps_the_families_apart(start):
    started = [start() for _ in range(3)]
    found = family._scan([each for _, each in started])
    for process, each in started:
        assert {other.pid for other, _ in started} & set(pids(found[each])) == {process.pid}
