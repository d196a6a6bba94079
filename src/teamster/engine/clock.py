"""A turn's timers: silence, `turn_timeout`, and the patience for a cancel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import anyio

from teamster.engine.turn import Turn
from teamster.model.events import Diagnostic
from teamster.model.turns import StopReason

if TYPE_CHECKING:
    from teamster.engine.driver import Driver

INTERRUPT_AGAIN_SECONDS = 0.5
CANCEL_GRACE_SECONDS = 5.0


async def watch_turn(driver: Driver, turn: Turn) -> None:
    time_left = driver.options.turn_timeout or math.inf
    while turn.result is None:  # a fallback takes a stopping turn up again
        time_left = await _until_stopping(driver, turn, time_left)
        await _insist(driver, turn)
        while turn.result is None and turn.stopping:
            await driver.changed.wait()


async def _insist(driver: Driver, turn: Turn) -> None:
    def waiting() -> bool:
        return turn.result is None and turn.with_agent and turn.stopping is not None

    with driver.hub.waiting(), anyio.move_on_after(CANCEL_GRACE_SECONDS):
        while waiting():
            with anyio.move_on_after(INTERRUPT_AGAIN_SECONDS):
                while waiting():
                    await driver.changed.wait()
            if waiting():
                driver.adapter.interrupt()  # one sent right behind its prompt can be acknowledged and forgotten
    if waiting() and not driver.ending:
        driver.notify(Diagnostic("cancel_ignored", "the agent ignored the cancel, so it is being restarted"))
        await driver.restart()


async def _until_stopping(driver: Driver, turn: Turn, time_left: float) -> float:
    rules = driver.rules
    stall_after = driver.options.stall_after or math.inf
    quiet_since = anyio.current_time()
    reported = False
    while turn.result is None and turn.stopping is None:
        began = anyio.current_time()
        asking = bool(rules.requests)
        until_stall = stall_after if reported else quiet_since + stall_after - began
        with anyio.move_on_after(math.inf if asking else min(time_left, until_stall)):
            await driver.changed.wait()
        now = anyio.current_time()
        time_left -= 0 if asking else now - began
        heard = now if asking or not turn.with_agent or rules.work.busy or driver.hub.full else driver.last_heard
        if heard > quiet_since:
            quiet_since, reported = heard, False
        if turn.result is not None:
            break
        if time_left <= 0:
            driver.stop_turn(StopReason.LIMIT)
        elif not reported and now - quiet_since >= stall_after:
            reported = True
            driver.notify(Diagnostic("stalled", f"the agent has been silent for {stall_after:g} s"))
    return time_left
