"""Agents that have been launched ahead of the calls that will use them."""

import logging
import math
from collections.abc import Callable

import anyio

from teamster.engine.binding import Binding
from teamster.engine.core import Engine
from teamster.engine.waiting import Outcome, Wakeup, start_detached
from teamster.model.errors import SessionClosed, TeamsterError

_log = logging.getLogger("teamster")
REPLACE_AFTER_SECONDS = 1.0
"""So that an agent that dies as soon as it is up is not started in a tight loop."""
HEAD_START_SECONDS = 0.5
"""The caller's agent has the processor first: a launch beside it can double the time of a short answer."""


class Pool:
    """The warm processes for one agent, one purpose and one set of options. A task of its own launches them."""

    def __init__(self, binding: Binding, in_scratch: bool, make: Callable[[], Engine]) -> None:
        self._binding = binding
        self._in_scratch = in_scratch
        self._make = make
        self._size = 0
        self._idle_timeout = math.inf
        self._expires = 0.0
        self._not_before = 0.0
        self._ready: list[Engine] = []
        self._launching: set[Engine] = set()
        self._filling: list[Outcome[None]] = []
        self._changed = Wakeup()
        self._failing = False
        self.closed = False
        self._ended = anyio.Event()
        start_detached(self._maintain, f"teamster warm {binding.agent.id}", self._finish)

    def serves(self, binding: Binding, in_scratch: bool) -> bool:
        own = self._binding
        same = (own.agent, own.options, own.env) == (binding.agent, binding.options, binding.env)
        return same and self._in_scratch == in_scratch

    async def fill(self, size: int, idle_timeout: float) -> None:
        """Returns once `size` processes are ready. Raises the error of a launch that fails."""
        self._size, self._idle_timeout = size, idle_timeout
        filled: Outcome[None] = Outcome()
        self._filling.append(filled)
        self._note_demand()
        await filled.get()

    def take(self) -> Engine | None:
        self._note_demand()
        for engine in self._ready:
            if engine.tasks.ending is None and engine.agent.link.alive:
                self._ready.remove(engine)
                if self._not_before <= (now := anyio.current_time()):
                    self._not_before = now + HEAD_START_SECONDS
                return engine
        return None

    def _note_demand(self) -> None:
        self._expires = anyio.current_time() + self._idle_timeout
        self._failing = False
        self._changed.notify()

    async def aclose(self) -> None:
        self.request_close()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()

    def request_close(self) -> None:
        self.closed = True
        self._wake_fillers(SessionClosed("the warm processes were closed"))
        for engine in (*self._ready, *self._launching):
            engine.tasks.request_close()
        self._changed.notify()

    async def _maintain(self) -> None:
        try:
            async with anyio.create_task_group() as launches:
                while not self.closed:
                    now = anyio.current_time()
                    size = self._size if now < self._expires or self._filling else 0
                    while len(self._ready) > size:
                        launches.start_soon(self._ready.pop().tasks.aclose)
                    may_launch = now >= self._not_before and not self._failing
                    while may_launch and len(self._ready) + len(self._launching) < size:
                        self._launching.add(engine := self._new_engine())
                        launches.start_soon(self._launch, engine)
                    if len(self._ready) >= size:
                        self._wake_fillers(None)
                    due = min((time for time in (self._expires, self._not_before) if time > now), default=math.inf)
                    with anyio.CancelScope(deadline=due):
                        await self._changed.wait()
                for engine in self._ready:
                    launches.start_soon(engine.tasks.aclose)
        except* Exception as group:  # such as a folder or an agent that has been removed
            _log.warning("stopped keeping %s warm: %s", self._binding.agent.id, group.exceptions[0])
            self._wake_fillers(group.exceptions[0])

    def _finish(self) -> None:
        """Also reached when the event loop ends, after which the runtime may be used on another."""
        self.request_close()
        self._ended.set()

    def _new_engine(self) -> Engine:
        def lost() -> None:
            if engine in self._ready and not self.closed:
                self._ready.remove(engine)
                self._not_before = anyio.current_time() + REPLACE_AFTER_SECONDS
                self._changed.notify()

        engine = self._make()
        engine.tasks.after_close.append(lost)
        return engine

    async def _launch(self, engine: Engine) -> None:
        try:
            await engine.tasks.start(engine.manager.launch)
        except TeamsterError as error:
            _log.info("could not keep %s warm: %s", self._binding.agent.id, error)
            self._failing = True  # until the next call, which meets the error itself
            self._wake_fillers(error)
        else:
            if self.closed:
                await engine.tasks.aclose()
            else:
                self._ready.append(engine)
                self._expires = anyio.current_time() + self._idle_timeout if self._filling else self._expires
        finally:
            self._launching.remove(engine)
            self._changed.notify()

    def _wake_fillers(self, error: Exception | None) -> None:
        while self._filling:
            filled = self._filling.pop()
            if error:
                filled.fail(error)
            else:
                filled.succeed(None)
