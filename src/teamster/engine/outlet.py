"""Where a session's events go."""

from __future__ import annotations

from collections.abc import Callable

import anyio

from teamster.engine.buffer import Hub
from teamster.model.errors import TeamsterError
from teamster.model.events import Event


class Outlet:
    """Straight to the streams. With a store, they wait until they are saved."""

    failure: TeamsterError | None = None
    """Why events could not be saved."""

    def __init__(self, hub: Hub) -> None:
        self.hub = hub

    def publish(self, events: list[Event], wire_bytes: int) -> None:
        self.hub.publish(events, wire_bytes)

    def then(self, step: Callable[[], object]) -> None:
        """Do `step` once the events so far have reached the streams."""
        step()

    async def drained(self) -> None:
        done = anyio.Event()
        self.then(done.set)
        if not done.is_set():
            await done.wait()
