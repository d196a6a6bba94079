"""The turn rules: one state machine, with no I/O, no clock and no agent's name.

Commands (`submit`, `answer`, `cancel`, ...) and the agent's signals go in; events and effects come out in the outbox.
Whatever their order:

- One turn runs at a time. A turn that starts ends exactly once; one dropped from the queue never starts.
- A request that opens closes exactly once, and the agent gets one answer to each request that it does not retract.
- At a turn's end each of its tools is final or in the background, and its later events keep its id.
- A queued turn starts only in `settle`, after a whole read, so that a turn's trailing output is not the next one's.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Protocol

from teamster.engine.outbox import Begin, Consult, Dismiss, Finish, Interrupt, Outbox, Tell
from teamster.engine.turn import Turn
from teamster.engine.work import Call, Work
from teamster.model.errors import InvalidRequest
from teamster.model.events import Event, RequestClosed, RequestOpened, StatusChanged, TurnEnded, TurnStarted
from teamster.model.requests import Allow, Answer, Deny, Request, Withdraw
from teamster.model.tools import ToolStatus
from teamster.model.turns import Delivery, DeliveryKind, Prompt, Status, StopReason, TurnError
from teamster.wire import signals

NOBODY_TO_ASK = Deny("Permission was not granted: there is nobody to ask.")

Asking = Literal["handler", "manual", "if_attended"]


class Gate(Protocol):
    def decide(self, request: Request) -> Answer | None: ...

    def remember(self, request: Request) -> None: ...


class TurnRules:
    def __init__(self, out: Outbox, gate: Gate, asking: Asking, new_id: Callable[[], str]) -> None:
        self.out = out
        self.work = Work(out)
        self.turn: Turn | None = None
        self.queue: deque[Turn] = deque()
        self.requests: dict[str, tuple[Request, Call]] = {}
        self.status = Status.IDLE
        self.held = False
        """While true no turn starts, because the agent is restarting or busy with a command."""
        self.closed = False
        self._gate = gate
        self._asking = asking
        self._new_id = new_id
        self._listened_to = False

    def listen(self) -> None:
        """The application has begun to read the session's events."""
        self._listened_to = True
        self._release_notices()

    def submit(self, prompt: Prompt, attended: bool) -> Delivery:
        turn = Turn(prompt.id, prompt, attended)
        if self.turn is None and not self.queue and not self.held:
            self._start(turn)
            return Delivery(DeliveryKind.STARTED, prompt.id, turn.id)
        self.queue.append(turn)
        return Delivery(DeliveryKind.QUEUED, prompt.id, turn.id)

    def dequeue(self, prompt_id: str | None = None, error: TurnError | None = None) -> list[Prompt]:
        dropped = [turn for turn in self.queue if prompt_id in (None, turn.id)]
        for turn in dropped:
            self.queue.remove(turn)
            turn.finish(StopReason.FAILED if error else StopReason.CANCELLED, error)
            self.out.effects.append(Finish(turn))
        return [turn.prompt for turn in dropped if turn.prompt]

    def cancel(self, stop: StopReason = StopReason.CANCELLED) -> None:
        turn = self.turn
        if turn is not None and turn.stopping is None:
            turn.stopping = stop
            # The interrupt goes first: an agent that saw only the withdrawal would go on with the turn.
            self.out.effects.append(Interrupt())
            self._withdraw(lambda call: call.turn is turn)

    def answer(self, request_id: str, answer: Answer) -> bool:
        if request_id not in self.requests:
            return False
        request, _ = self.requests[request_id]
        if answer.kind not in request.options:
            raise InvalidRequest(f"this request offers {', '.join(request.options)}; it does not offer {answer.kind}")
        self._close_request(request_id, answer)
        if isinstance(answer, Allow) and answer.always:
            self._gate.remember(request)
            self.reconsider()
        return True

    def reconsider(self) -> None:
        """The gate has changed, and may now answer requests that are open."""
        for request, _ in list(self.requests.values()):
            if answer := self._gate.decide(request):
                self._close_request(request.id, answer)

    def agent_gone(self, error: TurnError | None = None) -> None:
        """End all that was in progress: as failed with `error`, or else as cancelled."""
        self._withdraw(lambda call: True, tell=False)
        self.work.abandon(ToolStatus.FAILED if error else ToolStatus.CANCELLED)
        if self.turn:
            self._end(self.turn, TurnEnded(StopReason.FAILED if error else StopReason.CANCELLED, True, error))

    def close(self, error: TurnError | None = None) -> None:
        self.agent_gone(error)
        self.dequeue(error=error)
        self.closed = True

    def settle(self) -> None:
        """Call after each command, and after each read's signals."""
        if self.turn is None and self.queue and not self.held:
            self._start(self.queue.popleft())
        busy = self.turn or self.queue
        status = Status.NEEDS_INPUT if self.requests else Status.WORKING if busy else Status.IDLE
        if status != self.status:
            self.status = status
            self.out.emit(StatusChanged(status), self.turn)

    def receive(self, signal: signals.Signal) -> None:
        if self.closed:
            if isinstance(signal, signals.Asked):
                self.out.effects.append(Tell(signal.request.id, Withdraw()))
            return
        match signal:
            case signals.Text():
                self.work.text(signal)
            case signals.MessageDone(discarded, parent):
                self.work.end_message(parent, discarded)
            case signals.ToolSeen():
                self.work.tool(signal)
            case signals.Asked():
                self._ask(signal)
            case signals.Retracted(request_id) if request_id in self.requests:
                self._close_request(request_id, Withdraw(), tell=False)
            case signals.Used(usage) if self.work.turn:
                self.work.turn.usage += usage
            case signals.AgentTurnBegan():
                self._agent_turn_began()
            case signals.TurnDone():
                self._turn_done(signal)
            case Event(parent_tool_id=parent):
                self.out.emit(signal, self.work.owner(parent), parent)

    def _start(self, turn: Turn) -> None:
        self.work.wind_up(None, ToolStatus.COMPLETED)
        self.work.forget_finished()
        self.turn = self.work.turn = turn
        notices = self.out.go_live()
        self.out.emit(TurnStarted(turn.prompt), turn)
        self.out.effects.append(Begin(turn))
        for notice in notices:
            self.out.emit(notice, turn)

    def _release_notices(self) -> None:
        for notice in self.out.go_live():
            self.out.emit(notice, None)

    def _agent_turn_began(self) -> None:
        if self.turn is None:
            self._start(Turn(self._new_id(), None, self._listened_to))
        elif self.turn.prompt:
            # It crossed our prompt on the wire. Until it ends, the output belongs to no turn of ours.
            self.work.end_message(None)
            self.work.turn = None

    def _turn_done(self, signal: signals.TurnDone) -> None:
        turn = self.turn
        if turn is None:
            return
        if signal.prompt_id == (turn.id if turn.prompt else None):
            self._end(turn, TurnEnded(signal.stop, error=signal.error, extensions=signal.extensions))
        elif signal.prompt_id is None and self.work.turn is None:
            self.work.wind_up(None, ToolStatus.COMPLETED)
            self.work.turn = turn

    def _end(self, turn: Turn, ended: TurnEnded) -> None:
        if turn.stopping:
            ended = replace(ended, stop=turn.stopping, error=None)
        self._withdraw(lambda call: call.turn is turn and not self.work.in_background(call))
        unfinished = {StopReason.COMPLETED: ToolStatus.COMPLETED, StopReason.FAILED: ToolStatus.FAILED}
        self.work.wind_up(turn, unfinished.get(ended.stop, ToolStatus.CANCELLED))
        turn.finish(ended.stop, ended.error)
        self.out.emit(replace(ended, usage=turn.usage), turn)
        self.out.effects.append(Finish(turn))
        self.turn = self.work.turn = None

    def _ask(self, signal: signals.Asked) -> None:
        request = signal.request
        if request.id in self.requests:
            return
        call = self.work.tool(signals.ToolSeen(request.tool, signal.parent))
        turn = call.turn
        if turn is not None and turn is self.turn and turn.stopping:
            self._tell(request, call, Withdraw())
        elif answer := self._gate.decide(request):
            self._tell(request, call, answer)
        else:
            self.requests[request.id] = request, call
            self.out.emit(RequestOpened(request), turn, call.parent)
            # Once its turn is over, a request can be seen only on the session's own stream.
            attended = turn.attended if turn and turn is self.turn else self._listened_to
            if self._asking == "handler":
                self.out.effects.append(Consult(request))
            elif self._asking == "if_attended" and not attended:
                self._close_request(request.id, NOBODY_TO_ASK)

    def _withdraw(self, which: Callable[[Call], bool], tell: bool = True) -> None:
        for request, call in list(self.requests.values()):
            if which(call):
                self._close_request(request.id, Withdraw(), tell)

    def _close_request(self, request_id: str, answer: Answer, tell: bool = True) -> None:
        request, call = self.requests.pop(request_id)
        self.out.emit(RequestClosed(request_id, answer), call.turn, call.parent)
        self.out.effects.append(Dismiss(request_id))
        if tell:
            self._tell(request, call, answer)
        elif not call.tool.status.final:
            self.work.set_status(call, ToolStatus.CANCELLED)

    def _tell(self, request: Request, call: Call, answer: Answer) -> None:
        self.out.effects.append(Tell(request.id, answer))
        if isinstance(answer, Deny):
            self.work.set_status(call, ToolStatus.DENIED)
        elif isinstance(answer, Withdraw) and not call.tool.status.final:
            self.work.set_status(call, ToolStatus.CANCELLED)
        elif call.tool.status == ToolStatus.PENDING:
            self.work.set_status(call, ToolStatus.RUNNING)
