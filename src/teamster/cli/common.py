"""Runs a command's work in a runtime, and finds the agents for that work."""

import asyncio
from collections.abc import Awaitable, Callable

from teamster import Agent, NotInstalled, Runtime
from teamster.cli.exits import reported


def execute(work: Callable[[Runtime], Awaitable[None]], make: Callable[[], Runtime] | None = None) -> None:
    """Runs a command's work in a runtime. Ctrl-C cancels the work, and the agents are closed however it ends."""

    async def in_runtime() -> None:
        async with (make or Runtime)() as runtime:
            await work(runtime)

    with reported():
        asyncio.run(in_runtime())


def found_agents(runtime: Runtime) -> tuple[Agent, ...]:
    """The installed agents. Raises `NotInstalled`, with every install command, if there are none."""
    found = runtime.discover()
    if found.agents:
        return found.agents
    first, *others = (NotInstalled(each.id, each.install, each.searched, each.detail) for each in found.missing)
    for other in others:
        first.add_note(f"Also tried: {other}")
    raise first
