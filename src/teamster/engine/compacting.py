"""Compaction for an agent that has none: it writes a summary, and a fresh process is told only that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from teamster.engine.aside import Aside
from teamster.engine.conversation import CHARS_PER_TOKEN
from teamster.engine.turn import new_id
from teamster.model.errors import TurnFailed
from teamster.model.events import CompactionStarted, ContextCompacted
from teamster.model.turns import StopReason
from teamster.wire.adapter import Message

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

SUMMARY_REQUEST = (
    "Write a summary of this conversation for whoever goes on with it, and who will see nothing else. Give the goal, "
    "the decisions, the files that were touched, what is done and what is left. Use no tools."
)


async def compact_by_summary(engine: Engine, automatic: bool) -> None:
    conversation, before, id = engine.conversation, engine.conversation.tokens_in_use(), new_id()
    if not conversation.transcript.messages(running=False) and not conversation.transcript.partial:
        raise TurnFailed("there is nothing to compact")
    engine.receive([CompactionStarted(automatic)])
    aside = engine.aside = Aside(engine.adapter, id)
    try:
        text = "\n\n".join([*conversation.lead(False, engine.options.context_limit), SUMMARY_REQUEST])
        engine.adapter.prompt(Message(id, text, literal=True))
        done = await aside.done.get()
    finally:
        engine.aside = None
    if done.stop == StopReason.FAILED:
        raise engine.failure(done.error)
    if done.stop != StopReason.COMPLETED or not (summary := "".join(aside.parts).strip()):
        raise TurnFailed(f"{engine.info.agent.id} wrote no summary")
    await engine.restart(anew=True, replay=True)
    engine.receive([ContextCompacted(before, len(summary) // CHARS_PER_TOKEN, automatic, summary)])
