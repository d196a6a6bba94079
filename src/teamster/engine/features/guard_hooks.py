"""`hooks` that run before a session, a prompt or a call, and may block or rewrite it. A hook that fails, blocks."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import anyio

from teamster.control.calling import CallbackFailed, call_back
from teamster.engine.approvals import Approvals
from teamster.engine.feature import Context, DenyRequest, Draft, EndTurn, Feature
from teamster.model import hooks
from teamster.model.errors import HookBlocked
from teamster.model.events import Diagnostic
from teamster.model.hooks import AddContext, Block, HookContext, Rewrite
from teamster.model.requests import PermissionRequest, Request
from teamster.model.tools import ToolCall
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.values import as_text
from teamster.wire.framing import encode

_log = logging.getLogger("teamster")
_HookContext = TypeVar("_HookContext", bound=HookContext)
HOOK_FAILED = "hook_failed"


def hook_context(context: Context, kind: type[_HookContext], hook: str, **fields: Any) -> _HookContext:
    turn = context.turn
    fields.setdefault("turn_id", turn.id if turn else None)
    session_id, agent = context.session_id, context.agent.binding.agent.id
    return kind(hook=hook, session_id=session_id, agent=agent, cwd=context.options.cwd, **fields)


async def call_hook(
    context: Context, function: Callable[[Any], Any], about: HookContext, *allowed: type, notes: list[str] | None = None
) -> Block | Rewrite | None:
    """Call one hook, which may return None, an `AddContext` or one of the `allowed` types.

    Added context goes to `notes`, by default the conversation's. If the hook raises, times out or returns anything
    else, this emits a diagnostic and raises `CallbackFailed`.
    """
    seconds = context.options.hook_timeout
    try:
        with anyio.move_on_after(seconds) as timer:
            result = await call_back(function, about)
        if timer.cancelled_caught:
            raise CallbackFailed(f"it took more than {seconds:g} s")
        _check(result, allowed if about.hook == "session_end" else (AddContext, *allowed))
    except CallbackFailed as error:
        _log.warning("a %s hook failed: %s", about.hook, error, exc_info=error.__cause__)
        context.notify(Diagnostic(HOOK_FAILED, f"a {about.hook} hook failed: {error}"))
        raise
    if isinstance(result, AddContext):
        (context.conversation.notes if notes is None else notes).append(result.text)
    return result if isinstance(result, Block | Rewrite) else None


def _check(result: object, allowed: tuple[type, ...]) -> None:
    try:
        match result:
            case None:
                return
            case _ if not isinstance(result, allowed):
                choices = " or ".join([*(kind.__name__ for kind in allowed), "None"])
                raise TypeError(f"this hook may return only {choices}")
            case Rewrite(Mapping() as value):
                encode(dict(value))
            case AddContext(text) | Block(text) | Rewrite(text) if not as_text(text).strip():
                raise ValueError("the text is empty")
    except (TypeError, ValueError) as error:
        raise CallbackFailed(f"it returned {result!r}, but {error}") from None


class GuardHooks(Feature):
    def __init__(self, context: Context, approvals: Approvals) -> None:
        super().__init__(context)
        self._approvals = approvals
        self.screens_prompts = bool(self._functions("user_prompt_submit"))

    def _functions(self, hook: str) -> tuple[Callable[[Any], Any], ...]:
        return self.context.options.hooks.get(hook, ())

    async def _guard(
        self, function: Callable[[Any], Any], about: HookContext, *allowed: type, notes: list[str] | None = None
    ) -> Rewrite | None:
        try:
            result = await call_hook(self.context, function, about, Block, *allowed, notes=notes)
        except CallbackFailed as error:
            raise HookBlocked(about.hook, f"the hook failed: {error}") from error.__cause__
        if isinstance(result, Block):
            raise HookBlocked(about.hook, result.reason)
        return result

    async def start(self) -> None:
        for function in self._functions("session_start"):
            await self._guard(function, hook_context(self.context, HookContext, "session_start"))

    async def screen(self, draft: Draft) -> Draft:
        hook = "user_prompt_submit"
        notes: list[str] = []  # kept apart, since context about a blocked prompt must not reach the model
        try:
            for function in self._functions(hook):
                about = hook_context(self.context, hooks.PromptContext, hook, text=draft.prompt.text)
                if rewrite := await self._guard(function, about, Rewrite, notes=notes):
                    if not isinstance(rewrite.value, str):
                        raise HookBlocked(hook, "a prompt can be rewritten only to a string")
                    draft = replace(draft, prompt=replace(draft.prompt, text=rewrite.value))
        except HookBlocked as blocked:
            raise EndTurn(StopReason.FAILED, TurnError(ErrorKind.BLOCKED, str(blocked)), blocked) from None
        self.context.conversation.notes += notes
        return draft

    async def review_request(self, request: Request, routine: bool) -> Request:
        context = self.context
        try:
            for function in self._functions("pre_tool_use"):
                if isinstance(request, PermissionRequest) and request.plan is None:
                    about = hook_context(context, hooks.ToolContext, "pre_tool_use", tool=request.tool)
                    if rewrite := await self._guard(function, about, Rewrite):
                        request = replace(request, tool=self._rewritten(request, rewrite))
            if self._approvals.gate.decide(request, routine) is None:
                for function in self._functions("permission_request"):
                    await self._guard(
                        function, hook_context(context, hooks.RequestContext, "permission_request", request=request)
                    )
        except HookBlocked as blocked:
            raise DenyRequest(f"Denied by the application: {blocked.reason}") from None
        return request

    def _rewritten(self, request: PermissionRequest, rewrite: Rewrite) -> ToolCall:
        tool, value = request.tool, rewrite.value
        if isinstance(value, str) and tool.command is None:
            reason = "a hook gave a command in place of a call that has none"
        else:
            input = tool.input | {"command": value} if isinstance(value, str) else value
            if rewritten := self._approvals.rewrite(request.id, tool, input):
                return rewritten
            reason = f"a hook rewrote the call, and {self.context.agent.id} cannot take a rewritten one"
        self.context.notify(Diagnostic("rewrite_refused", f"{tool.title} was denied: {reason}"))
        raise DenyRequest(f"Denied by the application: {reason}.")
