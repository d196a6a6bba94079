"""The conversations that a runtime can replay without a store, by resume token."""

from __future__ import annotations

import gc
from weakref import WeakValueDictionary

from teamster.store.transcript import Transcript

RECENT_CHARACTERS = 16_000_000
_CONVERSATION_CHARACTERS = 16_000
"""Added to each conversation's size, which limits their number to 1,000."""
_MESSAGE_CHARACTERS = 200
"""Stands for the objects around a message's text."""


class Transcripts:
    """Those of the open sessions, of the latest closed ones, and of any `Session` that the application holds."""

    def __init__(self) -> None:
        self.open: dict[str, Transcript] = {}
        self._recent: dict[str, tuple[Transcript, int]] = {}
        """Each with its size, oldest first."""
        self._recent_size = 0
        self._held: WeakValueDictionary[str, Transcript] = WeakValueDictionary()

    def remove(self, key: str, transcript: Transcript) -> None:
        """The open session no longer goes by this key."""
        if self.open.get(key) is transcript:
            del self.open[key]

    def close(self, key: str, transcript: Transcript, stored: bool) -> None:
        """A stored conversation is not kept among the recent ones, so that `store.remove` leaves no copy."""
        self.remove(key, transcript)
        self._held[key] = transcript
        self._drop(key)
        if stored:
            return
        size = _size(transcript)
        while self._recent and self._recent_size + size > RECENT_CHARACTERS:
            self._drop(next(iter(self._recent)))
        self._recent[key] = transcript, size
        self._recent_size += size

    def closed(self, key: str) -> Transcript | None:
        if key in self._held and key not in self._recent:
            # A session that nobody holds lingers in reference cycles, and would be found only until the next
            # collection. Collecting now gives the same answer every time.
            gc.collect()
        return self._held.get(key)

    def _drop(self, key: str) -> None:
        if key in self._recent:
            self._recent_size -= self._recent.pop(key)[1]


def _size(transcript: Transcript) -> int:
    # A tool's `repr` covers its input, its output and its diffs.
    sizes = (len(each.text) + len(repr(each.tool)) + _MESSAGE_CHARACTERS for each in transcript.messages())
    return _CONVERSATION_CHARACTERS + sum(sizes)
