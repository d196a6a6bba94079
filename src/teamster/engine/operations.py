"""What a session does between turns. Each operation returns once it has happened, and raises if it has not."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from teamster.engine import fitting, remote_fitting
from teamster.engine.conductor import conducting
from teamster.engine.consulting import inside
from teamster.engine.features import add_feature
from teamster.engine.features.agent_rollback import GuardedRollback
from teamster.engine.file_work import backups_of, finish_in_thread
from teamster.model import checks
from teamster.model.agents import Agent, Capability
from teamster.model.checks import as_history, check_argument
from teamster.model.errors import (
    InvalidConfiguration,
    InvalidRequest,
    ProtocolFailed,
    SessionBusy,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.events import HistoryChange, HistoryChanged
from teamster.model.history import HistoryMessage
from teamster.model.options import Permissions, Purpose, StrPath
from teamster.model.values import as_flag, as_path

if TYPE_CHECKING:
    from teamster.engine.engine import Engine
    from teamster.store.backups import Backups

_Value = TypeVar("_Value")
COMPACT_SECONDS = 600.0


class Operations:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._configuring = anyio.Lock()
        self._compacting: anyio.CancelScope | None = None

    @property
    def in_command(self) -> bool:
        """The caller is part of the running turn, and the agent has been sent nothing: a slash command, or a hook."""
        turn = conducting.get()
        return turn is not None and turn is self._engine.rules.turn and turn.local

    async def configure(self, id: object, value: object) -> None:
        engine = self._engine
        engine.check_open()
        if not isinstance(id, str) or not isinstance(value, str):
            raise InvalidConfiguration(f"a setting's id and value are strings, not {id!r} and {value!r}")
        if id == "permissions":
            await self._set_permissions(checks.check_option(id, value))
            return

        async def change() -> None:
            async with self._configuring:
                while engine.rules.held:
                    await engine.changed.wait()
                with engine.holding():
                    await self._bounded(f"setting {id}", partial(engine.apply_setting, id, value))

        await engine.perform(change)
        await engine.outlet.drained()

    async def _set_permissions(self, mode: Permissions) -> None:
        engine = self._engine
        if engine.options.launcher:
            remote_fitting.check_mode(engine.info.agent.id, mode)
        if mode.forbids_changes and not engine.options.guarded:
            await self._when_idle(partial(self._relaunch_guarded, mode))
        if mode.forbids_changes:
            fitting.check_gated(engine.info.agent.id, engine.info.details, engine.options, mode)
        with engine.command() as rules:
            engine.gate.mode = mode
            rules.asking.reconsider()

    async def _relaunch_guarded(self, mode: Permissions) -> None:
        """As it was launched, the user's own settings may let it make changes unasked."""
        engine = self._engine
        given, before = {**engine.binding.given, "permissions": mode}, engine.gate.mode
        binding = engine.surroundings.bind(engine.binding.agent, Purpose.SESSION, engine.options.cwd, given)
        engine.gate.mode = mode
        try:
            await engine.rebind([binding], resume=True)
        except BaseException:
            engine.gate.mode = before
            raise
        engine.given["permissions"] = mode  # so that every later agent is launched guarded too
        add_feature(engine, "planning.Planning")

    async def compact(self, automatic: bool = False) -> None:
        engine = self._engine

        async def compact() -> None:
            from teamster.engine.compacting import compact_by_summary

            native = Capability.COMPACT in engine.info.details.capabilities.native and not engine.conversation.stand_in
            step = engine.adapter.compact if native else partial(compact_by_summary, engine, automatic)
            with anyio.CancelScope() as self._compacting:
                engine.compacting_unasked = automatic
                try:
                    return await self._bounded("compacting", step, COMPACT_SECONDS)
                finally:
                    self._compacting, engine.compacting_unasked = None, False
            await engine.restart()  # the one way to stop it that every agent has
            raise TurnFailed("the compaction was cancelled")

        await self._when_idle(compact)

    def cancel(self) -> None:
        if self._compacting:
            self._compacting.cancel()

    async def rollback(self, turns: int, to: str | None, files: bool, force: bool) -> Path | None:
        engine = self._engine
        engine.check_open()
        check_argument("files", as_flag, files)
        if check_argument("force", as_flag, force) and not files:
            raise InvalidRequest("force overwrites files, so it needs files=True")
        if files and not engine.info.details.capabilities.supports(Capability.ROLLBACK_FILES):
            raise UnsupportedFeature(engine.info.agent.id, Capability.ROLLBACK_FILES, "open it with checkpoints=True")

        async def rollback() -> Path | None:
            known = engine.conversation.transcript.turn_ids()
            if not (dropped := known[_turns_kept(known, turns, to) :]):
                return None
            by_agent = (
                files and not engine.options.checkpoints and not engine.feature(GuardedRollback).was_refused(dropped)
            )
            forget = self._way_to_forget(dropped, with_files=by_agent)
            backup = None
            if not files:
                await forget(False)
            elif engine.options.checkpoints:
                from teamster.engine.features.checkpoints import Checkpointing

                backup = await engine.feature(Checkpointing).roll_back(dropped, force, partial(forget, False))
            else:
                backup = await engine.feature(GuardedRollback).roll_back(dropped, force, forget)
            engine.receive([HistoryChanged(HistoryChange.ROLLBACK, tuple(dropped))])
            return backup

        return await self._when_idle(rollback)

    async def backups(self) -> list[Path]:
        return await finish_in_thread(self._backups().newest_first)

    async def restore_backup(self, backup: StrPath | None) -> Path | None:
        chosen = None if backup is None else check_argument("backup", as_path, backup)
        return await self._when_idle(partial(finish_in_thread, self._backups().restore, chosen))

    def _backups(self) -> Backups:
        engine = self._engine
        engine.check_open()
        if engine.options.launcher:
            raise UnsupportedFeature(
                engine.info.agent.id, "backups", "with a launcher, the files are not on this machine"
            )
        return backups_of(engine.options)

    async def diff(self) -> str:
        from teamster.engine.features.checkpoints import Checkpointing

        engine = self._engine
        engine.check_open()
        if not engine.options.checkpoints:
            raise UnsupportedFeature(engine.info.agent.id, "diff", "open it with checkpoints=True")
        await self._let_turn_stop()
        return await engine.feature(Checkpointing).diff(engine.conversation.transcript.turn_ids())

    def _way_to_forget(self, dropped: Sequence[str], with_files: bool) -> Callable[[bool], Awaitable[None]]:
        """A function that has the agent drop the turns, and if given True their files. Raises if there is none."""
        engine = self._engine
        seen = engine.conversation.as_the_agent_saw(dropped)
        if not seen or Capability.ROLLBACK not in engine.info.details.capabilities.native:
            return self._way_to_replay(dropped, with_files)

        async def forget(files: bool) -> None:
            try:
                await self._bounded("rolling back", partial(engine.adapter.rollback, *seen, files))
            except UnsupportedFeature as error:  # the agent cannot reach those turns, as after a compaction
                if error.feature != Capability.ROLLBACK:
                    raise
                await self._way_to_replay(dropped, files)(files)

        return forget

    def _way_to_replay(self, dropped: Sequence[str], with_files: bool) -> Callable[[bool], Awaitable[None]]:
        """The same, by telling the kept turns to a fresh process."""
        engine = self._engine
        agent, conversation = engine.info.agent.id, engine.conversation
        if with_files:
            raise UnsupportedFeature(agent, Capability.ROLLBACK_FILES, "those turns need checkpoints=True")
        if conversation.transcript.partial:
            raise UnsupportedFeature(
                agent, Capability.ROLLBACK, "what came before the resume would be lost; use a store"
            )
        replay = conversation.transcript.messages(False)[0].turn_id not in dropped
        return lambda _: engine.restart(anew=True, replay=replay)

    async def clear(self, history: Sequence[HistoryMessage]) -> None:
        engine = self._engine
        messages = check_argument("history", as_history, history)

        async def clear() -> None:
            await engine.restart(anew=True, replay=bool(messages))
            cleared = HistoryChanged(HistoryChange.CLEAR)
            engine.receive([replace(cleared, change=HistoryChange.LOADED, messages=messages) if messages else cleared])

        await self._when_idle(clear)

    async def handoff(self, agent: Agent | str, options: Mapping[str, Any]) -> None:
        engine = self._engine
        engine.check_open()
        await self._when_idle(partial(engine.hand_off, [engine.bind(agent, options)]))

    async def _when_idle(self, operation: Callable[[], Awaitable[_Value]]) -> _Value:
        """A slash command of ours is a turn, and may do these while the agent has been sent nothing."""
        engine, in_command = self._engine, self.in_command

        async def held() -> _Value:
            rules = engine.rules
            if rules.held or (not in_command and (rules.turn or rules.queue)):
                raise SessionBusy("the session is busy: wait for it, or cancel its turn")
            with engine.holding():
                return await operation()

        await self._let_turn_stop()
        result = await engine.perform(held)
        await engine.outlet.drained()
        return result

    async def _let_turn_stop(self) -> None:
        """A cancelled `run` leaves at once, a little before its turn has ended."""
        engine, turn = self._engine, self._engine.rules.turn
        while turn and turn.stopping and turn.result is None and inside.get() is not engine:
            await engine.changed.wait()

    async def _bounded(self, doing: str, step: Callable[[], Awaitable[None]], seconds: float | None = None) -> None:
        engine = self._engine
        seconds = seconds or engine.options.handshake_timeout
        with anyio.move_on_after(seconds), engine.hub.waiting():
            return await step()
        await engine.restart()  # it might yet do it, behind our back
        raise ProtocolFailed(engine.info.agent.id, f"was still {doing} after {seconds:g} s, and was restarted")


def _turns_kept(past: list[str], turns: int, to: str | None) -> int:
    if to is not None:
        if turns != 1:
            raise InvalidRequest("give rollback either turns or to, not both")
        if to not in past:
            raise InvalidRequest(f"{to!r} is not the id of a turn in this session's history")
        return past.index(to) + 1
    if type(turns) is not int or not 0 < turns <= len(past):
        raise InvalidRequest(f"cannot roll back {turns!r} turns: this session knows of {len(past)}")
    return len(past) - turns
