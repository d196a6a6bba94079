"""`sleep_after`, `max_awake` and `Session.sleep`: when a session gives up its agent's process, and gets it back."""

import math
from collections.abc import Sequence

import anyio

from teamster.engine.agent import AgentManager
from teamster.engine.awake import Rank
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import Context, Draft, Feature
from teamster.engine.state.turn import Phase, Turn
from teamster.model.errors import AuthRequired, NotInstalled, SessionBusy, SpawnFailed, TeamsterError
from teamster.model.events import Event, ToolUpdated
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.process import table
from teamster.process.leftovers import Span

_NEXT_PROMPT_SECONDS = 0.02
"""A session keeps its place for this long, since a prompt often follows `open` or a turn at once."""
SHARE_SECONDS = 10.0
"""After this long awake, a session no longer does, or one that is never left idle would keep others out."""
ANSWER_SECONDS = 5.0
"""A session keeps its place for this long while a request is open. After a sleep, its answer costs a new turn."""
LOOK_AGAIN_SECONDS = 5.0
"""No event tells when a process that a command left running has ended."""


class Sleep(Feature):
    def __init__(self, context: Context, dispatcher: Dispatcher, manager: AgentManager) -> None:
        super().__init__(context)
        self._dispatcher = dispatcher
        self._manager = manager
        self._place = manager.place
        self._active_at = self._awake_since = 0.0
        self._waiting_for_place: anyio.CancelScope | None = None
        self._failure: TeamsterError | None = None
        """Why the agent did not wake, for the turn that it was wanted for."""
        self._watching = False
        self._look_again_at = 0.0
        self._calls_began: dict[str, float] = {}
        self._commands: list[Span] = []
        """When the commands of the agent's present process ran."""

    async def start(self) -> None:
        await self._manager.take_place()

    async def opened(self) -> None:
        if self.context.options.sleep_after or self._place.limit.most:
            self._watching, self._active_at, self._place.rank = True, anyio.current_time(), self._rank
            self._awake_since = self._active_at
            self.context.spawn(self._watch)

    def observe(self, events: Sequence[Event]) -> None:
        if ToolUpdated in map(type, events):  # most batches hold only deltas, and need no loop in Python
            for event in events:
                if type(event) is ToolUpdated:
                    self._note_call(event.tool)
        if self._watching:
            self._active_at = anyio.current_time()
            rules = self._dispatcher.rules
            if rules.turn is None or rules.requests.open:  # background work, or another call, may have ended
                self._dispatcher.changed.notify()

    def _note_call(self, call: ToolCall) -> None:
        began = self._calls_began.setdefault(call.id, now := table.now())
        if call.status.final or call.status == ToolStatus.BACKGROUND:
            del self._calls_began[call.id]
            # Some agents do not show the commands of a subagent.
            if call.kind in (ToolKind.EXECUTE, ToolKind.SUBAGENT) and call.status != ToolStatus.DENIED:
                self._commands.append(Span(began, now))

    def agent_gone(self) -> None:
        self._commands, self._look_again_at = [], 0.0

    async def _left_running(self) -> str:
        """The names of the processes that a sleep would cut short."""
        try:
            found = await self.context.agent.link.left_running(self._commands)
        except (OSError, TeamsterError):  # out of descriptors, which a sleep frees, or the launcher is lost
            return ""
        return ", ".join(sorted({process.name or str(process.pid) for process in found}))

    def queue_changed(self) -> None:
        if self._dispatcher.rules.wants_agent:
            if self._waiting_for_place is None:
                self._waiting_for_place = anyio.CancelScope()
                self.context.spawn(self._wake_for_queue)
        elif self._waiting_for_place:
            self._waiting_for_place.cancel()

    async def _wake_for_queue(self) -> None:
        dispatcher, rules = self._dispatcher, self._dispatcher.rules
        while rules.wants_agent and not self.context.closing:
            with anyio.CancelScope() as self._waiting_for_place:
                await dispatcher.wait_until_not_held()
                if self.context.agent.asleep:
                    await self._manager.take_place()
            try:
                if rules.wants_agent and not self._waiting_for_place.cancel_called:
                    await self.context.perform(self._wake)
            except TeamsterError as error:
                with dispatcher.update():
                    if rules.wants_agent and not self.context.closing:
                        self._failure = error
                        rules.start_next()
        if self.context.agent.asleep and not rules.held:  # the prompt went just as the place came
            self._place.give_back()
        self._waiting_for_place = None

    async def _wake(self) -> None:
        try:
            await self._manager.wake()
        except (AuthRequired, NotInstalled, SpawnFailed) as error:
            if not await self._manager.replace_agent(error):
                raise

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is Phase.PREPARING and self.context.agent.asleep

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        if self.context.agent.asleep and self._failure:
            raise self._failure
        return draft

    async def sleep(self) -> None:
        rules = self._dispatcher.rules

        async def may_sleep() -> bool:
            left = await self._left_running()
            if reason := rules.work_under_way or (left and f"its agent has work running: {left}"):
                raise SessionBusy(f"the session cannot sleep, since {reason}")
            return True

        await self._manager.wait_while_falling_asleep()
        if reason := "it is waking" if rules.wants_agent else rules.reason_to_stay_awake:
            raise SessionBusy(f"the session cannot sleep, since {reason}")
        if not self.context.agent.asleep:
            await self._manager.sleep(may_sleep)

    async def _is_still_idle(self) -> bool:
        """A prompt that has come meanwhile keeps the session awake, unless another one is waiting for the place."""
        active_at = self._active_at
        if await self._left_running():
            self._look_again_at = anyio.current_time() + LOOK_AGAIN_SECONDS
            return False
        return not self._dispatcher.rules.work_under_way and (self._place.wanted or self._active_at == active_at)

    @property
    def _is_idle(self) -> bool:
        """A caller of `run` waits for its turn's result, so only `Session.sleep` may cut that turn short."""
        rules = self._dispatcher.rules
        unawaited = rules.turn is None or rules.turn.attended or rules.turn.prompt is None
        return unawaited and not (self.context.agent.asleep or rules.reason_to_stay_awake)

    @property
    def _keeps_place_until(self) -> float:
        seconds = _NEXT_PROMPT_SECONDS if self._active_at < self._awake_since + SHARE_SECONDS else 0
        seconds = ANSWER_SECONDS if self._dispatcher.rules.requests.open else seconds
        return max(self._active_at + seconds, self._look_again_at)

    def _rank(self) -> Rank | None:
        if not self._is_idle or anyio.current_time() < self._keeps_place_until:
            return None
        return bool(self._dispatcher.rules.requests.open), self._active_at

    async def _watch(self) -> None:
        place, changed = self._place, self._dispatcher.changed
        while True:
            if self.context.agent.asleep:
                await changed.wait()
                self._active_at = self._awake_since = anyio.current_time()
                continue
            if place.wanted and not self._rank():  # it got work before it could sleep
                place.wanted = False
            now, due = anyio.current_time(), self._active_at + (self.context.options.sleep_after or math.inf)
            due = max(due, self._look_again_at)
            place.limit.balance()
            if not self._is_idle:
                await changed.wait()
            elif place.wanted or now >= due:
                await self._manager.sleep(self._is_still_idle)
            else:
                yields_at = self._keeps_place_until if now < self._keeps_place_until else math.inf
                with anyio.CancelScope(deadline=min(due, yields_at)):
                    await changed.wait()

    async def slept(self) -> None:
        self._dispatcher.hub.empty_spare_buffers()

    def release(self) -> None:
        self._place.give_back()
