"""One child process, and its shutdown."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from teamster.process import family, table
from teamster.process.pipes import in_thread
from teamster.process.programs import windows_command
from teamster.process.watchdog import Watchdog

if sys.platform == "win32":
    from asyncio.windows_utils import Popen  # its pipes take overlapped operations

    import psutil

    from teamster.process.job import Job, JobFamily
    from teamster.process.overlapped import OverlappedPipe as open_pipe
else:
    from subprocess import Popen

    from teamster.process.pipes import open_pipe

_SUSPENDED_WITHOUT_A_WINDOW = 0x4 | 0x0800_0000


class Child:
    """An agent's process. It starts synchronously, so a cancel cannot leave a process that no object owns."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        watchdog: Watchdog,
        one_output: bool = False,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """With `one_output`, stdout and stderr are the same pipe, which keeps the order of what is written."""
        mark = family.new_mark()
        self._watchdog = watchdog
        self._ended = False
        with contextlib.ExitStack() as undo:
            watchdog.expect(mark)
            undo.callback(watchdog.forget, mark)
            counters = table.counters()
            process = self._process = Popen(
                windows_command(argv, cwd, env) if sys.platform == "win32" else argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if one_output else subprocess.PIPE,
                pass_fds=pass_fds,
                cwd=cwd,
                env={**env, mark: "1"},
                start_new_session=True,  # Ctrl-C at the terminal is the host's to handle
                creationflags=_SUSPENDED_WITHOUT_A_WINDOW if sys.platform == "win32" else 0,
            )
            undo.enter_context(process)  # closes the pipes and reaps
            undo.callback(process.kill)
            if sys.platform == "win32":
                job = Job()
                undo.callback(job.close)
                job.add(process.pid)
                self._family = JobFamily(mark, process.pid, job)
                psutil.Process(process.pid).resume()  # only now, so that it starts nothing outside the job
            else:
                self._family = family.Family(mark, process.pid, table.start_time(process.pid), counters)
                family.children[process.pid] = process
                undo.callback(family.children.pop, process.pid, None)
            watchdog.watch(self._family)
            assert process.stdin and process.stdout
            watchdog.hold_pipes(mark, process.stdin.fileno(), process.stdout.fileno())
            self.stdin = open_pipe(process.stdin)
            self.stdout = open_pipe(process.stdout)
            self.stderr = self.stdout if one_output else open_pipe(process.stderr)
            for pipe in (self.stdin, self.stdout, self.stderr):
                undo.callback(pipe.close)  # the event loop must forget a descriptor before it is closed
            self._release = undo.pop_all()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def started(self) -> float:
        """When the process began, in the clock of `table.now`."""
        return self._family.started

    def close_stdin(self) -> None:
        self.stdin.close()
        self._watchdog.close_stdin(self._family.mark)

    async def wait(self) -> int:
        """Waits for the exit status, even if a descendant still holds the pipes open."""
        if not self.running:
            return self._process.returncode
        try:
            handle = os.pidfd_open(self._process.pid)
        except (AttributeError, OSError):  # only Linux has it
            return await in_thread(self._process.wait)
        try:
            await anyio.wait_readable(handle)
        finally:
            os.close(handle)
        return self._process.wait()

    async def note_descendants(self) -> None:
        """Records the descendants. Call before the process exits, when a child without the mark is still traceable."""
        await in_thread(self._scan)

    async def members(self) -> list[table.Process]:
        """The process and its descendants, as far as they live."""
        return await in_thread(lambda: list(map(table.described, self._family.scan())))

    async def end(self) -> None:
        """Terminates, then kills, the process and all of its descendants."""
        await in_thread(lambda: self._end(family.TERMINATE_SECONDS))
        self._ended = True

    def release(self) -> None:
        """Closes the pipes. If `end` did not finish, kills the processes at once."""
        with self._release:
            if not self._ended:
                self._end(grace=0)
                self._ended = True

    def _scan(self) -> None:
        try:
            self._family.scan()
        except OSError:
            self._watchdog.scan(self._family)

    def _end(self, grace: float) -> None:
        try:
            self._family.end(grace)
        except (OSError, ImportError):  # at the limit of open files, psutil cannot be imported either
            if not self._watchdog.end(self._family, grace):
                raise
