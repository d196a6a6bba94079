"""A project on disk, and a mock agent whose turns run real shell scripts in it."""

import contextlib
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import teamster as t
from teamster.testing import CallMcp

HOST = Path(__file__).with_name("host.py")
LARGE = 3 << 30
"""Well over the size limit. Such files are sparse, so they cost nothing unless they are read."""


def sh(folder, script):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)


def make_large(path, head=b"large", size=LARGE):
    with open(path, "wb") as file:
        file.write(head)
        file.truncate(size)


def state(folder):
    """Each path's mode and content. Of a large file, only the size and the start."""
    found = {}
    for path in Path(folder).rglob("*"):
        status, content = path.lstat(), None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                content = file.read() if status.st_size < 1 << 20 else (status.st_size, file.read(20))
        found[path.relative_to(folder).as_posix()] = (status.st_mode, content)
    return found


def contents(folder):
    return {content for _, content in state(folder).values() if content}


@contextlib.asynccontextmanager
async def opened(project, **options):
    """A session, and a function that runs one turn. That takes a shell script, or a function to call."""
    work = []

    @t.tool
    def act() -> None:
        """Change the project behind the agent's reports, as a shell command does."""
        step = work.pop()
        step() if callable(step) else sh(project, step)

    async def turn(step):
        work.append(step)
        result = await session.run("Go")
        assert [call.status for call in result.tools] == ["completed"], result.tools
        return result

    async with t.Runtime.with_mock({"": [CallMcp("host", "act"), "Done."]}) as runtime:
        session = await runtime.open("claude", cwd=project, **{"checkpoints": True, "tools": [act], **options})
        yield session, turn


async def refused(session, project, turns=1):
    """The paths of the conflict, which must have changed neither files nor history."""
    before = state(project), await session.history()
    with pytest.raises(t.RollbackConflict) as caught:
        await session.rollback(turns, files=True)
    assert (state(project), await session.history()) == before
    return caught.value.paths


def run_host(store, project, action, kill_at=0):
    """Runs `host.py` to its end, or its death. True if it was killed."""
    host = subprocess.run([sys.executable, HOST, store.path, project, action, str(kill_at)], capture_output=True)
    assert host.returncode in (0, -9, 9), host.stderr.decode()
    return host.returncode != 0
