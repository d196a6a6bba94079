"""A host that runs one shell script as a turn, or rolls a turn back, and kills itself at its Nth step on the disk.

A script may also end in `kill -9 $PPID`.
"""

import asyncio
import itertools
import os
import subprocess
import sys

from teamster import RollbackConflict, Runtime, SqliteStore, tool
from teamster.testing import CallMcp

STEPS = ("os.rename", "os.remove", "os.link", "os.rmdir", "subprocess.Popen")
store_path, project, action, kill_at = sys.argv[1:]


@tool
def act() -> None:
    """Run the script."""
    subprocess.run(["sh", "-c", action], cwd=project, capture_output=True)


async def main():
    steps = itertools.count(1)

    def audit(event, _):
        if event in STEPS and next(steps) == int(kill_at):
            os.kill(os.getpid(), 9)  # SIGKILL, or on Windows an exit status

    script = {"": [CallMcp("host", "act"), "Done."]}
    async with SqliteStore(store_path) as store, Runtime.with_mock(script, store=store) as runtime:
        session = await runtime.open("claude", cwd=project, session_id="s", checkpoints=True, tools=[act])
        sys.addaudithook(audit)
        try:
            await (session.rollback(files=True) if action == "rollback" else session.run("Go"))
        except RollbackConflict as conflict:
            print(conflict)


asyncio.run(main())
