"""Without `checkpoints`: lets the agent roll files back itself, unless that would lose something it did not write."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from teamster.engine.feature import Context, Feature
from teamster.engine.file_work import backups_of, finish_in_thread
from teamster.engine.state.turn import Turn
from teamster.model.agents import Capability
from teamster.model.errors import RollbackConflict, TurnFailed, UnsupportedFeature
from teamster.model.events import Event, HistoryChange, HistoryChanged, ToolUpdated
from teamster.model.tools import ToolKind, ToolStatus, edited_paths

if TYPE_CHECKING:
    from teamster.store.agent_rollback import AgentRollback
    from teamster.store.turn_log import TurnLog


class GuardedRollback(Feature):
    _turn: Turn | None = None

    def __init__(self, context: Context, restart_with_replay: Callable[[], Awaitable[None]]) -> None:
        super().__init__(context)
        self._restart_with_replay = restart_with_replay
        self._edits: set[tuple[str, ...]] = set()
        """The paths that each edit has named, also in a subagent or between turns."""
        self._refused: dict[tuple[str, ...], tuple[AgentRollback, list[str]]] = {}
        """By the turns to drop: a rollback that was undone again, and the files that it would lose."""

    @cached_property
    def _log(self) -> TurnLog:
        from teamster.store.turn_log import TurnLog

        return TurnLog(self.context.options.cwd)

    def observe(self, events: Sequence[Event]) -> None:
        context = self.context
        for event in events if ToolUpdated in map(type, events) else ():  # most batches hold only deltas
            if type(event) is ToolUpdated and event.tool.status == ToolStatus.COMPLETED:
                self._edits.add(edited_paths(event.tool))
        if (turn := context.turn) is self._turn:
            return
        if self._turn:
            self._log.end(self._turn.tools.values())
        # A handoff or a fallback may bring an agent that has a file rollback, so every agent's turns are logged.
        self._turn = None if context.options.launcher else turn
        if self._turn:
            self._log.begin(self._turn.id)

    def needs_agent(self, dropped: Sequence[str]) -> bool:
        """Whether the agent must undo the edits. After a refused rollback, teamster can repeat what the agent did."""
        return tuple(dropped) not in self._refused

    async def roll_back(
        self, dropped: Sequence[str], force: bool, ask_agent: Callable[[bool], Awaitable[None]]
    ) -> Path | None:
        """`ask_agent` has the agent drop the turns, and if given True their files too. Returns the backup."""
        from teamster.store.agent_rollback import AgentRollback
        from teamster.store.turn_log import resolved

        context = self.context
        if context.options.launcher:
            self._check_nothing_changed(dropped)
            await ask_agent(False)
            return None
        if not self.needs_agent(dropped):
            rollback, losses = self._refused[tuple(dropped)]
            if not force:
                raise RollbackConflict(losses)
            backup = await finish_in_thread(rollback.redo)
            await ask_agent(False)
            return backup
        # After a resume, the agent also knows the files of earlier turns.
        earlier = (edited_paths(each.tool) for each in context.conversation.transcript.messages() if each.tool)
        reported = resolved((path for paths in (*self._edits, *earlier) for path in paths), context.options.cwd)
        turns = self._log.since(dropped[0])
        reported += [path for turn in turns for path in turn.written]
        rollback = AgentRollback(
            backups_of(context.options), turns, reported, context.agent.adapter.rolls_back_commands
        )
        if not force:
            rollback.check()
        await finish_in_thread(rollback.save)
        self._log.begin("")  # what the agent writes now is no edit of the user's
        try:
            await ask_agent(True)
        finally:  # also after a failure, since the agent may have done a part
            with anyio.CancelScope(shield=True):
                losses = await finish_in_thread(rollback.losses)
                if refused := losses and not force:
                    await finish_in_thread(rollback.undo)
                    backup = None
                else:
                    backup = await finish_in_thread(rollback.keep)
                self._log.end(also_track=rollback.changed_paths)
        if refused:
            self._refused[tuple(dropped)] = rollback, losses
            await self._refuse(dropped, losses)
        return backup

    async def _refuse(self, dropped: Sequence[str], losses: list[str]) -> None:
        """The files are back, but the agent has forgotten the turns. A replay gives them to a fresh process."""
        context = self.context
        if context.conversation.transcript.partial:  # a replay would lose the beginning
            context.emit(HistoryChanged(HistoryChange.ROLLBACK, tuple(dropped)))
            names = ", ".join(map(repr, losses))
            raise TurnFailed(f"the turns were rolled back, but not their files, since that would have lost {names}")
        await self._restart_with_replay()
        raise RollbackConflict(losses)

    def _check_nothing_changed(self, dropped: Sequence[str]) -> None:
        for message in self.context.conversation.transcript.messages():
            call = message.tool if message.turn_id in dropped else None
            if call and call.kind not in (ToolKind.READ, ToolKind.SEARCH) and call.status != ToolStatus.DENIED:
                reason = "with a launcher, teamster cannot save the files that it would remove or overwrite"
                raise UnsupportedFeature(self.context.agent.id, Capability.ROLLBACK_FILES, reason)
