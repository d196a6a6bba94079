"""What a session does between turns. Each operation returns once it has happened, and raises if it has not."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from teamster.engine import fitting
from teamster.engine.supervisor import Supervisor
from teamster.model import checks
from teamster.model.agents import Capability
from teamster.model.errors import InvalidConfiguration, InvalidRequest, ProtocolFailed, SessionBusy, TurnFailed
from teamster.model.events import HistoryChange, HistoryChanged
from teamster.wire.adapter import PastTurn

COMPACT_SECONDS = 600.0


class Operations:
    def __init__(self, engine: Supervisor) -> None:
        self._engine = engine
        self._configuring = anyio.Lock()
        self._compacting: anyio.CancelScope | None = None

    async def configure(self, id: object, value: object) -> None:
        engine = self._engine
        engine.check_open()
        if not isinstance(id, str) or not isinstance(value, str):
            raise InvalidConfiguration(f"a setting's id and value are strings, not {id!r} and {value!r}")
        if id == "permissions":
            with engine.command() as rules:
                engine.gate.mode = checks.check_option(id, value)
                rules.asking.reconsider()
            return

        async def change() -> None:
            async with self._configuring:
                while engine.rules.held:
                    await engine.changed.wait()
                with engine.holding():
                    await self._bounded(f"setting {id}", partial(engine.apply_setting, id, value))

        await engine.perform(change)

    async def compact(self) -> None:
        engine = self._engine

        async def compact() -> None:
            with anyio.CancelScope() as self._compacting:
                try:
                    return await self._bounded("compacting", engine.adapter.compact, COMPACT_SECONDS)
                finally:
                    self._compacting = None
            await engine.restart()  # the one way to stop it that every agent has
            raise TurnFailed("the compaction was cancelled")

        await self._when_idle(compact, Capability.COMPACT)

    def cancel(self) -> None:
        if self._compacting:
            self._compacting.cancel()

    async def rollback(self, turns: int, to: str | None, files: bool) -> None:
        engine = self._engine

        async def rollback() -> None:
            kept = _turns_kept(engine.past, turns, to)
            dropped = engine.past[kept:]
            if dropped:
                last_kept = engine.past[kept - 1] if kept else None
                await self._bounded("rolling back", partial(engine.adapter.rollback, dropped, last_kept, files))
                engine.receive([HistoryChanged(HistoryChange.ROLLBACK, tuple(turn.id for turn in dropped))])

        await self._when_idle(rollback, Capability.ROLLBACK, *([Capability.ROLLBACK_FILES] if files else []))

    async def clear(self) -> None:
        engine = self._engine

        async def clear() -> None:
            await engine.restart(fresh=True)
            engine.receive([HistoryChanged(HistoryChange.CLEAR)])

        await self._when_idle(clear)

    async def _when_idle(self, operation: Callable[[], Awaitable[None]], *needed: Capability) -> None:
        engine = self._engine
        engine.check_open()
        fitting.require(engine.info.agent.id, engine.info.details, *needed)

        async def held() -> None:
            if engine.rules.turn or engine.rules.queue or engine.rules.held:
                raise SessionBusy("the session is busy: wait for it, or cancel its turn")
            with engine.holding():
                await operation()

        await engine.perform(held)

    async def _bounded(self, doing: str, step: Callable[[], Awaitable[None]], seconds: float | None = None) -> None:
        engine = self._engine
        seconds = seconds or engine.options.handshake_timeout
        with anyio.move_on_after(seconds), engine.hub.waiting():
            return await step()
        await engine.restart()  # it might yet do it, behind our back
        raise ProtocolFailed(engine.info.agent.id, f"was still {doing} after {seconds:g} s, and was restarted")


def _turns_kept(past: list[PastTurn], turns: int, to: str | None) -> int:
    if to is not None:
        if turns != 1:
            raise InvalidRequest("give rollback either turns or to, not both")
        ids = [turn.id for turn in past]
        if to not in ids:
            raise InvalidRequest(f"{to!r} is not the id of a turn in this session's history")
        return ids.index(to) + 1
    if type(turns) is not int or not 0 < turns <= len(past):
        raise InvalidRequest(f"cannot roll back {turns!r} turns: this session knows of {len(past)}")
    return len(past) - turns
