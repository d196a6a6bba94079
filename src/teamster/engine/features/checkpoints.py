"""`checkpoints`: notes the project's files around each turn."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio.to_thread

from teamster.engine.feature import Draft, Feature
from teamster.engine.turn import Turn
from teamster.model.errors import InvalidConfiguration
from teamster.model.events import Event
from teamster.store.checkpoints import Checkpoints, Restore

_Value = TypeVar("_Value")


class Checkpointing(Feature):
    conducts = True
    _checkpoints: Checkpoints
    _scratch: Path | None = None
    _begun: str | None = None

    async def start(self) -> None:
        options = self.engine.options
        if shutil.which("git") is None:
            raise InvalidConfiguration("checkpoints: git is not installed", option="checkpoints")
        name = repr((options.store and options.store.scope, self.engine.rules.out.session_id, str(options.cwd)))
        digest = hashlib.sha256(name.encode()).hexdigest()[:32]
        if isinstance(options.checkpoints, Path):
            shadow = options.checkpoints / digest
        elif options.store:
            import platformdirs

            shadow = platformdirs.user_state_path("teamster") / "checkpoints" / digest
        else:
            shadow = self._scratch = Path(tempfile.mkdtemp(prefix="teamster-"))
        self._checkpoints = Checkpoints(options.cwd, shadow)
        await _blocking(self._checkpoints.recover)

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        await _blocking(partial(self._checkpoints.begin, turn.id))
        self._begun = turn.id
        return draft

    async def finish_turn(self, turn: Turn) -> None:
        if self._begun == turn.id:
            self._begun = None
            turn.diff = await _blocking(partial(self._checkpoints.end, turn.id))

    def observe(self, events: Sequence[Event]) -> None:
        """A turn whose agent had to be restarted has no `finish_turn`."""
        if self._begun and self.engine.rules.turn is None and not self.engine.ending:
            self.engine.spawn(partial(self._end_cut_turn, self._begun))

    async def _end_cut_turn(self, turn_id: str) -> None:
        await _blocking(partial(self._checkpoints.end, turn_id))
        if self._begun == turn_id:
            self._begun = None

    async def diff(self, turn_ids: Sequence[str]) -> str:
        return await _blocking(partial(self._checkpoints.diff, turn_ids))

    async def plan(self, turn_ids: Sequence[str]) -> Restore:
        return await _blocking(partial(self._checkpoints.plan, turn_ids))

    async def restore(self, plan: Restore) -> None:
        await _blocking(partial(self._checkpoints.restore, plan))

    async def close(self) -> None:
        if self._begun and not self._scratch:  # or later edits by someone else would count as that turn's
            await _blocking(partial(self._checkpoints.end, self._begun))

    def release(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)


async def _blocking(work: Callable[[], _Value]) -> _Value:
    """A cancel waits for it, so that no restore is left half done."""
    return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
