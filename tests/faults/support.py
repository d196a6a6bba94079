"""The wires that the fault tests run on, and ways to watch a session and its processes."""

import contextlib
import gc
import itertools
import os
import sys

import anyio
import psutil

from teamster import Agent, Diagnostic, TextDelta, TurnEnded
from tests.platforms import WINDOWS

# A new wire needs a row here and a class in dialects.py.
WIRES = {
    "claude": lambda path: Agent.at("claude", path),
    "acp": lambda path: Agent.acp("unruly", path),
    "pi": lambda path: Agent.at("pi", path),
    "codex": lambda path: Agent.at("codex", path),
}
# The wires take turns at the event loops, so that a test meets each of both without running on every pair.
# On Windows asyncio has a second event loop, which cannot start a child or wait on a pipe. Web servers use it.
LOOPS = ["asyncio", "selector" if WINDOWS else "trio"]
PAIRS = list(zip(WIRES, itertools.cycle(LOOPS)))
KNOWN_SESSION = "11111111-1111-4111-8111-111111111111"
PATIENCE = 10
SLEEPER = [sys._base_executable, "-S", "-c", "import time; time.sleep(60)"] if WINDOWS else ["sleep", "60"]


def living_in(folder):
    """The processes that work in this folder, found in a way that shares nothing with teamster's."""
    folder, found = os.path.realpath(folder), []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            if (process := psutil.Process(pid)).cwd() == folder and not (WINDOWS and _is_console(process)):
                found.append(process)
    return found


def _is_console(process):
    """Each console has a process, which the system starts and ends."""
    return "conhost.exe" in "".join(process.cmdline()[:1])


def open_files():
    """A set, since a count would fall, and hide a leak, whenever something of an earlier test is collected.

    On Windows, only the pipes to children: its handles include threads and locks, and Wine lists none.
    """
    if WINDOWS:
        from asyncio.windows_utils import PipeHandle

        return {each.handle for each in gc.get_objects() if type(each) is PipeHandle} - {None}
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # the listing's own
            found.add((descriptor, os.fstat(descriptor).st_ino))
    return found


async def until(condition, seconds=PATIENCE):
    with anyio.fail_after(seconds):
        while not condition():
            await anyio.sleep(0.005)


async def read_until(events, kind=TurnEnded):
    seen = []
    async for event in events:
        seen.append(event)
        if isinstance(event, kind):
            return seen
    raise AssertionError(f"the stream ended without a {kind.__name__}")


async def play(session, prompt):
    """One turn's events and its result."""
    async with session.stream(prompt) as turn:
        return [event async for event in turn], turn.result


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def texts(events):
    return [event.text for event in of(TextDelta, events)]


def notices(events):
    return [event for event in of(Diagnostic, events) if event.code != "not_gated"]


def codes(events):
    return [event.code for event in notices(events)]
