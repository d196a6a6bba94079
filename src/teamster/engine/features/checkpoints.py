"""`checkpoints`: snapshots the project's files before and after each turn."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from teamster.engine.feature import Context, Draft, Feature
from teamster.engine.file_work import backups_of, finish_in_thread
from teamster.engine.state.turn import Phase, Turn
from teamster.model.errors import InvalidConfiguration, SessionClosed
from teamster.model.events import Diagnostic, Event
from teamster.model.history import Role
from teamster.store.checkpoints import Checkpoints
from teamster.store.files import digest, wrap_os_errors
from teamster.store.git import Stopped, find_git
from teamster.store.locations import checkpoint_folder
from teamster.store.removing import remove_folder
from teamster.store.snapshots import SIZE_LIMIT, Version

if TYPE_CHECKING:
    from teamster.engine.features.journal import Journal

END_GRACE_SECONDS = 2.0
"""How long a cancel or a close waits for the files at a turn's end. Past that, the next checkpoint stores them."""
_NAMES_SHOWN = 20


class Checkpointing(Feature):
    _checkpoints: Checkpoints

    def __init__(self, context: Context, journal: Journal | None) -> None:
        super().__init__(context)
        self._journal = journal
        self._started = False
        self._scratch: Path | None = None
        self._begun: str | None = None
        """The id of the turn that has its first snapshot and still needs its last."""
        self._reported_too_large: dict[str, Version] = {}

    async def start(self) -> None:
        options = self.context.options
        if find_git(str(options.cwd)) is None:
            raise InvalidConfiguration("checkpoints: git is not installed", option="checkpoints")
        folder = await finish_in_thread(self._find_folder)
        self._checkpoints = Checkpoints(options.cwd, folder, backups_of(options), self._own_files())
        self._started = True
        await finish_in_thread(self._checkpoints.recover, lambda: self.context.closing)

    def _find_folder(self) -> Path:
        options = self.context.options
        root = options.checkpoints if isinstance(options.checkpoints, Path) else None
        with wrap_os_errors(f"finding the checkpoints of {options.cwd}"):
            if options.store and self._journal:
                return checkpoint_folder(root, options.store.scope, self._journal.record_at_open, options.cwd)
            if root:
                return root / digest(None, self.context.session_id, str(options.cwd))
            self._scratch = Path(tempfile.mkdtemp(prefix="teamster-"))
            return self._scratch

    def _own_files(self) -> list[Path]:
        """What teamster itself writes during a turn. Any of it may lie in the project, and must not be rolled back."""
        options = self.context.options
        files = [options.record_wire] if options.record_wire else []
        if isinstance(database := getattr(options.store, "path", None), Path):
            files += [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm", "-locks")]
        return files

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is Phase.PREPARING or (turn.phase is Phase.FINISHING and self._begun == turn.id)

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        try:
            await finish_in_thread(self._checkpoints.watch, turn.id)
            with suppress(Stopped):  # the turn was cancelled, so the agent is sent nothing
                await finish_in_thread(self._checkpoints.begin, turn.id, partial(self._is_cancelled, turn))
                self._begun = turn.id
        finally:
            if self._begun != turn.id:
                self._checkpoints.stop_watching()
        return draft

    async def finish_turn(self, turn: Turn) -> None:
        if self._begun == turn.id:
            self._begun = None
            self.context.set_diff(turn, await self._end(turn.id, partial(self._is_cancelled, turn)))
            self._report_too_large()

    def observe(self, events: Sequence[Event]) -> None:
        """A turn whose agent was lost ends without `finish_turn`, and still needs its last snapshot."""
        if not self._begun:
            return
        if self.context.turn:
            self._checkpoints.mark_alive(self._begun)
        elif not self.context.closing:
            self.context.spawn(partial(self._end_lost_turn, self._begun))

    async def _end_lost_turn(self, turn_id: str) -> None:
        await self._end(turn_id, lambda: self.context.closing)
        if self._begun == turn_id:
            self._begun = None

    async def _end(self, turn_id: str, hurried: Callable[[], bool]) -> str | None:
        deadline = time.monotonic() + END_GRACE_SECONDS
        with suppress(Stopped):
            return await finish_in_thread(
                self._checkpoints.end, turn_id, lambda: hurried() and time.monotonic() >= deadline
            )
        return None

    def _is_cancelled(self, turn: Turn) -> bool:
        return turn.stopping is not None or self.context.closing

    def _report_too_large(self) -> None:
        """A file over the size limit is reported when it is first seen, and again when it has changed or gone."""
        before, self._reported_too_large = self._reported_too_large, self._checkpoints.too_large
        if paths := {path for path, _ in before.items() ^ self._reported_too_large.items()}:
            message = f"checkpoints leave out the content of files over {SIZE_LIMIT >> 20} MiB: {_listed(paths)}"
            self.context.notify(Diagnostic("checkpoint_skipped", message))

    async def diff(self, turn_ids: Sequence[str]) -> str:
        if self._begun and self._begun in turn_ids:  # its agent was lost, and its last snapshot is still due
            await self._end_lost_turn(self._begun)
        try:
            return await finish_in_thread(self._checkpoints.diff, turn_ids, lambda: self.context.closing)
        except Stopped:
            raise SessionClosed("the session was closed while its diff was made") from None

    def needs_agent(self, dropped: Sequence[str]) -> bool:
        """Whether the agent must undo the edits."""
        return False

    async def roll_back(
        self, dropped: Sequence[str], force: bool, forget: Callable[[bool], Awaitable[None]]
    ) -> Path | None:
        """Restores the files, and only then has the turns forgotten, so that a failure can be tried again."""
        checkpoints, messages = self._checkpoints, self.context.conversation.transcript.messages()
        answered = {message.turn_id for message in messages if message.role != Role.USER}
        # A host that died before a turn's checkpoint was taken had not sent its prompt.
        turn_ids = [id for id in dropped if id in answered or await finish_in_thread(checkpoints.has, id)]
        plan = await finish_in_thread(checkpoints.plan, turn_ids, force=force)
        backup = await finish_in_thread(checkpoints.restore, plan)
        try:
            await forget(False)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await finish_in_thread(plan.revert)
            raise
        if plan.left_out:
            message = f"the rollback left these as they are, having no copy of them: {_listed(plan.left_out)}"
            self.context.notify(Diagnostic("rollback_skipped", message))
        return backup

    async def close(self) -> None:
        if self._begun and not self._scratch:  # or someone else's later edits would count as that turn's
            await self._end(self._begun, lambda: True)

    def release(self) -> None:
        if self._started:
            self._checkpoints.stop_watching()
        if self._scratch:
            with suppress(OSError):
                remove_folder(self._scratch)


def _listed(paths: Collection[str]) -> str:
    more = f" and {len(paths) - _NAMES_SHOWN} more" if len(paths) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, sorted(paths)[:_NAMES_SHOWN])) + more
