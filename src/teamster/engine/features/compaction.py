"""`auto_compact`."""

from __future__ import annotations

from teamster.engine.feature import Draft, Feature
from teamster.engine.turn import Turn
from teamster.model.agents import Capability
from teamster.model.errors import TeamsterError, UnsupportedFeature
from teamster.model.events import Diagnostic


class AutoCompaction(Feature):
    """It waits for the next prompt, so a conversation that has ended costs no summary."""

    conducts = True

    def check(self) -> None:
        engine = self.engine
        if not engine.options.context_limit and not engine.info.details.capabilities.supports(Capability.CONTEXT_USAGE):
            raise UnsupportedFeature(
                engine.info.agent.id, "auto_compact", "it reports no window, so give context_limit"
            )

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        engine = self.engine
        share, context = engine.options.auto_compact, engine.conversation.context
        window = engine.options.context_limit or (context.window_tokens if context else None)
        if (
            engine.conversation.stand_in
            or not (share and window)
            or engine.conversation.tokens_in_use() < share * window
        ):
            return draft
        try:
            await engine.operations.compact(automatic=True)
        except TeamsterError as error:
            engine.check_open()
            engine.notify(Diagnostic("compaction_failed", f"the turn goes on uncompacted: {error}"))
        return draft
