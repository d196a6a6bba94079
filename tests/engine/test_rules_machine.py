"""The turn rules keep their promises under any order of commands, runner's steps and signals."""

import itertools
import math
from collections import Counter
from pathlib import Path

from hypothesis import given, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import teamster as t
from teamster.control.permissions import Gate
from teamster.engine.state import outbox
from teamster.engine.state.rules import TurnRules
from teamster.engine.state.turn import FollowUp, Phase
from teamster.model.options import Options
from teamster.wire import signals

TOOL_IDS = st.sampled_from(["a", "b", "c"])
PARENTS = st.none() | TOOL_IDS
ERROR = t.TurnError(t.ErrorKind.AGENT, "gone")
OVERLOADED = t.TurnError(t.ErrorKind.OVERLOADED, "busy")
LIMITS = {FollowUp.REPAIR: 1, FollowUp.BLOCKED_STOP: 8}


def in_phase(*phases):
    return precondition(lambda self: self.rules.phase in phases)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ids = map(str, itertools.count())
        self.rules = TurnRules("s", Gate(Options(Path())), "if_attended", 2, self.ids.__next__)
        self.rules.add_reader()
        self.prompts, self.asked, self.with_hooks = [], [], []
        self.sequence, self.running = 0, None
        self.started, self.open, self.closed = set(), set(), set()
        self.told, self.fates = Counter(), Counter()
        self.tools = {}
        self.allowed = self.approvals = 0
        """The calls that the agent was told to run, and how many of them the application has allowed."""
        self.sent = {}
        """For each turn, its messages: the id, and why it was sent."""
        self.stopped = {}
        """The turns that a cancel or a limit stopped first, with the reason."""

    @rule(attended=st.booleans(), steer=st.booleans())
    def submit(self, attended, steer):
        if not self.rules.closed:
            self.prompts.append(next(self.ids))
            self.rules.submit(t.Prompt(self.prompts[-1], "x"), attended, steer)

    @rule(stop=st.sampled_from([t.StopReason.CANCELLED, t.StopReason.LIMIT]))
    def cancel(self, stop):
        turn = self.rules.turn
        if turn and (turn.stopping is None or (turn.stopping, stop) == ("failed", "cancelled")):
            self.stopped[turn.id] = stop
        self.rules.stop(stop)

    @in_phase(Phase.PREPARING)
    @rule(refused=st.sampled_from([False, False, False, True]))
    def send_the_prompt(self, refused):
        self.send(None, refused)

    @in_phase(Phase.ANSWERING)
    @rule(stop=st.sampled_from(t.StopReason))
    def answer_the_message(self, stop):
        self.rules.receive(signals.TurnDone(self.rules.turn.message_id, stop))

    @in_phase(Phase.REVIEWING)
    @rule(kind=st.sampled_from(FollowUp), refused=st.sampled_from([False, False, False, True]))
    def follow_up(self, kind, refused):
        self.send(kind, refused)

    @in_phase(Phase.REVIEWING)
    @rule(kind=st.sampled_from(list(LIMITS)))
    def follow_up_without_end(self, kind):
        """An answer that never fits, or a hook that blocks every stop."""
        for _ in range(LIMITS[kind] + 1):
            if not self.send(kind):
                return
            self.answer_the_message(t.StopReason.COMPLETED)
        raise AssertionError("the turn never gave up")

    @in_phase(Phase.ANSWERING)
    @rule(cancelled=st.booleans())
    def fall_back(self, cancelled):
        """The agent's retries are stopped, the agent is replaced, and the turn goes on unless the user cancels it."""
        turn = self.rules.turn
        if not turn.prompt or turn.stopping:
            return
        self.rules.stop(t.StopReason.FAILED, OVERLOADED)
        if cancelled:
            self.cancel(t.StopReason.CANCELLED)
        self.answer_the_message(t.StopReason.CANCELLED)
        assert cancelled or (turn.outcome.stop, turn.outcome.error) == ("failed", OVERLOADED)
        calls = len(turn.tools)
        self.rules.agent_gone()
        assert (self.rules.turn, self.rules.work.turn, len(turn.tools)) == (turn, turn, calls)
        assert self.send(FollowUp.FALLBACK) != cancelled

    @in_phase(Phase.PREPARING, Phase.REVIEWING, Phase.FINISHING)
    @rule(failed=st.booleans())
    def finish(self, failed):
        turn = self.rules.turn
        if failed:
            self.rules.set_outcome(turn, t.StopReason.FAILED, ERROR, None)
        (self.rules.finish if turn.phase is Phase.FINISHING else self.rules.conclude)(turn)

    def send(self, kind, refused=False):
        turn, id = self.rules.turn, next(self.ids)
        sent = self.sent.setdefault(turn.id, [])
        allowed = not turn.stopping and [why for _, why in sent].count(kind) < LIMITS.get(kind, len(sent) + 1)
        assert self.rules.send(turn, id, kind) == allowed
        assert not (allowed and turn.id in self.stopped), "a stopped turn sent a message"
        if refused or not allowed:
            self.rules.conclude(turn)
            return False
        sent.append((id, kind))
        return True

    @precondition(lambda self: self.rules.turn and self.rules.turn.steers)
    @rule(blocked=st.booleans())
    def screen_a_steer(self, blocked):
        turn = self.rules.turn
        prompt = next(iter(turn.steers.values()))
        if blocked:
            self.fates[prompt.id] += self.rules.block_steer(turn, prompt.id)
        else:
            assert self.rules.send_steer(turn, prompt) == (turn.message_id is not None and not turn.stopping)

    @rule(data=st.data())
    def dequeue(self, data):
        self.rules.dequeue(data.draw(st.sampled_from([None, *self.prompts[-3:]])))

    @rule(data=st.data(), answer=st.sampled_from([t.Allow(), t.Allow(True), t.Deny(), t.Withdraw()]))
    def answer(self, data, answer):
        id = data.draw(st.sampled_from(["unknown", *self.asked[-3:]]))
        was_open = id in self.open
        assert self.rules.requests.answer(id, answer) == was_open
        if was_open and isinstance(answer, t.Allow):
            self.approvals += math.inf if answer.always else 1

    @rule()
    def sleep(self):
        if not self.rules.reason_to_stay_awake:
            waiting = set(self.open)
            self.rules.park()
            if turn := self.rules.turn:
                self.stopped[turn.id] = t.StopReason.CANCELLED
            self.rules.agent_gone()
            assert set(self.rules.requests.parked) == waiting

    @rule(hooks=st.booleans())
    def use_hooks(self, hooks):
        self.rules.requests.has_hooks = hooks

    @rule(data=st.data(), refusal=st.sampled_from([None, t.Deny("no")]), rewritten=st.booleans())
    def finish_the_hooks(self, data, refusal, rewritten):
        if self.with_hooks:
            request = data.draw(st.sampled_from(self.with_hooks[-3:]))
            if rewritten:
                request = t.PermissionRequest(request.id, t.ToolCall(request.tool.id, title="new"))
            self.rules.requests.hooks_done(request, refusal, self.rules.turn)
            assert not (refusal and request.id in self.rules.requests.open.keys() - self.open)

    @rule(held=st.booleans())
    def hold(self, held):
        self.rules.held = int(held)

    @rule(holding=st.booleans())
    def hold_requests(self, holding):
        requests = self.rules.requests
        if holding:
            requests.holding = True
        else:
            requests.stop_holding()
            assert not requests.held

    @rule(error=st.sampled_from([None, ERROR]))
    def lose_the_agent(self, error):
        self.rules.agent_gone(error)

    @rule(parent=PARENTS, message=st.sampled_from(["", "m"]), done=st.none() | st.booleans())
    def text(self, parent, message, done):
        self.rules.receive(signals.Text("x", message, parent=parent))
        if done is not None:
            self.rules.receive(signals.MessageDone(done, parent))

    @rule(id=TOOL_IDS, status=st.sampled_from(t.ToolStatus), parent=PARENTS)
    def tool(self, id, status, parent):
        self.rules.receive(signals.ToolSeen(t.ToolCall(id, status=status), parent))

    @rule(tool=TOOL_IDS, parent=PARENTS)
    def ask(self, tool, parent):
        self.asked.append(next(self.ids))
        self.rules.receive(signals.Asked(t.PermissionRequest(self.asked[-1], t.ToolCall(tool)), parent))

    @rule(data=st.data())
    def retract(self, data):
        self.rules.receive(signals.Retracted(data.draw(st.sampled_from(["unknown", *self.asked[-3:]]))))

    @rule(data=st.data())
    def confirm_a_steer(self, data):
        self.rules.receive(signals.Steered(data.draw(st.sampled_from(["unknown", *self.prompts[-3:]]))))

    @rule()
    def begin_its_own_turn(self):
        self.rules.receive(signals.AgentTurnBegan())

    @rule(data=st.data(), stop=st.sampled_from(t.StopReason))
    def end_a_turn(self, data, stop):
        messages = [id for sent in self.sent.values() for id, _ in sent]
        id = data.draw(st.sampled_from([self.running, None, *self.prompts[-2:], *messages[-3:]]))
        turn, phase = self.rules.turn, self.rules.phase
        stale = turn and turn.prompt and (id is None or id != turn.message_id)
        self.rules.receive(signals.TurnDone(id, stop))
        assert not stale or turn.phase is phase, "the end of an earlier message moved the turn"

    @invariant()
    def promises_hold(self):
        self.rules.settle()
        events, effects = self.rules.out.take()
        for event in events:
            self.see(event)
        self.told.update(effect.request_id for effect in effects if isinstance(effect, outbox.SendAnswer))
        self.fates.update(effect.turn.id for effect in effects if isinstance(effect, outbox.DeliverResult))
        assert max([0, *self.told.values(), *self.fates.values()]) <= 1
        assert self.open == {*self.rules.requests.open, *self.rules.requests.parked}
        self.allowed += sum(isinstance(getattr(effect, "answer", None), t.Allow) for effect in effects)
        assert self.allowed <= self.approvals
        self.with_hooks += [effect.request for effect in effects if isinstance(effect, outbox.AskHooks)]
        assert not self.rules.requests.with_hooks.keys() & (self.open | self.closed | set(self.told))
        assert (self.rules.status == "idle") == (not (self.running or self.rules.queue or self.open))

    def see(self, event):
        self.sequence += 1
        assert event.sequence == self.sequence
        match event:
            case t.TurnStarted():
                assert self.running is None and event.turn_id not in self.started
                self.running = event.turn_id
                self.started.add(event.turn_id)
                if event.prompt and event.prompt.request_id:
                    assert event.prompt.request_id in self.closed
                    self.prompts.append(event.turn_id)
            case t.TurnEnded():
                assert event.turn_id == self.running
                self.running = None
                assert event.stop == self.stopped.get(event.turn_id, event.stop)
                assert event.local == (event.turn_id in self.prompts and not self.sent.get(event.turn_id))
                statuses = {status for (turn, _), status in self.tools.items() if turn == event.turn_id}
                assert not statuses & {"pending", "running"}
            case t.RequestOpened(request=request):
                assert request.id not in self.open | self.closed
                self.open.add(request.id)
            case t.RequestClosed(request_id=id):
                self.open.remove(id)
                self.closed.add(id)
            case t.ToolUpdated(tool=tool):
                self.tools[event.turn_id, tool.id] = tool.status
            case t.UserMessage(prompt=prompt):
                self.fates[prompt.id] += 1
            case t.TextDelta(parent_tool_id=None):
                assert event.turn_id in (None, self.running)
        assert event.turn_id is None or event.turn_id in self.started

    def teardown(self):
        self.rules.close()
        self.promises_hold()
        assert (self.running, self.open) == (None, set())
        assert not self.rules.requests.any_pending
        assert all(self.fates[id] == 1 for id in self.prompts), "a prompt was lost"
        assert all(status.final for status in self.tools.values())


TestTurnRules = Machine.TestCase
TestTurnRules.settings = settings(
    max_examples=150, stateful_step_count=50, derandomize=True, database=None, deadline=None
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(data=st.data())
def test_a_turn_of_many_messages(data):
    """The machine above spreads its steps over all rules, and seldom gets deep into one turn. This does."""
    machine, draw = Machine(), data.draw
    steps = {
        Phase.PREPARING: [lambda: machine.send(None)],
        Phase.ANSWERING: [
            lambda: machine.answer_the_message(draw(st.sampled_from(t.StopReason))),
            lambda: machine.fall_back(draw(st.booleans())),
            lambda: machine.end_a_turn(data, t.StopReason.COMPLETED),
            lambda: machine.ask(draw(TOOL_IDS), None),
            lambda: machine.submit(True, True),
            lambda: machine.answer(data, draw(st.sampled_from([t.Allow(), t.Deny()]))),
            machine.sleep,
        ],
        Phase.REVIEWING: [
            lambda: machine.send(draw(st.sampled_from(FollowUp))),
            lambda: machine.follow_up_without_end(draw(st.sampled_from(list(LIMITS)))),
            lambda: machine.cancel(draw(st.sampled_from([t.StopReason.CANCELLED, t.StopReason.LIMIT]))),
        ],
        Phase.FINISHING: [lambda: machine.finish(draw(st.booleans()))],
        None: [lambda: machine.submit(True, False), lambda: machine.answer(data, t.Allow())],
    }
    for _ in range(25):
        choices = steps[machine.rules.phase]
        choices[draw(st.integers(0, len(choices) - 1))]()
        machine.promises_hold()
    machine.teardown()
