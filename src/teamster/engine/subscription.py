"""A further reader of a stored session."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Self

import anyio.lowlevel

from teamster.model.errors import SessionClosed
from teamster.model.events import Event

if TYPE_CHECKING:
    from teamster.engine.features.journal import Journal


class Subscription:
    """The stored events, then the live ones. It reads from the store, so it holds up nobody and needs no closing."""

    def __init__(self, journal: Journal, after: int) -> None:
        self._journal = journal
        self._after = after
        self._unread: AsyncIterator[Event] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        journal = self._journal
        while True:
            await anyio.lowlevel.checkpoint_if_cancelled()
            if self._after < journal.saved:
                self._unread = self._unread or journal.store.events(journal.engine.rules.out.session_id, self._after)
                known = journal.saved
                if event := await anext(self._unread, None):
                    self._after = event.sequence
                    return event
                self._after = max(self._after, known)
            elif not journal.closed:
                await journal.progress.wait()
            else:
                error = journal.failure or journal.engine.ending
                raise StopAsyncIteration if error is None or isinstance(error, SessionClosed) else copy.copy(error)
