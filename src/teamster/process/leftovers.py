"""Tells what an agent's commands have left running from the agent's own helpers, such as MCP and language servers."""

from collections.abc import Sequence
from typing import NamedTuple

from teamster.process.table import Process

_SHELLS = frozenset({"sh", "ash", "bash", "dash", "fish", "ksh", "zsh", "cmd", "powershell", "pwsh"})
_CLOCK_TICK = 0.01
_ORPHAN_SECONDS = 1.0
"""A report of a command may be read after it has begun, and a daemon may fork again after it has ended."""


class Span(NamedTuple):
    """When a command ran, in the clock of `table.now`."""

    began: float
    ended: float


def left_by(commands: Sequence[Span], members: Sequence[Process]) -> list[Process]:
    """The members of an agent's family that began during a command, other than helpers and idle shells."""
    by_pid, parents = {each.pid: each for each in members}, {each.parent for each in members}
    agent = min(members, key=lambda each: (each.started, each.pid), default=None)

    def began_in_command(process: Process) -> bool:
        margin = _CLOCK_TICK if process.parent in by_pid else _ORPHAN_SECONDS
        return process is not agent and any(
            began - margin <= process.started <= ended + margin for began, ended in commands
        )

    # Agents give each command a process group of its own, so as to be able to end all of it.
    helper_groups = {each.group for each in members if not began_in_command(each)}

    def is_work(process: Process) -> bool:
        if (parent := by_pid.get(process.parent)) is None or _is_shell(parent):
            return True
        return process.pid in parents if _is_shell(process) else process.group not in helper_groups

    return [each for each in members if began_in_command(each) and is_work(each)]


def _is_shell(process: Process) -> bool:
    return process.name.lower().removesuffix(".exe") in _SHELLS
