"""Finds a call that would wait for itself: `run`, from a handler, hook or host tool that the session is waiting for.

A context variable says which callback a call descends from. That is not enough, since a callback may start a task
that runs a turn later, and not wait for that task. So the call is refused only if the callback is waiting for it.
"""

import contextlib
import gc
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import field
from typing import Any

import anyio

from teamster.model.dataclass import dataclass
from teamster.model.errors import SessionBusy
from teamster.process.pipes import on_trio

THREAD_GRACE_SECONDS = 0.5
"""A callback in a thread gives no sign of what it waits for. One that takes longer is taken to wait for the turn."""


@dataclass(slots=True)
class _Callback:
    session: object
    blocks_turn: Callable[[str], bool]
    """Whether a turn with that prompt could not end before the callback has returned."""
    threaded: bool
    tasks: set[int]
    """The ids of the callback's own task, and of those that carry out its blocking calls."""
    returned: anyio.Event = field(default_factory=anyio.Event)


_current: ContextVar[_Callback | None] = ContextVar("callback", default=None)


@contextlib.contextmanager
def calling(session: object, functions: Iterable[object], blocks_turn: Callable[[str], bool]) -> Iterator[None]:
    """Put this around a call of the application's `functions`."""
    threaded = not all(map(inspect.iscoroutinefunction, functions))
    callback = _Callback(session, blocks_turn, threaded, {anyio.get_current_task().id})
    token = _current.set(callback)
    try:
        yield
    finally:
        callback.returned.set()
        _current.reset(token)


def note_blocking_call() -> None:
    """This task carries out a call for a thread, which waits for it."""
    if callback := _current.get():
        callback.tasks.add(anyio.get_current_task().id)


async def refuse_deadlock(session: object, prompt: str) -> None:
    """Raises `SessionBusy` if a turn that began now would wait for the caller, who is about to wait for the turn."""
    callback = _current.get()
    if callback is None or callback.session is not session or callback.returned.is_set():
        return
    if not callback.blocks_turn(prompt):
        return
    if not _is_awaited_by(callback.tasks):
        if not callback.threaded:
            return
        with anyio.move_on_after(THREAD_GRACE_SECONDS):
            await callback.returned.wait()
            return
    raise SessionBusy("the session is waiting for this handler, hook or tool, so a turn cannot run: call prompt()")


def _is_awaited_by(tasks: set[int]) -> bool:
    """Whether the current task is one of `tasks`, or a task that one of them waits for."""
    waiters = [(task.id, task.parent_id) for task in anyio.get_running_tasks()]  # a task group's host is the parent
    if not on_trio():
        waiters += _asyncio_waiters()
    found = {anyio.get_current_task().id}
    while more := {waiter for task, waiter in waiters if task in found and waiter} - found:
        found |= more
    return not found.isdisjoint(tasks)


def _asyncio_waiters() -> Iterator[tuple[int, int]]:
    """Each task or future with one that waits for it. asyncio has no public record, so a missing field finds none."""
    import asyncio

    futures: list[Any] = list(asyncio.all_tasks())
    seen = set(futures)
    for future in futures:  # grows as it goes
        for done, _ in getattr(future, "_callbacks", None) or ():
            owner = getattr(done, "__self__", None)  # a task that awaits it, or a `TaskGroup`
            # `gather`, `shield`, `wait` and `wait_for` each pass the result on to a future of their own.
            held = [*getattr(done, "args", ()), *gc.get_referents(*(getattr(done, "__closure__", None) or ()))]
            for waiter in filter(asyncio.isfuture, [getattr(owner, "_parent_task", owner), *held]):
                yield id(future), id(waiter)
                if waiter not in seen:
                    seen.add(waiter)
                    futures.append(waiter)
