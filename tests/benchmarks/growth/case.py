"""What a case is, and what it is given."""

import contextlib
import gc
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from teamster import Agent


class Case(NamedTuple):
    name: str
    size: int
    """The smaller of the two sizes."""
    run: Callable
    """An async function of a `Trial` and a size."""
    wire: str = ""


class Trial:
    """One run of a case, with an empty folder for its project."""

    def __init__(self, scratch, env):
        self.scratch, self.env = scratch, env
        self.cwd = scratch / "project"
        self.cwd.mkdir()
        self.seconds = None

    def agent(self, wire):
        path = self.scratch / "agent"
        command = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("agent.py"))])
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return Agent.acp("synthetic", path) if wire == "ACP" else Agent.at(wire.lower(), path)

    @contextlib.contextmanager
    def timed(self, clock=time.process_time):
        """By default in CPU time, which other work on the machine disturbs least."""
        gc.collect()
        began = clock()
        yield
        self.seconds = clock() - began
