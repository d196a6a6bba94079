"""The conversation as teamster knows it, and what the present agent has yet to be told of it."""

from __future__ import annotations

from collections.abc import Sequence
from uuid import uuid4

from teamster.model.events import ContextCompacted, ContextUsage, Event, HistoryChange, HistoryChanged
from teamster.model.history import Role
from teamster.store.transcript import Transcript
from teamster.wire.adapter import PastTurn

STAND_IN = "teamster:"
"""Begins the resume token of a conversation that no agent holds yet."""
CHARS_PER_TOKEN = 4


class Conversation:
    def __init__(self) -> None:
        self.transcript = Transcript()
        self.stand_in: str | None = None
        """The resume token while the agent is owed a replay."""
        self.instructions = ""
        """Owed to an agent whose wire has no place for them."""
        self.notes: list[str] = []
        """To go with the next message."""
        self.context: ContextUsage | None = None
        """The agent's latest figure, until the history changes."""
        self.compacted_chars = 0
        """How much of the transcript the agent has compacted by itself."""
        self._answered: dict[str, list[PastTurn]] = {}
        self._briefed_in: str | None = None

    def begin_anew(self, instructions: str) -> None:
        """The agent has started a conversation of its own that is empty."""
        self.instructions, self.context, self.compacted_chars = instructions, None, 0
        self._answered, self._briefed_in = {}, None

    def take_up(self, stored: Sequence[Event]) -> None:
        """An earlier process had this conversation, and `auto_compact` needs to know how full it left the context."""
        for event in stored:
            self.transcript.observe((event,))
            match event:
                case ContextUsage(parent_tool_id=None):
                    self.context = event
                case ContextCompacted(parent_tool_id=None, summary=None):
                    self.compacted_by_agent()
                case HistoryChanged(change=HistoryChange.ROLLBACK):
                    self.context = None
                case ContextCompacted(parent_tool_id=None) | HistoryChanged():
                    self.context, self.compacted_chars = None, 0

    def owe_replay(self, replay: bool) -> None:
        """Comes before the launch, so that the token of a conversation that is still empty is never stored."""
        self.stand_in = f"{STAND_IN}{uuid4()}" if replay else None

    def lead(self, mid_turn: bool, context_limit: int | None) -> list[str]:
        """What must come before the next message."""
        parts = [f"<instructions>\n{self.instructions}\n</instructions>"] if self.instructions else []
        if self.stand_in and (messages := self.transcript.messages(running=mid_turn)):
            from teamster.store.replay import BUDGET_CHARS, replay

            parts.append(replay(messages, context_limit * CHARS_PER_TOKEN // 2 if context_limit else BUDGET_CHARS))
        return parts

    def tokens_in_use(self) -> int:
        """The agent's figure, or else an estimate from the length of the messages."""
        if self.context:
            return self.context.used_tokens
        return max(self._characters() - self.compacted_chars, 0) // CHARS_PER_TOKEN

    def compacted_by_agent(self) -> None:
        self.context, self.compacted_chars = None, self._characters()

    def _characters(self) -> int:
        characters = 0
        for message in self.transcript.messages(running=False):
            tool = message.tool
            characters = 0 if message.role == Role.SUMMARY else characters
            characters += len(message.text) + (len(tool.output or "") + len(str(tool.input)) if tool else 0)
        return characters

    def briefed(self, turn_id: str) -> None:
        """The lead has reached the model."""
        if self.stand_in or self.instructions:
            self.stand_in, self.instructions, self._briefed_in = None, "", turn_id

    def answered(self, turn_id: str, past: PastTurn) -> None:
        self._answered.setdefault(turn_id, []).append(past)

    def as_the_agent_saw(self, dropped: Sequence[str]) -> tuple[list[PastTurn], PastTurn | None] | None:
        """Those turns, and the last before them. None if the agent could not undo them and leave the rest."""
        if self.stand_in or self._briefed_in in dropped or not all(id in self._answered for id in dropped):
            return None
        kept = [past for id, pasts in self._answered.items() if id not in dropped for past in pasts]
        return [past for id in dropped for past in self._answered[id]], kept[-1] if kept else None

    def forget(self, dropped: Sequence[str]) -> None:
        for id in dropped:
            self._answered.pop(id, None)
            self.context = None
