"""The conversation as teamster knows it, and the part of it that the current agent has yet to be sent."""

from collections.abc import Sequence
from uuid import uuid4

from teamster.model.events import ContextCompacted, ContextUsage, Event, HistoryChange, HistoryChanged
from teamster.store.transcript import ATTACHED_FILE, Transcript
from teamster.wire.adapter import PastTurn

PLACEHOLDER_PREFIX = "teamster:"
"""The start of the resume token of a conversation that no agent holds yet."""
CHARS_PER_TOKEN = 4
_TITLE_CHARS = 80


def title_from(prompt: str) -> str:
    prompt = prompt.partition(ATTACHED_FILE)[0].strip() or prompt
    return " ".join(prompt.lstrip()[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]


class Conversation:
    def __init__(self) -> None:
        self.transcript = Transcript()
        self.stored_token: str | None = None
        """The resume token from the store, if the agent being opened may still hold that conversation."""
        self.placeholder_token: str | None = None
        """The session's resume token from when a replay is scheduled until the agent has received the replay."""
        self.instructions = ""
        """To be sent with the next prompt, to an agent whose wire has no place for instructions."""
        self.notes: list[str] = []
        """To be sent with the next message."""
        self.context: ContextUsage | None = None
        """The agent's latest figure, until the history changes."""
        self._compacted_chars = 0
        """How much of the transcript the agent has compacted by itself."""
        self._native_turns: dict[str, list[PastTurn]] = {}
        """For each of our turns, the agent's own turns: one for each message that it was sent."""
        self._preamble_turn: str | None = None

    @property
    def has_history(self) -> bool:
        return bool(self.transcript.read_earlier or self.transcript.has_ended_turns)

    def reset_agent(self, instructions: str) -> None:
        """The agent has started an empty conversation of its own."""
        self.instructions, self.context, self._compacted_chars = instructions, None, 0
        self._native_turns, self._preamble_turn = {}, None

    def restore(self, stored: Sequence[Event]) -> None:
        """Load a stored session's events, and note for `auto_compact` how full they left the context."""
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
                    self.context, self._compacted_chars = None, 0

    def take_history_of(self, stored: "Conversation") -> None:
        self.transcript.take_over(stored.transcript)
        self._compacted_chars = stored._compacted_chars

    def schedule_replay(self, replay: bool) -> None:
        """Call before the launch, so that the token of the agent's empty conversation is never stored."""
        self.placeholder_token = f"{PLACEHOLDER_PREFIX}{uuid4()}" if replay else None

    def preamble(self, mid_turn: bool, context_limit: int | None) -> list[str]:
        """The instructions and replayed history to send ahead of the next prompt."""
        parts = [f"<instructions>\n{self.instructions}\n</instructions>"] if self.instructions else []
        if self.placeholder_token and (messages := self.transcript.messages(running=mid_turn)):
            from teamster.store.replay import BUDGET_CHARS, replay

            parts.append(replay(messages, context_limit * CHARS_PER_TOKEN // 2 if context_limit else BUDGET_CHARS))
        return parts

    def preamble_delivered(self, turn_id: str) -> None:
        if self.placeholder_token or self.instructions:
            self.placeholder_token, self.instructions, self._preamble_turn = None, "", turn_id

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def tokens_in_use(self) -> int:
        """The agent's figure, or else an estimate from the length of the messages."""
        if self.context:
            return self.context.used_tokens
        return max(self.transcript.characters() - self._compacted_chars, 0) // CHARS_PER_TOKEN

    def compacted_by_agent(self) -> None:
        self.context, self._compacted_chars = None, self.transcript.characters()

    def add_native_turn(self, turn_id: str, native: PastTurn) -> None:
        self._native_turns.setdefault(turn_id, []).append(native)

    def native_rollback_range(self, dropped: Sequence[str]) -> tuple[list[PastTurn], PastTurn | None] | None:
        """The agent's own ids for the dropped turns and for the last kept one.

        None if the agent does not hold those turns, or would lose the preamble along with them.
        """
        native = self._native_turns
        if self.placeholder_token or self._preamble_turn in dropped or not all(id in native for id in dropped):
            return None
        kept = [past for id, pasts in native.items() if id not in dropped for past in pasts]
        return [past for id in dropped for past in native[id]], kept[-1] if kept else None

    def forget(self, dropped: Sequence[str]) -> None:
        """The turns have left the history. The unsent notes were about them, and go too."""
        for id in dropped:
            self._native_turns.pop(id, None)
            self.context, self.notes = None, []
