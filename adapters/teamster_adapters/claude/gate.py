"""Permission requests, and the hook that shows us every call of a guarded session.

The hook itself waits for the decision: a `PermissionRequest` hook of the user's can answer `can_use_tool` before we do.
An allowed call is then sent on to `can_use_tool`, which shows whether another hook has changed it.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.events import PlanProposed
from teamster.model.requests import Allow, Answer, PermissionRequest, QuestionRequest
from teamster.model.tools import ToolCall
from teamster.wire.fields import is_too_deep, mapping, mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Asked, Retracted, Send, Signal
from teamster_adapters.claude import control, tools
from teamster_adapters.claude.calls import Calls
from teamster_adapters.gating.decision import TOO_DEEP, GateRules, HeldCall
from teamster_adapters.tool_calls import as_json, questions_from

HOOKS = {"PreToolUse": [{"hookCallbackIds": ["guard"], "timeout": control.LONGEST_MS // 1000, "onFailure": "block"}]}
_DIALOGS = ("AskUserQuestion", "ExitPlanMode")
_RULES = GateRules()  # Claude Code's own flags turn tools off, and only a guarded session has the hook


@dataclass(slots=True, kw_only=True)
class _Open(HeldCall):
    name: str
    by_hook: bool


class Gate:
    def __init__(self, calls: Calls, cwd: Path) -> None:
        self._calls = calls
        self._cwd = cwd
        self._open: dict[str, _Open] = {}

    def before_use(self, id: str, request: Frame) -> Iterator[Signal]:
        """Decode a `hook_callback` request."""
        call = mapping(request, "input")
        name, input = text(call, "tool_name"), mapping(call, "tool_input")
        tool = self._calls.called(text(call, "tool_use_id") or id, name, input)
        held = _Open(id, tool, tools.is_routine(tool, self._cwd), name=name, by_hook=True)
        refusal = TOO_DEEP if is_too_deep(input) else None
        # A dialog is passed on, because only `can_use_tool` takes its answer.
        if answer := _RULES.decide(held, approved=name in _DIALOGS and not refusal, refusal=refusal):
            yield Send(control.response(id, control.hook_decision(answer)))
        else:
            self._open[id] = held
            yield Asked(PermissionRequest(id, tool), self._calls.task_calls.get(text(call, "agent_id")), held.routine)

    def ask(self, id: str, request: Frame) -> Iterator[Signal]:
        """Decode a `can_use_tool` request."""
        name, input = text(request, "tool_name"), mapping(request, "input")
        if is_too_deep(input):
            yield Send(control.response(id, control.decision(TOO_DEEP, {})))
            return
        tool = self._calls.called(text(request, "tool_use_id") or id, name, input)
        if self._calls.allowed.pop(tool.id, None) == input:
            yield Send(control.response(id, control.decision(Allow(), input)))
            return
        self._open[id] = _Open(id, tool, name=name, by_hook=False)
        parent = self._calls.task_calls.get(text(request, "agent_id"))
        if name == "AskUserQuestion":
            yield Asked(QuestionRequest(id, questions_from(mappings(input, "questions")), tool), parent)
        elif name == "ExitPlanMode":
            if plan := text(input, "plan"):  # empty if the model wrote no plan file
                yield PlanProposed(plan, parent_tool_id=parent)
            yield Asked(PermissionRequest(id, tool, plan=plan), parent)
        else:
            yield Asked(PermissionRequest(id, tool), parent)

    def rewrite(self, id: str, input: Mapping[str, Any]) -> ToolCall | None:
        asked, plain = self._open.get(id), as_json(input)
        if asked is None or plain is None:
            return None
        asked.tool, asked.rewritten = self._calls.called(asked.tool.id, asked.name, plain), plain
        return asked.tool

    def answer(self, id: str, answer: Answer) -> Frame:
        asked = self._open.pop(id, None)
        input = dict(asked.tool.input) if asked else {}
        if asked is None or not asked.by_hook:
            return control.response(id, control.decision(answer, input))
        if isinstance(answer, Allow):
            if asked.routine and asked.rewritten is None:
                return control.response(id, {})  # Claude Code may still ask, as for a link that leaves the project
            self._calls.allowed[asked.tool.id] = input
        return control.response(id, control.hook_decision(answer, asked.rewritten))

    def cancelled(self, frame: Frame) -> Iterator[Signal]:
        id = text(frame, "request_id")
        self._open.pop(id, None)
        yield Retracted(id)
