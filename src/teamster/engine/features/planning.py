"""`permissions="plan"`, on any agent. The gate keeps the agent read-only; this asks for a plan and its approval."""

import re
from dataclasses import replace

from teamster.engine.approvals import Approvals
from teamster.engine.feature import Context, Draft, Feature, follow_up
from teamster.engine.state.turn import FollowUp, Phase, Turn, new_id
from teamster.model.events import PlanProposed
from teamster.model.options import Permissions
from teamster.model.patterns import lazy_pattern
from teamster.model.requests import Allow, AnswerKind, Deny, PermissionRequest
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import StopReason
from teamster.wire.signals import Asked, ToolSeen

_INSTRUCTIONS = (
    "For now you may only read: every change will be denied. If the request needs changes, look into it, and end your "
    "answer with your plan, in Markdown, between <proposed_plan> and </proposed_plan>. You will hear if it is approved."
)
_APPROVED = "The plan is approved, and you may now make changes. Carry it out."
_PLAN = lazy_pattern(r"<proposed_plan>(.*)</proposed_plan>", re.DOTALL)


class Planning(Feature):
    def __init__(self, context: Context, approvals: Approvals) -> None:
        super().__init__(context)
        self._approvals = approvals
        self._planning = False
        """The agent has been told to make no changes, and has not been told otherwise since."""

    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is not Phase.FINISHING and (self._planning or self._approvals.gate.mode == Permissions.PLAN)

    async def before_turn(self, turn: Turn, draft: Draft) -> Draft:
        mode = self._approvals.gate.mode
        if mode == Permissions.PLAN:
            self._planning = True
            return replace(draft, postscript=_INSTRUCTIONS)
        if self._planning and not mode.forbids_changes:
            self._planning = False
            return replace(draft, postscript="You may now make changes.")
        return draft

    async def after_answer(self, turn: Turn, draft: Draft) -> Draft | None:
        context = self.context
        if self._approvals.gate.mode != Permissions.PLAN or turn.outcome.stop != StopReason.COMPLETED:
            return None
        if not (found := _PLAN.search(turn.last_message)):
            return None
        plan = found[1].strip()
        tool = ToolCall(new_id(), title="Carry out the plan", name="propose_plan", input={"plan": plan})
        offered = (AnswerKind.ALLOW, AnswerKind.DENY, AnswerKind.WITHDRAW)
        context.emit(PlanProposed(plan))
        answer, _ = await self._approvals.ask(Asked(PermissionRequest(new_id(), tool, offered, plan)))
        if isinstance(answer, Allow):
            self._planning = False
            context.emit(ToolSeen(replace(tool, status=ToolStatus.COMPLETED)))
            return follow_up(FollowUp.APPROVED_PLAN, _APPROVED)
        if isinstance(answer, Deny):
            context.conversation.notes.append(f"Your plan was not approved. {answer.message}".strip())
        return None
