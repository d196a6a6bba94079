"""The turn rules: one state machine, with no I/O, no clock and no agent's name.

Commands (`submit`, `answer`, `cancel`, ...) and the agent's signals go in; events and effects come out in the outbox.
Whatever their order:

- One turn runs at a time. A turn that starts ends exactly once; one dropped from the queue never starts.
- A request that opens closes exactly once, and the agent gets one answer to each request that it does not retract.
- At a turn's end each of its tools is final or in the background, and its later events keep its id.
- A steering prompt that the agent has not confirmed by the end of its turn goes to the head of the queue.
- A queued turn starts only in `settle`, after a whole read, so that a turn's trailing output is not the next one's.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from teamster.engine.asking import Asking, Gate, Requests
from teamster.engine.outbox import Begin, Finish, Interrupt, Outbox, Steer, Tell
from teamster.engine.turn import Turn
from teamster.engine.work import Work
from teamster.model import events
from teamster.model.events import Event, TurnEnded
from teamster.model.requests import Answer, Withdraw
from teamster.model.tools import ToolStatus
from teamster.model.turns import Delivery, DeliveryKind, ErrorKind, Prompt, Status, StopReason, TurnError
from teamster.wire import signals


class TurnRules:
    def __init__(self, out: Outbox, gate: Gate, asking: Asking, new_id: Callable[[], str]) -> None:
        self.out = out
        self.work = Work(out)
        self.asking = Requests(out, self.work, gate, asking)
        self.requests = self.asking.open
        self.turn: Turn | None = None
        self.queue: deque[Turn] = deque()
        self.status = Status.IDLE
        self.held = 0
        """While above 0 no turn starts, because the agent is restarting or busy with an operation."""
        self.max_steps: int | None = None
        self.closed = False
        self._new_id = new_id
        self._queue_shown: tuple[Prompt, ...] = ()

    @property
    def waiting_prompts(self) -> tuple[Prompt, ...]:
        return tuple(turn.prompt for turn in self.queue if turn.prompt)

    def listen(self) -> None:
        """The application has begun to read the session's events."""
        self.asking.listened_to = True
        for notice in self.out.go_live():
            self.out.emit(notice, None)

    def submit(self, prompt: Prompt, attended: bool, steer: bool = False) -> Delivery:
        running = self.turn
        if steer and running and running.prompt and running.with_agent and not running.stopping and not self.held:
            running.steers[prompt.id] = prompt
            self.out.effects.append(Steer(prompt))
            return Delivery(DeliveryKind.STEERED, prompt.id, running.id)
        turn = Turn(prompt.id, prompt, attended)
        if running is None and not self.queue and not self.held:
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

    def cancel(self, stop: StopReason = StopReason.CANCELLED, failure: TurnError | None = None) -> None:
        turn = self.turn
        if turn and turn.stopping == StopReason.FAILED and stop == StopReason.CANCELLED:
            turn.stopping, turn.failure = stop, failure  # or a fallback would go on with it
        elif turn and turn.stopping is None:
            turn.stopping, turn.failure = stop, failure
            # The interrupt goes first: an agent that saw only the withdrawal would go on with the turn.
            self.out.effects.append(Interrupt())
            self.asking.withdraw(lambda pending: pending.turn is turn)

    def answer(self, request_id: str, answer: Answer) -> bool:
        return self.asking.answer(request_id, answer)

    def agent_gone(self, error: TurnError | None = None) -> None:
        """End all that the agent had in progress: as failed with `error`, or else as cancelled."""
        self.asking.withdraw(lambda pending: True, tell=False)
        self.work.abandon(ToolStatus.FAILED if error else ToolStatus.CANCELLED)
        if self.turn and (self.turn.with_agent or self.closed):
            self._end(self.turn, TurnEnded(StopReason.FAILED if error else StopReason.CANCELLED, True, error))
        elif self.turn:
            self.turn.free_tool_ids()

    def close(self, error: TurnError | None = None) -> None:
        self.closed = True
        self.agent_gone(error)
        self.dequeue(error=error)

    def settle(self) -> None:
        """Call after each command, and after each read's signals."""
        if self.turn is None and self.queue and not self.held:
            self._start(self.queue.popleft())
        if (self.queue or self._queue_shown) and (waiting := self.waiting_prompts) != self._queue_shown:
            self._queue_shown = waiting
            self.out.emit(events.QueueChanged(waiting), None)
        busy = self.turn or self.queue
        status = Status.NEEDS_INPUT if self.requests else Status.WORKING if busy else Status.IDLE
        if status != self.status:
            self.status = status
            self.out.emit(events.StatusChanged(status), self.turn)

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
                self._count_steps()
            case signals.Asked():
                if signal.request.tool and self.max_steps:  # so that the step too many is not allowed first
                    self.receive(signals.ToolSeen(signal.request.tool, signal.parent))
                self.asking.ask(signal, self.turn)
            case signals.Retracted(request_id):
                self.asking.withdraw(lambda pending: pending.request.id == request_id, tell=False)
            case signals.Used(usage) if self.work.turn:
                self.work.turn.usage += usage
            case signals.Steered(prompt_id) if self.turn and prompt_id in self.turn.steers:
                self.work.end_message(None)
                self.out.emit(events.UserMessage(self.turn.steers.pop(prompt_id)), self.turn)
            case signals.AgentTurnBegan():
                self._agent_turn_began()
            case signals.TurnDone():
                self._turn_done(signal)
            case Event():
                self._pass_on(signal)

    def _count_steps(self) -> None:
        if self.max_steps and self.turn and len(self.turn.tools.keys() - self.turn.own_calls) > self.max_steps:
            self.cancel(StopReason.LIMIT)

    def _pass_on(self, event: Event) -> None:
        turn, parent = self.work.owner(event.parent_tool_id), event.parent_tool_id
        match event:
            case events.ToolOutputDelta(tool_id=tool_id) if call := self.work.call(tool_id):
                turn, parent = call.turn, call.parent
            case events.CommandOutput(text=text) if turn:
                turn.messages.append([text])
            case events.Retrying(error=error) if error.kind == ErrorKind.AUTH and turn and turn is self.turn:
                self.cancel(StopReason.FAILED, error)  # a rejected key is no better on the tenth try
                return
        self.out.emit(event, turn, parent)

    def _start(self, turn: Turn) -> None:
        self.work.wind_up(None, ToolStatus.COMPLETED)
        self.work.forget_finished()
        self.turn = self.work.turn = turn
        turn.started = True
        notices = self.out.go_live()
        self.out.emit(events.TurnStarted(turn.prompt), turn)
        self.out.effects.append(Begin(turn))
        for notice in notices:
            self.out.emit(notice, turn)

    def _agent_turn_began(self) -> None:
        if self.turn is None:
            self._start(Turn(self._new_id(), None, self.asking.listened_to))
        elif self.turn.prompt:
            # It crossed our prompt on the wire. Until it ends, the output belongs to no turn of ours.
            self.work.end_message(None)
            self.work.turn = None

    def _turn_done(self, signal: signals.TurnDone) -> None:
        turn = self.turn
        if turn is None:
            return
        if signal.prompt_id == (turn.id if turn.prompt else None):
            ended = TurnEnded(signal.stop, error=signal.error, fork_point=signal.fork_point)
            self._end(turn, replace(ended, extensions=signal.extensions))
        elif signal.prompt_id is None and self.work.turn is None:
            self.work.wind_up(None, ToolStatus.COMPLETED)
            self.work.turn = turn

    def _end(self, turn: Turn, ended: TurnEnded) -> None:
        if turn.stopping:
            ended = replace(ended, stop=turn.stopping, error=turn.failure)
        self.asking.withdraw(
            lambda pending: pending.turn is turn and not self.work.in_background(pending.call, pending.parent)
        )
        unfinished = {StopReason.COMPLETED: ToolStatus.COMPLETED, StopReason.FAILED: ToolStatus.FAILED}
        self.work.wind_up(turn, unfinished.get(ended.stop, ToolStatus.CANCELLED))
        fork_point = None if turn.local else ended.fork_point or turn.id
        turn.finish(ended.stop, ended.error, fork_point)
        self.out.emit(replace(ended, usage=turn.usage, fork_point=fork_point, local=turn.local), turn)
        self.out.effects.append(Finish(turn))
        self.turn = self.work.turn = None
        if turn.keeps_steers:
            unconfirmed = reversed(turn.steers.values())
            self.queue.extendleft(Turn(prompt.id, prompt, True, was_steer=True) for prompt in unconfirmed)
