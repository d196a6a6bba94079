"""The turn rules for requests: who is asked, and that each request closes exactly once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Protocol

from teamster.engine.state.late_answers import is_same_call
from teamster.engine.state.outbox import AskHandler, AskHooks, AwaitSave, Outbox, SendAnswer, StopAsking
from teamster.engine.state.turn import Turn
from teamster.engine.state.work import Call, Work
from teamster.model.dataclass import dataclass
from teamster.model.errors import InvalidRequest
from teamster.model.events import RequestClosed, RequestOpened
from teamster.model.requests import (
    Allow,
    Answer,
    AnswerKind,
    Deny,
    PermissionRequest,
    QuestionRequest,
    Reply,
    Request,
    Withdraw,
)
from teamster.model.tools import STATED_INPUT, ToolCall, ToolStatus
from teamster.wire import signals

NOBODY_TO_ASK = Deny("There is nobody to ask, so the answer is no.")

Answerer = Literal["handler", "manual", "if_attended"]
"""Who answers an open request: `on_request`, `answer()`, or `answer()` only if someone reads the events."""


class Gate(Protocol):
    """The permission mode and the policy, which answer some requests without asking anyone."""

    def decide(self, request: Request, routine: bool = False) -> Answer | None: ...

    def is_checked_later(self, request: Request) -> bool: ...

    def allowed(self, request: Request, always: bool) -> None: ...


@dataclass(slots=True)
class Pending:
    """A request that has no answer yet."""

    request: Request
    turn: Turn | None
    parent: str | None
    call: Call | None = None
    routine: bool = False
    own: bool = False
    """teamster itself asks, about a host tool or a plan."""
    stated: ToolCall | None = None
    """The call as the model made it, if a hook has rewritten it."""


class LateAnswers(Protocol):
    """What the turn rules do about the answers to parked requests."""

    def answered_late(self, pending: Pending, answer: Answer) -> None: ...

    def use_approval(self, call: ToolCall) -> bool: ...


class Requests:
    def __init__(self, out: Outbox, work: Work, gate: Gate, answerer: Answerer, late: LateAnswers) -> None:
        self.open: dict[str, Pending] = {}
        self.parked: dict[str, Pending] = {}
        """The requests that have outlived their agent's process. To the application they are still open."""
        self.wait_for_answer = answerer != "handler"
        """Whether an open request waits for `answer()`, and so can be parked."""
        self.with_hooks: dict[str, Pending] = {}
        """The requests that the hooks are looking at. They are not yet open."""
        self.saving: dict[str, tuple[Pending, Allow]] = {}
        """Allowed, and held back until the store knows. After a crash, the call could otherwise be allowed again."""
        self.is_stored = False
        """A store carries the open requests to the session's next holder."""
        self.has_hooks = False
        self.has_reader = False
        """Whether the application reads the session's own events."""
        self.holding = False
        """While set, no new request opens, because the agent's process is about to be ended."""
        self.held: dict[str, Pending] = {}
        """What background work has asked meanwhile. Any answer would send it back to its model, so it gets none yet."""
        self._out = out
        self._work = work
        self._gate = gate
        self._answerer = answerer
        self._late = late

    @property
    def any_pending(self) -> bool:
        return bool(self.open or self.with_hooks or self.saving or self.held)

    def is_pending(self, id: str) -> bool:
        return id in self.open or id in self.with_hooks or id in self.saving or id in self.held

    def ask(self, signal: signals.Asked, running: Turn | None, own: bool = False) -> None:
        request = signal.request
        if self.is_pending(request.id):
            return
        if own and running and isinstance(request, PermissionRequest) and request.plan is not None:
            running.own_calls.add(request.tool.id)
        call = self._work.tool(signals.ToolSeen(request.tool, signal.parent)) if request.tool else None
        turn, parent = (call.turn, call.parent) if call else (self._work.owner(signal.parent), signal.parent)
        pending = Pending(request, turn, parent, call, signal.routine, own)
        in_turn = running if turn is running else None
        if self.holding and (not in_turn or self._work.in_background(call, parent)):
            self.held[request.id] = pending
        elif in_turn and (in_turn.stopping or self.holding):
            self._send_answer(pending, Withdraw())
        elif not own and self._gate.is_checked_later(request):
            self._send_answer(pending, Allow())
        elif self.has_hooks and not isinstance(self._gate.decide(request, signal.routine), Deny):
            self.with_hooks[request.id] = pending
            self._out.effects.append(AskHooks(request))
        else:
            self._route(pending, running)

    def stop_holding(self) -> None:
        self.holding = False
        self.withdraw(lambda pending: pending.request.id in self.held)

    def hooks_done(self, request: Request, refusal: Deny | None, running: Turn | None) -> None:
        """The hooks may have rewritten the call, so the gate decides again."""
        if (pending := self.with_hooks.pop(request.id, None)) is None:
            return
        if request.tool and request is not pending.request:
            stated = pending.stated = pending.request.tool
            self._work.tool(signals.ToolSeen(request.tool, pending.parent, {STATED_INPUT: stated and stated.input}))
        pending.request = request
        if refusal:
            self._send_answer(pending, refusal)
        else:
            self._route(pending, running)

    def _route(self, pending: Pending, running: Turn | None) -> None:
        request = pending.request
        answer = self._gate.decide(request, pending.routine)
        allowable = AnswerKind.ALLOW in request.options and not isinstance(answer, Deny)
        if allowable and request.tool and self._late.use_approval(request.tool):
            self._send_when_saved(pending, Allow())
            return
        if answer:
            self._send_answer(pending, answer)
            return
        if isinstance(request, PermissionRequest):
            # The new request takes the old one's place, or allowing both would run the call twice.
            self.withdraw_parked(lambda old: is_same_call(old.request.tool or ToolCall(""), request.tool))
        self.open[request.id] = pending
        self._out.emit(RequestOpened(request), pending.turn, pending.parent)
        # Once its turn is over, a request can be seen only on the session's own stream.
        attended = running.attended if running and pending.turn is running else self.has_reader
        if self._answerer == "handler":
            self._out.effects.append(AskHandler(request))
        elif self._answerer == "if_attended" and not attended:
            self.close(request.id, NOBODY_TO_ASK)

    def answer(self, request_id: str, answer: Answer) -> bool:
        if (pending := self.open.get(request_id) or self.parked.get(request_id)) is None:
            return False
        check_offered(request := pending.request, answer)
        self.close(request_id, answer)
        if isinstance(answer, Allow):
            self._gate.allowed(request, answer.always)
            if answer.always or (isinstance(request, PermissionRequest) and request.plan is not None):
                self.reconsider()
        return True

    def reconsider(self) -> None:
        """Call when the gate has changed: it may now answer requests that are open."""
        for pending in [*self.parked.values(), *self.open.values()]:
            if answer := self._gate.decide(pending.request, pending.routine):
                self.close(pending.request.id, answer)

    def withdraw(self, which: Callable[[Pending], bool], tell_agent: bool = True) -> None:
        for unopened in (self.with_hooks, self.held):
            for pending in list(filter(which, unopened.values())):
                del unopened[pending.request.id]
                self._settle(pending, Withdraw(), tell_agent)
        for pending in list(filter(which, (pending for pending, _ in self.saving.values()))):
            del self.saving[pending.request.id]
            self._settle(pending, Withdraw(), tell_agent)
        for pending in list(filter(which, self.open.values())):
            self.close(pending.request.id, Withdraw(), tell_agent)

    def withdraw_parked(self, which: Callable[[Pending], bool]) -> None:
        for pending in list(filter(which, self.parked.values())):
            self.close(pending.request.id, Withdraw())

    def park(self, tell_agent: bool) -> None:
        """Withdraw the open requests from the agent alone."""
        while self.wait_for_answer and self.open:
            pending = self.open.pop(id := next(iter(self.open)))
            self._settle(pending, Withdraw(), tell_agent)
            self.parked[id] = replace(pending, call=None)

    def offer_parked(self) -> None:
        """The last holder had no `on_request` function, and this one may."""
        if not self.wait_for_answer:
            self._out.effects += [AskHandler(pending.request) for pending in self.parked.values()]

    def close(self, request_id: str, answer: Answer, tell_agent: bool = True) -> None:
        parked = self.parked.pop(request_id, None)
        pending = parked or self.open.pop(request_id)
        self._out.emit(RequestClosed(request_id, answer), pending.turn, pending.parent)
        if parked:
            self._out.effects.append(StopAsking(request_id))
            self._late.answered_late(pending, answer)
        elif isinstance(answer, Allow) and self.wait_for_answer:
            self._send_when_saved(pending, answer)
        else:
            self._settle(pending, answer, tell_agent)

    def _send_when_saved(self, pending: Pending, answer: Allow) -> None:
        if self.is_stored:
            self.saving[pending.request.id] = pending, answer
            self._out.effects.append(AwaitSave(pending.request.id))
        else:
            self._send_answer(pending, answer)

    def saved(self, request_id: str) -> None:
        if held := self.saving.pop(request_id, None):
            self._send_answer(*held)

    def _settle(self, pending: Pending, answer: Answer, tell_agent: bool) -> None:
        self._out.effects.append(StopAsking(pending.request.id))
        if tell_agent or pending.own:
            self._send_answer(pending, answer)
        else:
            self._update_status(pending.call, answer)

    def _send_answer(self, pending: Pending, answer: Answer) -> None:
        request, call = pending.request, pending.call
        self._out.effects.append(SendAnswer(request.id, answer, call.tool.id if call else None))
        if call and isinstance(answer, Allow):
            self._work.clear_refusal(call.tool.id)
        elif call and not pending.own and isinstance(request, PermissionRequest) and request.plan is None:
            call.refused = True  # a declined question, plan or host tool may well be reported as completed
        self._update_status(pending.call, answer)

    def _update_status(self, call: Call | None, answer: Answer) -> None:
        if call is None or call.tool.status.final:
            return
        if isinstance(answer, Deny):
            self._work.set_status(call, ToolStatus.DENIED, answer.message)
        elif isinstance(answer, Withdraw):
            self._work.set_status(call, ToolStatus.CANCELLED)
        elif call.tool.status == ToolStatus.PENDING:
            self._work.set_status(call, ToolStatus.RUNNING)


def check_offered(request: Request, answer: Answer) -> None:
    if answer.kind not in request.options:
        raise InvalidRequest(f"this request offers {', '.join(request.options)}; it does not offer {answer.kind}")
    if isinstance(request, QuestionRequest) and isinstance(answer, Reply):
        if len(answer.answers) != len(request.questions):
            raise InvalidRequest(f"there are {len(request.questions)} questions, and {len(answer.answers)} answers")
        for question, chosen in zip(request.questions, answer.answers, strict=True):
            if len(chosen) != 1 and not question.multiple:
                raise InvalidRequest(f"{question.text!r} takes one answer, not {len(chosen)}")
