"""`auto_compact`: compacts a full context before the next prompt, so a finished conversation costs no summary."""

from collections.abc import Awaitable, Callable

from teamster.engine.feature import Context, Draft, Feature
from teamster.engine.state.turn import Phase, Turn
from teamster.model.agents import Capability
from teamster.model.errors import TeamsterError, UnsupportedFeature
from teamster.model.events import Diagnostic


class AutoCompaction(Feature):
    def __init__(self, context: Context, compact: Callable[[], Awaitable[None]]) -> None:
        super().__init__(context)
        self._compact = compact

    def check(self) -> None:
        agent = self.context.agent
        if not agent.options.context_limit and not agent.supports(Capability.CONTEXT_USAGE):
            raise UnsupportedFeature(agent.id, "auto_compact", "it reports no window, so give context_limit")

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        options, conversation = self.context.options, self.context.conversation
        window = options.context_limit or (conversation.context.window_tokens if conversation.context else None)
        if turn.phase is not Phase.PREPARING or conversation.placeholder_token or not (options.auto_compact and window):
            return False
        return conversation.tokens_in_use() >= options.auto_compact * window

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        try:
            if self.has_work(turn, draft):
                await self._compact()
        except TeamsterError as error:
            self.context.check_open()
            self.context.notify(Diagnostic("compaction_failed", f"the turn goes on uncompacted: {error}"))
        return draft
