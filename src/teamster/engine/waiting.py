"""Small things to wait on, and the start of a task that no caller owns."""

import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel

from teamster.process.pipes import on_trio

_Value = TypeVar("_Value")
_detached: set[object] = set()


class Wakeup:
    """Wakes whoever is waiting now. Waiters check their condition in a loop."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    async def wait(self) -> None:
        if self._event is None:
            self._event = anyio.Event()
        await self._event.wait()

    def notify(self) -> None:
        if event := self._event:
            self._event = None
            event.set()


class Flag:
    """An `anyio.Event` that has its queue of waiters, most of a kilobyte, only while it is waited for."""

    __slots__ = ("_is_set", "_wakeup")

    def __init__(self) -> None:
        self._is_set = False
        self._wakeup = Wakeup()

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        self._wakeup.notify()

    async def wait(self) -> None:
        await (anyio.lowlevel.checkpoint() if self._is_set else self._wakeup.wait())


class Outcome(Generic[_Value]):
    """A value or an error that comes later. The first one given stands."""

    _value: _Value

    def __init__(self) -> None:
        self._error: Exception | None = None
        self._given = Flag()

    @property
    def given(self) -> bool:
        return self._given.is_set()

    def succeed(self, value: _Value) -> None:
        if not self.given:
            self._value = value
            self._given.set()

    def fail(self, error: Exception) -> None:
        if not self.given:
            self._error = error
            self._given.set()

    def unwrap(self) -> _Value:
        if self._error:
            raise self._error
        return self._value

    async def wait(self) -> None:
        await self._given.wait()

    async def get(self) -> _Value:
        await self.wait()
        return self.unwrap()


def start_detached(work: Callable[[], Coroutine[Any, Any, None]], name: str, finish: Callable[[], None]) -> None:
    """Run `work` with the caller's context variables, but outside its task and its cancel scopes.

    `finish` follows it, even if the event loop ends before `work` has begun.
    """
    begun = False

    async def run() -> None:
        nonlocal begun
        begun = True
        try:
            await work()
        finally:
            finish()

    if on_trio():
        import trio

        trio.lowlevel.spawn_system_task(run, name=name, context=contextvars.copy_context())
    else:
        import asyncio

        task = asyncio.create_task(run(), name=name)
        _detached.add(task)  # the loop keeps only a weak reference
        task.add_done_callback(_detached.discard)
        task.add_done_callback(lambda _: None if begun else finish())
