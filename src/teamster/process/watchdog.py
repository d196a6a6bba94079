"""The host's handle on its watchdog process."""

from __future__ import annotations

import contextlib
import logging
import os
import select
import socket
import subprocess
import sys
import threading
import weakref
from importlib.util import find_spec

from teamster.process import family, table
from teamster.process.family import Family

_log = logging.getLogger("teamster")
_REPLY_MILLISECONDS = 10_000
_running: weakref.WeakSet[Watchdog] = weakref.WeakSet()


class Watchdog:
    """Ends the watched families if the host dies. The watchdog's process starts with the first agent.

    The watchdog holds a copy of the host's ends of each agent's pipes. So when the host dies, an agent is ended before
    it sees its stdin close. Grok would take a closed stdin as permission to run a call that was waiting for an answer.

    The watchdog also scans and ends families for a host that has run out of file descriptors, and so cannot list
    processes.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._descriptor_channel: socket.socket | None = None
        self._lines: dict[str, str] = {}
        self._asking = threading.Lock()

    def expect(self, mark: str) -> None:
        """Watches for a mark before its process exists, so that the host may die at any moment."""
        if sys.platform == "win32":  # the Job Object does this work
            return
        if getattr(sys, "frozen", False) or not sys.executable:
            _log.warning("there is no Python to run the watchdog with, so agents may outlive a killed host")
            return
        if self._process is None or self._process.poll() is not None:
            self._close_pipes()
            self._start()
        assert self._process is not None
        self.watch(Family(mark, None, table.start_time(self._process.pid)))

    def watch(self, watched: Family) -> None:
        self._lines[watched.mark] = f"{watched.mark} {watched.pid or 0} {watched.started}\n"
        self._write(self._lines[watched.mark])

    def hold_pipes(self, mark: str, stdin: int, stdout: int) -> None:
        if self._descriptor_channel:
            with contextlib.suppress(OSError):  # the watchdog was killed
                socket.send_fds(self._descriptor_channel, [b"."], [stdin, stdout])
                self._write(f"hold {mark}\n")

    def close_stdin(self, mark: str) -> None:
        self._write(f"close {mark}\n")

    def forget(self, mark: str) -> None:
        self._lines.pop(mark, None)
        self._write(f"{mark}\n")

    def scan(self, scanned: Family) -> None:
        """Runs `Family.scan` in the watchdog, and blocks until it replies."""
        self._ask("scan", scanned, 0)

    def end(self, ended: Family, grace: float) -> bool:
        """Runs `Family.end` in the watchdog, and blocks. False if there is no watchdog, or it did not reply."""
        return self._ask("end", ended, grace)

    def _ask(self, action: str, about: Family, grace: float) -> bool:
        with self._asking:
            if not (replies := self._process and self._process.stdout):
                return False
            self._write(
                f"{action} {about.mark} {about.started} {grace} {family.format_start_times(about.start_times)}\n"
            )
            readable = select.poll()  # needs no descriptor of its own
            readable.register(replies)
            while readable.poll(_REPLY_MILLISECONDS) and (reply := replies.readline().decode().split()):
                if reply[:2] == [action, about.mark]:  # any other is the late reply to an earlier request
                    about.start_times.update(family.parse_start_times(reply[2:]))
                    return True
            return False

    def close(self) -> None:
        """Stops the watchdog. Call this after every family has ended."""
        if process := self._process:
            process.kill()
            process.wait()
        self._close_pipes()

    def _close_pipes(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin and process.stdout:
            process.stdin.close()
            process.stdout.close()
        if channel := self._descriptor_channel:
            self._descriptor_channel = None
            channel.close()

    def _start(self) -> None:
        psutil = find_spec("psutil")  # not imported: most sessions never need it
        assert psutil is not None and psutil.origin is not None
        script = os.path.join(os.path.dirname(__file__), "watchdog_main.py")
        packages = os.path.dirname(os.path.dirname(psutil.origin))
        self._descriptor_channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", script, packages, str(theirs.fileno())],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,  # out of reach of a signal to the host's group
            )
        _running.add(self)
        for line in self._lines.values():
            self._write(line)

    def _write(self, line: str) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(BrokenPipeError):  # the watchdog was killed; the next launch replaces it
                self._process.stdin.write(f"\n{line}".encode())


def _after_fork() -> None:
    # A forked worker that kept the pipe open would hide the host's death.
    for watchdog in _running:
        watchdog._lines.clear()
        watchdog._asking = threading.Lock()
        watchdog._close_pipes()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
