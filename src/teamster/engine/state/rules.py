"""The turn rules: one state machine, with no I/O, no clock and no agent's name.

The application's commands, the runner's steps and the agent's signals go in. Events and effects come out, in the
outbox. Whatever the order of the inputs:

- One turn runs at a time. A turn that starts ends exactly once; one dropped from the queue never starts.
- A turn that has been told to stop sends no further message, and follow-ups stay within their limits.
- A request that opens closes exactly once, and the agent gets one answer to each request that it does not retract.
- A parked request has been withdrawn from the agent and is still open. Allowed, its call may run once, in a new turn.
- At a turn's end each of its tools is final or in the background, and its later events keep its id.
- A steering prompt that the agent has not confirmed by the end of its turn goes to the head of the queue.
- A queued turn starts only in `settle`, after a whole read, so that a turn's trailing output is not the next one's.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from uuid import NAMESPACE_URL, uuid5

from teamster.engine.state import late_answers
from teamster.engine.state.outbox import (
    AddNote,
    AgentGone,
    BeginTurn,
    DeliverResult,
    InterruptTurn,
    Outbox,
    SendAnswer,
    SteerTurn,
    Wake,
)
from teamster.engine.state.requests import Answerer, Gate, Pending, Requests
from teamster.engine.state.turn import FollowUp, Phase, Turn, new_id
from teamster.engine.state.work import Work
from teamster.model import events
from teamster.model.errors import TeamsterError
from teamster.model.events import Event, TurnEnded
from teamster.model.failures import is_spent
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, QuestionRequest, Reply, Withdraw
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import Delivery, DeliveryKind, ErrorKind, LimitKind, Prompt, Status, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire import signals


class TurnRules:
    def __init__(
        self, session_id: str, gate: Gate, answerer: Answerer, max_steps: int | None, new_id: Callable[[], str] = new_id
    ) -> None:
        self.out = Outbox(session_id)
        self.work = Work(self.out)
        self.requests = Requests(self.out, self.work, gate, answerer, self)
        self.turn: Turn | None = None
        self.queue: deque[Turn] = deque()
        self.status = Status.IDLE
        self.held = 0
        """While above 0 no turn starts, because the agent is restarting or busy with an operation."""
        self.closed = False
        self.asleep = False
        """No turn starts until the agent has woken, so a prompt waits in the queue, where a store keeps it."""
        self._wanted_agent = self._closing = False
        self.queue_waits = False
        """The queue waits for the parked requests, as it would have for their turn, until a new prompt comes."""
        self._max_steps = max_steps
        self._new_id = new_id
        self._queue_shown: tuple[Prompt, ...] = ()

    @property
    def waiting_prompts(self) -> tuple[Prompt, ...]:
        return tuple(filter(None, map(attrgetter("prompt"), self.queue)))

    @property
    def phase(self) -> Phase | None:
        """The running turn's phase."""
        return self.turn.phase if self.turn else None

    @property
    def is_waiting_for_answers(self) -> bool:
        return self.queue_waits and bool(self.requests.parked)

    @property
    def _has_next_turn(self) -> bool:
        if self.turn or self.closed or not self.queue:
            return False
        return self.queue[0].follows_answer or not self.is_waiting_for_answers

    @property
    def wants_agent(self) -> bool:
        return self.asleep and self._has_next_turn

    @property
    def reason_to_stay_awake(self) -> str | None:
        return "it is busy with another call" if self.held else self.work_under_way

    @property
    def work_under_way(self) -> str | None:
        """What a sleep would cut short, in words."""
        requests, turn = self.requests, self.turn
        only_asks = requests.open and requests.wait_for_answer and not (requests.with_hooks or requests.saving)
        if (turn and (turn.stopping or not only_asks)) or (requests.any_pending and not only_asks):
            return "a turn is running"
        if self.work.is_running_besides(pending.call for pending in requests.open.values()):
            return "its agent has work running"
        return None

    # The application's commands

    def restore(self, parked: Sequence[Pending], queue: Sequence[Turn], queue_waits: bool) -> None:
        """Take over what the last holder left. The stored events show it already."""
        self.requests.parked = {pending.request.id: pending for pending in parked}
        self.queue, self.queue_waits = deque(queue), queue_waits
        self.status = Status.NEEDS_INPUT if parked else Status.IDLE
        self._queue_shown = self.waiting_prompts

    def add_reader(self) -> None:
        """The application has begun to read the session's events."""
        self.requests.has_reader = True
        for diagnostic in self.out.start_emitting():
            self.out.emit(diagnostic, None)

    def submit(self, prompt: Prompt, attended: bool, steer: bool = False, is_stored: bool = False) -> Delivery:
        running, self.queue_waits = self.turn, False
        if steer and running and running.prompt and _takes_steers(running) and not self.held:
            running.steers[prompt.id] = prompt
            self.out.effects.append(SteerTurn(running, prompt))
            return Delivery(DeliveryKind.STEERED, prompt.id, running.id)
        turn = Turn(prompt.id, prompt, attended, is_stored=is_stored)
        if running is None and not (self.queue or self.held or self.asleep):
            self._start(turn)
            return Delivery(DeliveryKind.STARTED, prompt.id, turn.id)
        turn.is_stored = True
        self.queue.append(turn)
        return Delivery(DeliveryKind.QUEUED, prompt.id, turn.id)

    def dequeue(self, prompt_id: str | None = None, error: TurnError | None = None) -> list[Prompt]:
        dropped = [turn for turn in self.queue if prompt_id in (None, turn.id)]
        for turn in dropped:
            self.queue.remove(turn)
            turn.end(StopReason.FAILED if error else StopReason.CANCELLED, error)
            self.out.effects.append(DeliverResult(turn))
        return [turn.prompt for turn in dropped if turn.prompt]

    def cancel(self, turn_id: str | None = None, clear_queue: bool = False) -> Turn | None:
        """Carry out `Session.cancel`. Returns the running turn, if that is to stop."""
        if self.wants_agent and turn_id is None:  # to the application, that turn is the running one
            self.dequeue(self.queue[0].id)
        if clear_queue or turn_id:
            self.dequeue(None if clear_queue else turn_id)
        self.requests.withdraw_parked(lambda pending: turn_id in (None, pending.turn and pending.turn.id))
        if self.turn is None or turn_id not in (None, self.turn.id):
            return None
        self.turn.requeues_steers &= not clear_queue
        self.stop(StopReason.CANCELLED)
        return self.turn

    def stop(self, stop: StopReason, failure: TurnError | None = None, raised: TeamsterError | None = None) -> None:
        """Tell the running turn to stop. The first reason given stands, but a cancel overrides a failure."""
        if (turn := self.turn) is None:
            return
        turn.raised = raised or turn.raised
        if turn.stopping == StopReason.FAILED and stop == StopReason.CANCELLED:
            turn.stopping, turn.failure = stop, failure  # or a fallback would go on with the turn
        elif turn.stopping is None:
            turn.stopping, turn.failure = stop, failure
            # The interrupt goes first: an agent that saw only the withdrawal would go on with the turn.
            self.out.effects.append(InterruptTurn(turn))
            self.requests.withdraw(lambda pending: pending.turn is turn)

    def stop_at(self, limit: LimitKind) -> None:
        """Tell the running turn to stop at a limit, unless it is stopping already."""
        if self.turn and self.turn.stopping is None:
            self.turn.limit = limit
            self.stop(StopReason.LIMIT)

    def park(self) -> None:
        """Cancel the running turn, and keep open the requests that wait for `answer()`."""
        if (turn := self.turn) and not turn.stopping:  # as in `stop`, the interrupt goes first
            turn.stopping = StopReason.CANCELLED
            self.out.effects.append(InterruptTurn(turn))
        self._park_requests(tell_agent=True)
        self.requests.withdraw(lambda pending: pending.turn is turn)

    def begin_closing(self) -> None:
        self._closing = True
        self._keep_unused_approval()
        self._drop_queue()
        if self.requests.is_stored:
            self.park()
        self.stop(StopReason.CANCELLED)

    def close(self, error: TurnError | None = None) -> None:
        self._keep_unused_approval()
        self.closed = True
        if self.requests.is_stored:
            self._park_requests(tell_agent=False)
        else:
            self.requests.withdraw_parked(lambda pending: True)
        self.agent_gone(error)
        self._drop_queue(error)

    def _park_requests(self, tell_agent: bool) -> None:
        self.queue_waits |= bool(self.requests.open)
        self.requests.park(tell_agent)

    def _drop_queue(self, error: TurnError | None = None) -> None:
        """A prompt whose caller waits for its result goes even with a store, since that caller is told so."""
        for turn in list(self.queue):
            if not (self.requests.is_stored and turn.attended):
                self.dequeue(turn.id, error)

    # Answers to parked requests

    def answered_late(self, pending: Pending, answer: Answer) -> None:
        request = pending.request
        if isinstance(answer, Deny):
            self.out.effects.append(AddNote(late_answers.denied_note(request, answer)))
        elif isinstance(request, QuestionRequest) and isinstance(answer, Reply):
            self._go_on(request.id, late_answers.reply_prompt(request, answer), None)
        elif isinstance(request, PermissionRequest) and isinstance(answer, Allow):
            self._go_on(request.id, late_answers.allowed_prompt(request, pending.stated), request.tool)

    def _go_on(self, request_id: str, text: str, approved: ToolCall | None) -> None:
        """The turn goes ahead of the prompts that waited for the answer, and behind those of earlier answers."""
        prompt = Prompt(self._new_id(), text, literal=True, request_id=request_id)
        ahead = sum(turn.follows_answer for turn in self.queue)
        self.queue.insert(ahead, Turn(prompt.id, prompt, True, approved=approved, is_stored=True))

    @property
    def unused_approval(self) -> Turn | None:
        """The turn for the next holder, should this one go before the model has made the call that was allowed late."""
        turn = self.turn
        if not (turn and turn.prompt and turn.approved) or turn.tools or turn.stopping:
            return None
        prompt = replace(turn.prompt, id=str(uuid5(NAMESPACE_URL, turn.id)))
        return Turn(prompt.id, prompt, True, approved=turn.approved, is_stored=True)

    def _keep_unused_approval(self) -> None:
        if self.requests.is_stored and (again := self.unused_approval):
            self.queue.appendleft(again)

    def use_approval(self, call: ToolCall) -> bool:
        """Whether the call has been allowed late. The model may make it a turn early, which spares that turn."""
        for turn in (self.turn, *self.queue):
            if turn and turn.approved and late_answers.is_same_call(turn.approved, call):
                turn.approved = None
                self.dequeue(turn.id)
                return True
        return False

    # The runner's steps

    def send(self, turn: Turn, message_id: str, follow_up: FollowUp | None = None) -> bool:
        """Note a message for the agent: the prompt, or else a follow-up. False if it must not be sent."""
        if turn.stopping or turn is not self.turn or (follow_up and not turn.may_follow_up(follow_up)):
            return False
        turn.move_to(Phase.ANSWERING)
        turn.message_id = message_id
        turn.messages_sent += 1
        turn.follow_ups += [follow_up] if follow_up else []
        return True

    def conclude(self, turn: Turn) -> None:
        """The turn will send no more messages."""
        if turn.phase is Phase.ANSWERING:  # the adapter refused the message, so the agent has not seen it
            turn.message_id = None
            turn.messages_sent -= 1
        turn.move_to(Phase.FINISHING)

    def finish(self, turn: Turn) -> None:
        done, agent_is_busy = turn.outcome, self.work.turn is None
        ended = TurnEnded(done.stop, error=done.error, fork_point=done.fork_point, limit=done.limit)
        self._end(turn, replace(ended, extensions=done.extensions))
        if agent_is_busy and not self.held:  # with a turn that it began while the features had a step in ours
            self._start(Turn(self._new_id(), None, self.requests.has_reader), under_way=True)

    def set_outcome(
        self,
        turn: Turn,
        stop: StopReason,
        error: TurnError | None,
        raised: TeamsterError | None,
        limit: LimitKind | None = None,
    ) -> None:
        turn.outcome, turn.raised = replace(turn.outcome, stop=stop, error=error, limit=limit), raised

    def set_output(self, turn: Turn, output: object) -> None:
        turn.output = output

    def set_diff(self, turn: Turn, diff: str | None) -> None:
        turn.diff = diff

    def send_steer(self, turn: Turn, prompt: Prompt) -> bool:
        """Note a steering prompt as the hooks left it. False if it comes too late; the turn's end then queues it."""
        if in_time := _takes_steers(turn):
            turn.steers[prompt.id] = prompt
        return in_time

    def block_steer(self, turn: Turn, prompt_id: str) -> bool:
        """Drop a steering prompt that a hook refused. False if the turn's end has queued the prompt already."""
        return turn is self.turn and turn.steers.pop(prompt_id, None) is not None

    # The agent's signals

    def receive(self, signal: signals.Signal) -> None:
        if self.closed:
            if isinstance(signal, signals.Asked):
                self.out.effects.append(SendAnswer(signal.request.id, Withdraw()))
            return
        match signal:
            case signals.Text():
                self.work.text(signal)
            case signals.MessageDone(discarded, parent):
                self.work.end_message(parent, discarded)
            case signals.ToolSeen():
                self.work.tool(signal)
                self._count_steps()
            case signals.Unapproved(tool, parent):
                self.work.clear_refusal(tool.id)
                self.receive(signals.ToolSeen(tool, parent))
            case signals.Asked():
                if signal.request.tool and self._max_steps:  # counted first, so that one step too many is not allowed
                    self.receive(signals.ToolSeen(signal.request.tool, signal.parent))
                self.requests.ask(signal, self.turn)
            case signals.Retracted(request_id) if self.requests.is_pending(request_id):
                self.requests.withdraw(lambda pending: pending.request.id == request_id, tell_agent=False)
            case signals.Used(usage, provisional=True) if self.work.turn:
                self.work.turn.provisional += usage
            case signals.Used(usage) if self.work.turn:
                self.work.turn.usage += usage
                self.work.turn.provisional = Usage()
            case signals.Steered(prompt_id) if self.turn and prompt_id in self.turn.steers:
                self.work.end_message(None)
                self.out.emit(events.UserMessage(self.turn.steers.pop(prompt_id)), self.turn)
            case signals.AgentTurnBegan():
                self._agent_turn_began()
            case signals.TurnDone() if self.turn:
                self._turn_done(self.turn, signal)
            case Event():
                self._pass_on(signal)

    def agent_gone(self, error: TurnError | None = None) -> None:
        """End all that the agent had in progress: as failed with `error`, or else as cancelled."""
        self.requests.withdraw(lambda pending: True, tell_agent=False)
        self.work.abandon(ToolStatus.FAILED if error else ToolStatus.CANCELLED)
        self.out.effects.append(AgentGone())
        if self.turn:
            self.turn.count_provisional_usage()
        if (turn := self.turn) and (turn.phase is Phase.ANSWERING or self.closed):
            self._end(turn, TurnEnded(StopReason.FAILED if error else StopReason.CANCELLED, True, error))
        elif turn:  # the turn goes on with another process, which may use the same tool ids
            turn.tools = {id if id in turn.own_calls else self._new_id(): tool for id, tool in turn.tools.items()}
            self.work.turn = turn

    def settle(self) -> None:
        """Start the next turn, and report the queue and the status. Call after each command, and after each read."""
        if self._has_next_turn and not (self.held or self.asleep):
            self.start_next()
        if self.wants_agent != self._wanted_agent:
            self._wanted_agent = self.wants_agent
            self.out.effects.append(Wake())
        if (self.queue or self._queue_shown) and (waiting := self.waiting_prompts) != self._queue_shown:
            self._queue_shown = waiting
            self.out.emit(events.QueueChanged(waiting), None)
        asking, busy = self.requests.open or self.requests.parked, self.turn or (self.queue and not self.closed)
        status = Status.NEEDS_INPUT if asking else Status.WORKING if busy else Status.IDLE
        if status != self.status:
            self.status = status
            self.out.emit(events.StatusChanged(status), self.turn)

    def start_next(self) -> None:
        self._start(self.queue.popleft())

    def _count_steps(self) -> None:
        if self._max_steps and self.turn and self.turn.steps > self._max_steps:
            self.stop_at(LimitKind.STEPS)

    def _pass_on(self, event: Event) -> None:
        turn, parent = self.work.owner(event.parent_tool_id), event.parent_tool_id
        match event:
            case events.ToolOutputDelta(tool_id=tool_id) if call := self.work.call(tool_id):
                turn, parent = call.turn, call.parent
            case events.CommandOutput(text=text) if turn:
                turn.messages.append([text])
            case events.Retrying(error=error) if _is_hopeless(error) and turn and turn is self.turn:
                self.stop(StopReason.FAILED, error)
                return
        self.out.emit(event, turn, parent)

    def _start(self, turn: Turn, under_way: bool = False) -> None:
        if not under_way:
            self.work.end_tools(None, ToolStatus.COMPLETED)
        self.work.forget_finished()
        self.turn = self.work.turn = turn
        turn.move_to(Phase.PREPARING if turn.prompt else Phase.ANSWERING)
        early = self.out.start_emitting()
        self.out.emit(events.TurnStarted(turn.prompt), turn)
        self.out.effects.append(BeginTurn(turn))
        for diagnostic in early:
            self.out.emit(diagnostic, turn)

    def _agent_turn_began(self) -> None:
        if self.turn is None:
            self._start(Turn(self._new_id(), None, self.requests.has_reader))
        elif self.turn.prompt:
            # The agent's turn overlaps ours. Until one of the two ends, the output belongs to no turn.
            self.work.end_message(None)
            self.work.turn = None

    def _turn_done(self, turn: Turn, done: signals.TurnDone) -> None:
        if done.prompt_id is None and turn.prompt is None:
            turn.outcome = done
            self.finish(turn)
        elif done.prompt_id is None and self.work.turn is None:  # the turn that overlapped ours is over
            self.work.end_tools(None, ToolStatus.COMPLETED)
            self.work.turn = turn
        elif done.prompt_id is not None and done.prompt_id == turn.message_id:
            turn.move_to(Phase.REVIEWING)
            turn.message_id, turn.outcome = None, done
            if turn.stopping == StopReason.FAILED:  # only the agent's retries were stopped, so a fallback may go on
                turn.outcome = replace(done, stop=StopReason.FAILED, error=turn.failure, limit=None)
                turn.stopping = turn.failure = None
            self.work.end_message(None)
            self.work.turn = turn  # any turn of the agent's own that overlapped the message is over too

    def _end(self, turn: Turn, ended: TurnEnded) -> None:
        if turn.stopping:
            ended = replace(ended, stop=turn.stopping, error=turn.failure, limit=turn.limit)
        self.requests.withdraw(
            lambda pending: pending.turn is turn and not self.work.in_background(pending.call, pending.parent)
        )
        unfinished = {StopReason.COMPLETED: ToolStatus.COMPLETED, StopReason.FAILED: ToolStatus.FAILED}
        self.work.end_tools(turn, unfinished.get(ended.stop, ToolStatus.CANCELLED))
        if self._closing:  # the agent obeyed the cancel, and is about to go without giving its final figures
            turn.count_provisional_usage()
        fork_point = None if turn.local else ended.fork_point or turn.id
        turn.end(ended.stop, ended.error, fork_point, ended.limit)
        self.out.emit(replace(ended, usage=turn.usage, fork_point=fork_point, local=turn.local), turn)
        self.out.effects.append(DeliverResult(turn))
        self.turn = self.work.turn = None
        if turn.requeues_steers:
            unconfirmed = reversed(turn.steers.values())
            self.queue.extendleft(
                Turn(prompt.id, prompt, True, was_steer=True, is_stored=True) for prompt in unconfirmed
            )


def _is_hopeless(error: TurnError) -> bool:
    """A rejected key or an empty account is no better on the tenth try."""
    return error.kind == ErrorKind.AUTH or is_spent(error.status, error.message)


def _takes_steers(turn: Turn) -> bool:
    return turn.phase is Phase.ANSWERING and not turn.stopping
