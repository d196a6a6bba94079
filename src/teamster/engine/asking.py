"""The turn rules for requests: who is asked, and that each request closes exactly once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from teamster.engine.outbox import Consult, Dismiss, Outbox, Tell, Vet
from teamster.engine.turn import Turn
from teamster.engine.work import Call, Work
from teamster.model.errors import InvalidRequest
from teamster.model.events import RequestClosed, RequestOpened
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, QuestionRequest, Reply, Request, Withdraw
from teamster.model.tools import ToolStatus
from teamster.wire import signals

NOBODY_TO_ASK = Deny("There is nobody to ask, so the answer is no.")

Asking = Literal["handler", "manual", "if_attended"]


class Gate(Protocol):
    def decide(self, request: Request, routine: bool = False) -> Answer | None: ...

    def is_checked_later(self, request: Request) -> bool: ...

    def allowed(self, request: Request, always: bool) -> None: ...


@dataclass(slots=True)
class Pending:
    request: Request
    turn: Turn | None
    parent: str | None
    call: Call | None
    routine: bool
    own: bool
    """teamster asks, and not the agent."""


class Requests:
    def __init__(self, out: Outbox, work: Work, gate: Gate, asking: Asking) -> None:
        self.open: dict[str, Pending] = {}
        self.vetting: dict[str, Pending] = {}
        """With the hooks, and not yet open."""
        self.vets = False
        self.listened_to = False
        """Whether the application reads the session's own events."""
        self._out = out
        self._work = work
        self._gate = gate
        self._asking = asking

    @property
    def pending(self) -> list[str]:
        """The ids of the requests that have no answer yet."""
        return [*self.open, *self.vetting]

    def ask(self, signal: signals.Asked, running: Turn | None, own: bool = False) -> None:
        request = signal.request
        if request.id in self.open or request.id in self.vetting:
            return
        call = self._work.tool(signals.ToolSeen(request.tool, signal.parent)) if request.tool else None
        turn, parent = (call.turn, call.parent) if call else (self._work.owner(signal.parent), signal.parent)
        pending = Pending(request, turn, parent, call, signal.routine, own)
        if running and turn is running and running.stopping:
            self._tell(pending, Withdraw())
        elif not own and self._gate.is_checked_later(request):
            self._tell(pending, Allow())
        elif self.vets and not isinstance(self._gate.decide(request, signal.routine), Deny):
            self.vetting[request.id] = pending
            self._out.effects.append(Vet(request))
        else:
            self._route(pending, running)

    def vetted(self, request: Request, refusal: Deny | None, running: Turn | None) -> None:
        """The hooks are done. They may have rewritten the call, so the gate looks at it again."""
        if (pending := self.vetting.pop(request.id, None)) is None:
            return
        if request.tool and request is not pending.request:
            self._work.tool(signals.ToolSeen(request.tool, pending.parent))
        pending.request = request
        if refusal:
            self._tell(pending, refusal)
        else:
            self._route(pending, running)

    def _route(self, pending: Pending, running: Turn | None) -> None:
        request = pending.request
        if answer := self._gate.decide(request, pending.routine):
            self._tell(pending, answer)
            return
        self.open[request.id] = pending
        self._out.emit(RequestOpened(request), pending.turn, pending.parent)
        # Once its turn is over, a request can be seen only on the session's own stream.
        attended = running.attended if running and pending.turn is running else self.listened_to
        if self._asking == "handler":
            self._out.effects.append(Consult(request))
        elif self._asking == "if_attended" and not attended:
            self.close(request.id, NOBODY_TO_ASK)

    def answer(self, request_id: str, answer: Answer) -> bool:
        if request_id not in self.open:
            return False
        request = self.open[request_id].request
        _check_fit(request, answer)
        self.close(request_id, answer)
        if isinstance(answer, Allow):
            self._gate.allowed(request, answer.always)
            self.reconsider()
        return True

    def reconsider(self) -> None:
        """The gate has changed, and may now answer requests that are open."""
        for pending in list(self.open.values()):
            if answer := self._gate.decide(pending.request, pending.routine):
                self.close(pending.request.id, answer)

    def withdraw(self, which: Callable[[Pending], bool], tell: bool = True) -> None:
        for pending in list(filter(which, self.vetting.values())):
            del self.vetting[pending.request.id]
            self._settle(pending, Withdraw(), tell)
        for pending in list(filter(which, self.open.values())):
            self.close(pending.request.id, Withdraw(), tell)

    def close(self, request_id: str, answer: Answer, tell: bool = True) -> None:
        pending = self.open.pop(request_id)
        self._out.emit(RequestClosed(request_id, answer), pending.turn, pending.parent)
        self._settle(pending, answer, tell)

    def _settle(self, pending: Pending, answer: Answer, tell: bool) -> None:
        self._out.effects.append(Dismiss(pending.request.id))
        if tell or pending.own:
            self._tell(pending, answer)
        else:
            self._mark(pending.call, answer)

    def _tell(self, pending: Pending, answer: Answer) -> None:
        request, call = pending.request, pending.call
        self._out.effects.append(Tell(request.id, answer))
        if call and isinstance(answer, Allow):
            self._work.lift_refusal(call.tool.id)
        elif call and not pending.own and isinstance(request, PermissionRequest) and request.plan is None:
            call.refused = True  # a declined question, plan or host tool may well be reported as completed
        self._mark(pending.call, answer)

    def _mark(self, call: Call | None, answer: Answer) -> None:
        if call is None or call.tool.status.final:
            return
        if isinstance(answer, Deny | Withdraw):
            self._work.set_status(call, ToolStatus.DENIED if isinstance(answer, Deny) else ToolStatus.CANCELLED)
        elif call.tool.status == ToolStatus.PENDING:
            self._work.set_status(call, ToolStatus.RUNNING)


def _check_fit(request: Request, answer: Answer) -> None:
    if answer.kind not in request.options:
        raise InvalidRequest(f"this request offers {', '.join(request.options)}; it does not offer {answer.kind}")
    if isinstance(request, QuestionRequest) and isinstance(answer, Reply):
        if len(answer.answers) != len(request.questions):
            raise InvalidRequest(f"there are {len(request.questions)} questions, and {len(answer.answers)} answers")
        for question, chosen in zip(request.questions, answer.answers, strict=True):
            if len(chosen) != 1 and not question.multiple:
                raise InvalidRequest(f"{question.text!r} takes one answer, not {len(chosen)}")
