"""The hooks that come before something, and may refuse or change it. One that fails, refuses."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from teamster.control.calling import CallbackFailed, call_back
from teamster.engine.feature import Draft, Feature, Halt, Refused
from teamster.engine.request_ids import adapter_id
from teamster.model import hooks
from teamster.model.errors import HookBlocked
from teamster.model.events import Diagnostic
from teamster.model.hooks import AddContext, Block, HookContext, Rewrite
from teamster.model.requests import PermissionRequest, Request
from teamster.model.tools import ToolCall
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.values import as_text
from teamster.wire.framing import encode

if TYPE_CHECKING:
    from teamster.engine.engine import Engine

_log = logging.getLogger("teamster")
_Context = TypeVar("_Context", bound=HookContext)
HOOK_FAILED = "hook_failed"


def context(engine: Engine, kind: type[_Context], hook: str, **fields: Any) -> _Context:
    turn = engine.rules.turn
    fields.setdefault("turn_id", turn.id if turn else None)
    session_id, agent = engine.rules.out.session_id, engine.binding.agent.id
    return kind(hook=hook, session_id=session_id, agent=agent, cwd=engine.options.cwd, **fields)


async def call_hook(
    engine: Engine, function: Callable[[Any], Any], context: HookContext, *takes: type
) -> Block | Rewrite | None:
    """Notes an `AddContext`. Raises `CallbackFailed`, after a diagnostic, for anything but the results it `takes`."""
    seconds = engine.options.hook_timeout
    try:
        with anyio.move_on_after(seconds) as timer:
            result = await call_back(function, context)
        if timer.cancelled_caught:
            raise CallbackFailed(f"it took more than {seconds:g} s")
        _check(result, takes if context.hook == "session_end" else (AddContext, *takes))
    except CallbackFailed as error:
        _log.warning("a %s hook failed: %s", context.hook, error, exc_info=error.__cause__)
        engine.notify(Diagnostic(HOOK_FAILED, f"a {context.hook} hook failed: {error}"))
        raise
    if isinstance(result, AddContext):
        engine.conversation.notes.append(result.text)
    return result if isinstance(result, Block | Rewrite) else None


def _check(result: object, takes: tuple[type, ...]) -> None:
    try:
        match result:
            case None:
                return
            case _ if not isinstance(result, takes):
                choices = " or ".join([*(kind.__name__ for kind in takes), "None"])
                raise TypeError(f"this hook may return only {choices}")
            case Rewrite(Mapping() as value):
                encode(dict(value))
            case AddContext(text) | Block(text) | Rewrite(text) if not as_text(text).strip():
                raise ValueError("the text is empty")
    except (TypeError, ValueError) as error:
        raise CallbackFailed(f"it returned {result!r}, but {error}") from None


class Guards(Feature):
    conducts = True

    def _functions(self, hook: str) -> tuple[Callable[[Any], Any], ...]:
        return self.engine.options.hooks.get(hook, ())

    async def _guard(self, function: Callable[[Any], Any], context: HookContext, *takes: type) -> Rewrite | None:
        try:
            result = await call_hook(self.engine, function, context, Block, *takes)
        except CallbackFailed as error:
            raise HookBlocked(context.hook, f"the hook failed: {error}") from error.__cause__
        if isinstance(result, Block):
            raise HookBlocked(context.hook, result.reason)
        return result

    async def start(self) -> None:
        self.engine.rules.asking.vets = bool(self._functions("pre_tool_use") or self._functions("permission_request"))
        for function in self._functions("session_start"):
            await self._guard(function, context(self.engine, HookContext, "session_start"))

    async def screen(self, draft: Draft) -> Draft:
        hook = "user_prompt_submit"
        try:
            for function in self._functions(hook):
                about = context(self.engine, hooks.PromptContext, hook, text=draft.prompt.text)
                if rewrite := await self._guard(function, about, Rewrite):
                    if not isinstance(rewrite.value, str):
                        raise HookBlocked(hook, "a prompt can be rewritten only to a string")
                    draft = replace(draft, prompt=replace(draft.prompt, text=rewrite.value))
        except HookBlocked as blocked:
            raise Halt(StopReason.FAILED, TurnError(ErrorKind.BLOCKED, str(blocked)), blocked) from None
        return draft

    async def vet(self, request: Request, routine: bool) -> Request:
        engine = self.engine
        try:
            for function in self._functions("pre_tool_use"):
                if isinstance(request, PermissionRequest) and request.plan is None:
                    about = context(engine, hooks.ToolContext, "pre_tool_use", tool=request.tool)
                    if rewrite := await self._guard(function, about, Rewrite):
                        request = replace(request, tool=self._rewritten(request, rewrite))
            if engine.gate.decide(request, routine) is None:
                for function in self._functions("permission_request"):
                    await self._guard(
                        function, context(engine, hooks.RequestContext, "permission_request", request=request)
                    )
        except HookBlocked as blocked:
            raise Refused(f"Denied by the application: {blocked.reason}") from None
        return request

    def _rewritten(self, request: PermissionRequest, rewrite: Rewrite) -> ToolCall:
        tool, value = request.tool, rewrite.value
        if isinstance(value, str) and tool.command is None:
            reason = "a hook gave a command in place of a call that has none"
        else:
            input = tool.input | {"command": value} if isinstance(value, str) else value
            if rewritten := self.engine.consulting.rewrite(adapter_id(request.id), tool, input):
                return rewritten
            reason = f"a hook rewrote the call, and {self.engine.info.agent.id} cannot take a rewritten one"
        self.engine.notify(Diagnostic("rewrite_refused", f"{tool.title} was denied: {reason}"))
        raise Refused(f"Denied by the application: {reason}.")
