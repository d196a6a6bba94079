"""Runs a command's work in a runtime, and finds the agents for that work."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path

import teamster
from teamster import Agent, NotInstalled, Runtime
from teamster.cli.exits import reported
from teamster.wire.adapter import Profile

_CLOSING_SECONDS = 10


def listed_in(registry: Path | None) -> tuple[Profile, ...]:
    """The profiles for the flag `--registry`."""
    return () if registry is None else teamster.load_registry(registry)


def execute(
    work: Callable[[Runtime], Awaitable[None]], make: Callable[[], Runtime] | None = None, registry: Path | None = None
) -> None:
    """Runs a command's work in a runtime. Ctrl-C cancels the work, and the agents are closed however it ends."""

    async def in_runtime() -> None:
        runtime = Runtime(profiles=listed_in(registry)) if registry else (make or Runtime)()
        async with runtime:
            await work(runtime)

    run_to_end(in_runtime)


def run_to_end(work: Callable[[], Awaitable[None]]) -> None:
    """Runs a command's event loop, and reports its errors.

    SIGTERM, which is how CI and editors stop a program, first cancels the work as Ctrl-C does. Otherwise a sandbox's
    placeholders would stay in the project, and a worktree's changes would not be committed.
    """
    handles = (
        signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and threading.current_thread() is threading.main_thread()
    )
    deadline = threading.Timer(_CLOSING_SECONDS, signal.raise_signal, [signal.SIGTERM])  # a write may block for good

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def terminate(*_: object) -> None:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            deadline.start()
            if task and not task.done():
                loop.call_soon_threadsafe(task.cancel)

        if handles:
            signal.signal(signal.SIGTERM, terminate)
        await work()

    with reported():
        try:
            asyncio.run(main())
        finally:
            if handles:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if deadline.is_alive():
                signal.raise_signal(signal.SIGTERM)


def found_agents(runtime: Runtime) -> tuple[Agent, ...]:
    """The installed agents. Raises `NotInstalled`, with every install command, if there are none."""
    found = runtime.discover()
    if found.agents:
        return found.agents
    first, *others = (NotInstalled(each.id, each.install, each.searched, each.detail) for each in found.missing)
    for other in others:
        first.add_note(f"Also tried: {other}")
    raise first
