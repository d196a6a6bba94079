"""The hooks that hear of what has happened. They run in order, in one task, and never hold up the agent's output."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from teamster.control.calling import CallbackFailed
from teamster.engine.conductor import further
from teamster.engine.feature import Draft, Feature, Halt
from teamster.engine.features.hooks import HOOK_FAILED, call_hook, context
from teamster.engine.reentry import calling
from teamster.engine.turn import Turn
from teamster.engine.waiting import Wakeup
from teamster.model import events, hooks
from teamster.model.errors import SessionClosed
from teamster.model.hooks import Block, HookContext
from teamster.model.requests import QuestionRequest
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

MAX_BLOCKED_STOPS = 8
_ENDINGS = {
    ToolStatus.COMPLETED: "post_tool_use",
    ToolStatus.FAILED: "post_tool_use_failure",
    ToolStatus.CANCELLED: "post_tool_use_failure",
    ToolStatus.DENIED: "permission_denied",
}


class Watchers(Feature):
    conducts = True

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._due: deque[HookContext] = deque()
        self._progress = Wakeup()
        self._ended: dict[tuple[str | None, str], bool] = {}
        """The calls seen so far, and whether their end has been told."""
        self._blocked = 0
        self._opened = False
        self._error_told = False

    async def opened(self) -> None:
        self._opened = True

    def observe(self, batch: Sequence[events.Event]) -> None:
        for event in batch:
            if type(event) is not events.TextDelta:
                self._observe(event)

    def _observe(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted():
                self._blocked = 0
                self._ended = dict(list(self._ended.items())[-1024:])
            case events.HistoryChanged(change=events.HistoryChange.HANDOFF):
                self._ended.clear()  # this agent may use its forerunner's ids
            case events.ToolUpdated(tool):
                self._tool(tool, event.turn_id)
            case events.CompactionStarted(automatic):
                self._fire(hooks.CompactContext, "pre_compact", automatic=automatic)
            case events.ContextCompacted(before, after, automatic):
                self._fire(
                    hooks.CompactContext, "post_compact", automatic=automatic, tokens_before=before, tokens_after=after
                )
            case events.RequestOpened(QuestionRequest(questions=questions)):
                self._notify(f"The agent asks: {' '.join(question.text for question in questions)}")
            case events.RequestOpened(request) if request.tool:
                self._notify(f"The agent needs permission: {request.tool.title}")
            case events.Retrying(error):
                self._notify(f"The agent is retrying: {error.message}")
            case events.Diagnostic(code, message, events.DiagnosticLevel.WARNING) if code != HOOK_FAILED:
                self._notify(message)
            case events.TurnEnded(stop=StopReason.FAILED, error=TurnError() as error):
                self._error_told = self.engine.ending is not None
                self._fire(hooks.ErrorContext, "error", error=error, turn_id=event.turn_id)

    def _notify(self, message: str) -> None:
        self._fire(hooks.NotificationContext, "notification", message=message)

    def _tool(self, tool: ToolCall, turn_id: str | None) -> None:
        told = self._ended.get((turn_id, tool.id))
        self._ended[turn_id, tool.id] = told or tool.status.final
        if told is None and tool.kind == ToolKind.SUBAGENT:
            self._fire(hooks.ToolContext, "subagent_start", tool=tool, turn_id=turn_id)
        if told or not tool.status.final:
            return
        self._fire(hooks.ToolContext, _ENDINGS[tool.status], tool=tool, turn_id=turn_id)
        if tool.kind == ToolKind.SUBAGENT:
            self._fire(hooks.ToolContext, "subagent_stop", tool=tool, turn_id=turn_id)
        if tool.status == ToolStatus.COMPLETED and tool.kind in (ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE):
            named = (*tool.paths, *(diff.path for diff in tool.diffs))
            for path in dict.fromkeys(str(self.engine.options.cwd / path) for path in named):
                self._fire(hooks.FileContext, "file_changed", path=path, tool=tool, turn_id=turn_id)

    def _fire(self, kind: type[HookContext], hook: str, **fields: Any) -> None:
        if hook in self.engine.options.hooks:
            self._due.append(context(self.engine, kind, hook, **fields))
            if len(self._due) == 1:
                self.engine.spawn(self._work)

    async def _work(self) -> None:
        while self._due:
            about = self._due[0]
            for function in self.engine.options.hooks[about.hook]:
                with contextlib.suppress(CallbackFailed), calling(self.engine, [function], self._holds_up):
                    await call_hook(self.engine, function, about)
            self._due.popleft()
        self._progress.notify()

    def _holds_up(self, prompt: str) -> bool:
        """Every turn that reaches the agent waits for these hooks before it ends. A Python command need not."""
        turn, name = self.engine.rules.turn, "".join(prompt.split(maxsplit=1)[:1])
        return turn is not None or all(name != f"/{command.name}" for command in self.engine.options.commands)

    async def _caught_up(self) -> None:
        while self._due:
            await self._progress.wait()

    async def after_answer(self, turn: Turn, done: TurnDone) -> Draft | None:
        await self._caught_up()
        for function in self.engine.options.hooks.get("stop", ()) if done.stop == StopReason.COMPLETED else ():
            about = context(self.engine, hooks.StopContext, "stop", text=turn.last_message, blocked=self._blocked)
            # A hook that fails lets the turn stop: to go on would be to spend without end.
            with contextlib.suppress(CallbackFailed), calling(self.engine, [function], self._holds_up):
                if isinstance(block := await call_hook(self.engine, function, about, Block), Block):
                    self._blocked += 1
                    if self._blocked > MAX_BLOCKED_STOPS:
                        raise Halt(StopReason.LIMIT)
                    return further(block.reason)
        return None

    async def close(self) -> None:
        ending = self.engine.ending
        if self._opened:
            if not isinstance(ending, SessionClosed) and not self._error_told:
                self._fire(hooks.ErrorContext, "error", error=TurnError(ErrorKind.AGENT, str(ending)))
            self._fire(HookContext, "session_end")
        await self._caught_up()
