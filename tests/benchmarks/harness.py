"""Starts each measurement in a fresh process, and reads its CPU and memory from outside."""

import contextlib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[2]
SYNTHETIC_AGENT = ROOT / "tests" / "synthetic_agent.py"


class Client(NamedTuple):
    module: str
    """Its file in clients/."""
    wire: str
    column: str

    @property
    def is_peer(self):
        return self.column not in ("teamster", "bare loop")


CLIENTS = (
    Client("ours", "Claude", "teamster"),
    Client("claude_sdk", "Claude", "claude-agent-sdk"),
    Client("bare", "Claude", "bare loop"),
    Client("ours", "ACP", "teamster"),
    Client("acp_sdk", "ACP", "agent-client-protocol"),
    Client("bare", "ACP", "bare loop"),
)


class Sample(NamedTuple):
    """The host and its helper processes, without the agent, at one `mark`."""

    cpu: float
    """Seconds since each process began."""
    memory: float
    """Resident MiB."""
    peak: float
    value: object


class Bench:
    def __init__(self, scratch, clients, quick):
        self.clients = clients
        self.quick = quick
        self.scratch = scratch
        self.agent = scratch / "agent"
        command = shlex.join([sys.executable, "-I", "-S", str(SYNTHETIC_AGENT)])
        self.agent.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.agent.chmod(0o755)
        # With no real home or PATH, no client can come across an installed agent or a login.
        search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        self.env = {"HOME": str(scratch), "PATH": str(scratch), "PYTHONPATH": search, "LANG": "C.UTF-8"}

    def medians(self, measure, rounds=5, clients=None):
        """The median of each figure that `measure(client)` names, by client. Every round visits every client."""
        taken = {client: [] for client in clients or self.clients}
        for _ in range(1 if self.quick else rounds):
            for client, figures in taken.items():
                figures.append(measure(client))
        return {
            name: {client: statistics.median(each[name] for each in figures) for client, figures in taken.items()}
            for name in next(iter(taken.values()))[0]
        }

    def python(self, *args, **keywords):
        return subprocess.Popen(
            [sys.executable, *map(str, args)],
            cwd=self.scratch,
            env=self.env,
            text=True,
            stdout=subprocess.PIPE,
            **keywords,
        )

    def run(self, row, client, size):
        """Runs the row's `scenario` with one client, and returns a `Sample` for each of its marks."""
        samples, helper_cpu = {}, {}
        args = ("-m", "tests.benchmarks.host", row, client.module, client.wire, self.agent, size)
        with self.python(*args, stdin=subprocess.PIPE) as host:
            for line in host.stdout:
                name, value = json.loads(line)
                helpers = self._helpers(host.pid)
                helper_cpu |= {pid: _cpu(pid) for pid in helpers}  # one that has ended still counts
                memory, peak = (sum(mib(pid, key) for pid in (host.pid, *helpers)) for key in ("VmRSS", "VmHWM"))
                samples[name] = Sample(_cpu(host.pid) + sum(helper_cpu.values()), memory, peak, value)
                print(file=host.stdin, flush=True)
        if host.returncode:
            raise SystemExit(f"{row} failed with {client.column} on {client.wire}")
        return samples

    def _helpers(self, pid):
        found = []
        for child in psutil.Process(pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                command = child.cmdline()
                if command and not {str(SYNTHETIC_AGENT), str(self.agent)} & set(command):
                    found.append(child.pid)
        return found


def _cpu(pid):
    # The id that clock_getcpuclockid(3) gives on Linux. psutil counts in steps of 10 ms, which is too coarse.
    return time.clock_gettime(~pid << 3 | 2)


def mib(pid, key):
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
