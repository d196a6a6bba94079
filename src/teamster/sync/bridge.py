"""Carries blocking calls to an event loop in a daemon thread."""

import contextlib
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from typing import Generic, ParamSpec, TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from teamster.engine.reentry import note_blocking_call
from teamster.model.errors import SessionClosed

_INTERRUPT_SECONDS = 0.1

_Params = ParamSpec("_Params")
_Value = TypeVar("_Value")


class Bridge:
    """Runs calls on the loop's thread. After `release`, each call gets a short-lived loop, and so still works."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._loop: _Loop | None = _Loop()
        self._calls = 0
        self._released = False

    @property
    def forked(self) -> bool:
        """True in a forked child, which has a copy of this object but not the loop's thread."""
        return os.getpid() != self._pid

    def wait(
        self, function: Callable[_Params, Awaitable[_Value]], /, *args: _Params.args, **keywords: _Params.kwargs
    ) -> _Value:
        """Await `function` on the loop. An interrupt, such as Ctrl-C, cancels it and waits for its clean-up."""
        if self.forked:
            raise SessionClosed("this runtime belongs to the parent process; make a new one after a fork")
        call = _Call(functools.partial(function, *args, **keywords))
        with self._portal() as portal:
            try:
                done = portal.start_task_soon(call.run)
                while os.name == "nt" and not done.done():  # there, Ctrl-C does not end a wait for a lock
                    wait([done], _INTERRUPT_SECONDS)
                done.result()
            except BaseException as error:
                if isinstance(error, CancelledError) and self._released:
                    raise SystemExit from None  # `abort` ended the loop: a daemon thread stops without a traceback
                portal.call(call.cancel)
                raise
        return call.value

    def call(self, function: Callable[_Params, _Value], /, *args: _Params.args, **keywords: _Params.kwargs) -> _Value:
        """Call a plain function on the loop, since the engine's state is not safe to touch from another thread."""

        async def on_loop() -> _Value:
            return function(*args, **keywords)

        return self.wait(on_loop)

    def release(self) -> None:
        """End the loop once the calls in progress have returned."""
        with self._portal():
            self._released = True

    def abort(self) -> None:
        """End the loop now, cancelling all that runs on it."""
        with self._lock:
            loop, self._loop, self._released = self._loop, None, True
        if loop:
            loop.stop()

    @contextlib.contextmanager
    def _portal(self) -> Iterator[BlockingPortal]:
        with self._lock:
            loop = self._loop = self._loop or _Loop()
            self._calls += 1
        try:
            yield loop.portal
        finally:
            with self._lock:
                self._calls -= 1
                if last := self._released and not self._calls and self._loop is loop:
                    self._loop = None
            if last:
                loop.stop()


class _Loop:
    """An event loop in a daemon thread. The clean-up of anyio's `start_blocking_portal` would hang a forked child."""

    def __init__(self) -> None:
        self._started: Future[BlockingPortal] = Future()
        self._thread = threading.Thread(target=self._run, name="teamster", daemon=True)
        self._thread.start()
        self.portal = self._started.result()

    def stop(self) -> None:
        self.portal.call(self.portal.stop, True)
        self._thread.join()

    def _run(self) -> None:
        try:
            anyio.run(self._serve)
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _serve(self) -> None:
        async with BlockingPortal() as portal:
            self._started.set_result(portal)
            await portal.sleep_until_stopped()


class _Call(Generic[_Value]):
    """One cancellable call. A portal's future misses an interrupt during its start, and cannot await its clean-up."""

    value: _Value

    def __init__(self, work: Callable[[], Awaitable[_Value]]) -> None:
        self._work = work
        self._cancelled = False
        self._running: tuple[anyio.CancelScope, anyio.Event] | None = None

    async def run(self) -> None:
        if self._cancelled:
            return
        note_blocking_call()
        scope, ended = self._running = anyio.CancelScope(), anyio.Event()
        try:
            with scope:
                self.value = await self._work()
        finally:
            ended.set()

    async def cancel(self) -> None:
        self._cancelled = True
        if self._running:
            scope, ended = self._running
            scope.cancel()
            await ended.wait()
