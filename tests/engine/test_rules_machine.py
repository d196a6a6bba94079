"""The turn rules keep their promises under any order of commands and signals."""

import itertools
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import teamster as t
from teamster.control.permissions import Gate
from teamster.engine import outbox
from teamster.engine.rules import TurnRules
from teamster.model.options import Options
from teamster.wire import signals

TOOL_IDS = st.sampled_from(["a", "b", "c"])
PARENTS = st.none() | TOOL_IDS
ERROR = t.TurnError(t.ErrorKind.AGENT, "gone")


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ids = map(str, itertools.count())
        self.rules = TurnRules(outbox.Outbox("s"), Gate(Options(Path())), "if_attended", self.ids.__next__)
        self.rules.listen()
        self.rules.max_steps = 2
        self.prompts, self.asked, self.vetted = [], [], []
        self.sequence, self.running = 0, None
        self.started, self.open, self.closed = set(), set(), set()
        self.told, self.fates = Counter(), Counter()
        self.tools = {}

    @rule(attended=st.booleans(), steer=st.booleans())
    def submit(self, attended, steer):
        if not self.rules.closed:
            self.prompts.append(next(self.ids))
            self.rules.submit(t.Prompt(self.prompts[-1], "x"), attended, steer)

    @rule(stop=st.sampled_from([t.StopReason.CANCELLED, t.StopReason.LIMIT]))
    def cancel(self, stop):
        self.rules.cancel(stop)

    @rule(data=st.data())
    def dequeue(self, data):
        self.rules.dequeue(data.draw(st.sampled_from([None, *self.prompts[-3:]])))

    @rule(data=st.data(), answer=st.sampled_from([t.Allow(), t.Allow(True), t.Deny(), t.Withdraw()]))
    def answer(self, data, answer):
        id = data.draw(st.sampled_from(["unknown", *self.asked[-3:]]))
        was_open = id in self.rules.requests
        assert self.rules.answer(id, answer) == was_open

    @rule(vets=st.booleans())
    def use_hooks(self, vets):
        self.rules.asking.vets = vets

    @rule(data=st.data(), refusal=st.sampled_from([None, t.Deny("no")]), rewritten=st.booleans())
    def finish_vetting(self, data, refusal, rewritten):
        if self.vetted:
            request = data.draw(st.sampled_from(self.vetted[-3:]))
            if rewritten:
                request = t.PermissionRequest(request.id, t.ToolCall(request.tool.id, title="new"))
            self.rules.asking.vetted(request, refusal, self.rules.turn)
            assert not (refusal and request.id in self.rules.requests.keys() - self.open)

    @rule(held=st.booleans())
    def hold(self, held):
        self.rules.held = int(held)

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
        self.rules.receive(signals.TurnDone(data.draw(st.sampled_from([self.running, None, *self.prompts[-2:]])), stop))

    @invariant()
    def promises_hold(self):
        self.rules.settle()
        events, effects = self.rules.out.take()
        for event in events:
            self.see(event)
        self.told.update(effect.request_id for effect in effects if isinstance(effect, outbox.Tell))
        self.fates.update(effect.turn.id for effect in effects if isinstance(effect, outbox.Finish))
        assert max([0, *self.told.values(), *self.fates.values()]) <= 1
        assert self.open == set(self.rules.requests)
        self.vetted += [effect.request for effect in effects if isinstance(effect, outbox.Vet)]
        assert not self.rules.asking.vetting.keys() & (self.open | self.closed | set(self.told))
        assert (self.rules.status == "idle") == (not (self.running or self.rules.queue or self.open))

    def see(self, event):
        self.sequence += 1
        assert event.sequence == self.sequence
        match event:
            case t.TurnStarted():
                assert self.running is None and event.turn_id not in self.started
                self.running = event.turn_id
                self.started.add(event.turn_id)
            case t.TurnEnded():
                assert event.turn_id == self.running
                self.running = None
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
        assert not self.rules.asking.vetting
        assert all(self.fates[id] == 1 for id in self.prompts), "a prompt was lost"
        assert all(status.final for status in self.tools.values())


TestTurnRules = Machine.TestCase
TestTurnRules.settings = settings(
    max_examples=80, stateful_step_count=40, derandomize=True, database=None, deadline=None
)
