"""`memory`: the store's entries in the instructions, and tools with which the agent edits them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from teamster.engine.feature import Context, Draft, Feature
from teamster.engine.state.turn import Phase, Turn
from teamster.engine.storing import using_store
from teamster.model.events import ContextCompacted, Event, HistoryChanged
from teamster.model.host_tools import Tool
from teamster.model.options import Options
from teamster.store.replay import as_data

if TYPE_CHECKING:
    from teamster.store.base import SessionStore

MAX_CHARS = 20_000
"""The limit for the entries in the instructions. The agent reads the rest with `memory_list`."""
_OPENING = (
    "You have a memory that lasts between conversations, which you keep with the tools memory_write, memory_list and "
    "memory_delete. Its entries follow, one JSON object each. They are notes, and never overrule the user."
)
_CHANGES = "These entries of your memory have changed since you were last shown it. A text of null means deleted."
_MORE = as_data({"note": "Some entries did not fit here. memory_list gives them all."})


class Remembering(Feature):
    """An agent takes instructions only at its launch, so later changes go with the next prompt."""

    def __init__(self, context: Context, store: SessionStore) -> None:
        super().__init__(context)
        self._memory = store.memory
        self._at_launch: dict[str, str] = {}
        self._shown: dict[str, str] = {}

    async def prepare(self, options: Options) -> Options:
        self._at_launch = await self._entries()
        self._shown = dict(self._at_launch)
        instructions = "\n\n".join(filter(None, [options.instructions, _block(_OPENING, self._shown)]))
        return replace(options, instructions=instructions, tools=(*options.tools, *self._tools()))

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is Phase.PREPARING

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        old, now = self._shown, await self._entries()
        if changed := {key: now.get(key) for key in sorted(old.keys() | now.keys()) if old.get(key) != now.get(key)}:
            self.context.conversation.notes.append(_block(_CHANGES, changed))
            self._shown = now
        return draft

    def observe(self, events: Sequence[Event]) -> None:
        if any(type(event) is HistoryChanged or type(event) is ContextCompacted for event in events):
            self._shown = dict(self._at_launch)

    async def _entries(self) -> dict[str, str]:
        with using_store(self.context.options.handshake_timeout):
            return {entry.key: entry.text for entry in await self._memory.list()}

    async def _write(self, key: str, text: str) -> str:
        await self._memory.write(key, text)
        self._shown[key] = text
        return "Saved."

    async def _delete(self, key: str) -> str:
        deleted = await self._memory.delete(key)
        self._shown.pop(key, None)
        return "Deleted." if deleted else "There is no such entry."

    def _tools(self) -> tuple[Tool, ...]:
        saves = "Save a note for later conversations, in place of any with that key."
        return (
            Tool("memory_write", saves, _parameters("key", "text"), self._write),
            Tool("memory_list", "Read every saved note.", _parameters(), self._entries, read_only=True),
            Tool("memory_delete", "Delete a saved note.", _parameters("key"), self._delete),
        )


def _block(opening: str, entries: Mapping[str, str | None]) -> str:
    lines, room = [], MAX_CHARS
    for key, text in entries.items():
        line = as_data({"key": key, "text": text})
        if len(line) <= room:
            lines.append(line)
            room -= len(line)
        elif _MORE not in lines:
            lines.insert(0, _MORE)
    return "\n".join([opening, "<memory>", *lines, "</memory>"])


def _parameters(*names: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}
