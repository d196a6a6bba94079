"""`permissions="plan"`, on any agent. The gate keeps it read-only; this gets the plan and has it approved."""

from __future__ import annotations

import re
from dataclasses import replace

from teamster.engine.conductor import further
from teamster.engine.feature import Draft, Feature
from teamster.engine.turn import Turn, new_id
from teamster.model.events import PlanProposed
from teamster.model.options import Permissions
from teamster.model.requests import Allow, AnswerKind, Deny, PermissionRequest
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import StopReason
from teamster.wire.signals import Asked, ToolSeen, TurnDone

_BRIEF = (
    "For now you may only read: every change will be denied. If the request needs changes, look into it, and end your "
    "answer with your plan, in Markdown, between <proposed_plan> and </proposed_plan>. You will hear if it is approved."
)
_PLAN = re.compile(r"<proposed_plan>(.*)</proposed_plan>", re.DOTALL)


class Planning(Feature):
    conducts = True
    _briefed = False

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        mode = self.engine.gate.mode
        if mode == Permissions.PLAN:
            self._briefed = True
            return replace(draft, postscript=_BRIEF)
        if self._briefed and not mode.forbids_changes:
            self._briefed = False
            return replace(draft, postscript="You may now make changes.")
        return draft

    async def after_answer(self, turn: Turn, done: TurnDone) -> Draft | None:
        engine = self.engine
        if engine.gate.mode != Permissions.PLAN or done.stop != StopReason.COMPLETED:
            return None
        if not (found := _PLAN.search(turn.last_message)):
            return None
        plan = found[1].strip()
        tool = ToolCall(new_id(), title="Carry out the plan", name="propose_plan", input={"plan": plan})
        turn.own_calls.add(tool.id)
        offered = (AnswerKind.ALLOW, AnswerKind.DENY, AnswerKind.WITHDRAW)
        engine.receive([PlanProposed(plan)])
        answer, _ = await engine.consulting.ask(Asked(PermissionRequest(new_id(), tool, offered, plan)))
        if isinstance(answer, Allow):
            self._briefed = False
            engine.receive([ToolSeen(replace(tool, status=ToolStatus.COMPLETED))])
            return further("The plan is approved, and you may now make changes. Carry it out.")
        if isinstance(answer, Deny):
            engine.conversation.notes.append(f"Your plan was not approved. {answer.message}".strip())
        return None
