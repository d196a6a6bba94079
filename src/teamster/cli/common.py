"""What the commands share: the choice of an agent, and the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from teamster.cli.exits import reported
from teamster.model.agents import Agent
from teamster.model.errors import NotInstalled
from teamster.runtime import Runtime


def execute(work: Callable[[Runtime], Awaitable[None]], make: Callable[[], Runtime] | None = None) -> None:
    """Do a command's work. Ctrl-C cancels it, and however it ends, the agents are closed first."""

    async def in_runtime() -> None:
        async with (make or Runtime)() as runtime:
            await work(runtime)

    with reported():
        asyncio.run(in_runtime())


def found_agents(runtime: Runtime) -> tuple[Agent, ...]:
    """At least one, or else `NotInstalled` with every install command."""
    found = runtime.discover()
    if found.agents:
        return found.agents
    first, *others = (NotInstalled(each.id, each.install, each.searched, each.detail) for each in found.missing)
    for other in others:
        first.add_note(f"Also tried: {other}")
    raise first
