"""A session's events, gathered into steps: a prompt, a response of the model with its tool calls, or a system event."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from teamster.model import events
from teamster.model.events import Event, HistoryChange
from teamster.model.history import HistoryMessage, Role
from teamster.model.requests import Answer, Deny, QuestionRequest, Reply, Request
from teamster.model.tools import DENIAL, STATED_INPUT, ToolCall, ToolKind, ToolStatus
from teamster.model.turns import Prompt
from teamster.store.state import Author

Source = Literal["user", "agent", "system"]


@dataclass(slots=True)
class Call:
    id: str
    """Unique in the session, which the agent's own id may not be."""
    tool: ToolCall
    step: Step
    thread: Thread
    subagent: Thread | None = None
    denial: str = ""
    stated_input: dict[str, Any] | None = None
    """What the model gave, if a hook has rewritten it."""

    def update(self, tool: ToolCall) -> None:
        self.tool = tool
        self.step.has_result |= tool.status not in (ToolStatus.PENDING, ToolStatus.RUNNING)


@dataclass(slots=True)
class Step:
    source: Source
    at: datetime | None
    turn_id: str | None
    author: Author = field(default_factory=Author)
    texts: dict[str, list[str]] = field(default_factory=dict)
    """The deltas of each message, by its id."""
    reasoning: dict[str, list[str]] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    has_result: bool = False
    """One of its calls has ended, or gone into the background."""
    prompt: Prompt | None = None
    event: events.HistoryChanged | events.ContextCompacted | None = None
    """The change of context that a system step stands for."""
    ended: events.TurnEnded | None = None
    """Set on a turn's last step."""
    is_whole_turn: bool = False
    """The agent did nothing else in the turn, so the turn's usage is this step's."""
    copied: bool = False
    rolled_back: bool = False


@dataclass(slots=True)
class Thread:
    """The work of the main agent, or of one subagent."""

    id: str
    author: Author = field(default_factory=Author)
    steps: list[Step] = field(default_factory=list)
    subagents: list[Thread] = field(default_factory=list)
    started_by: Call | None = None


def gather(session_id: str, authors: Mapping[int, Author], stored: Iterable[Event]) -> Thread:
    """The main agent's thread, whose `author` is the last one. `authors` are as in `SessionState`."""
    gatherer = _Gatherer(Thread(session_id, authors[0]))
    for event in stored:
        gatherer.observe(event)
        gatherer.main.author = authors.get(event.sequence, gatherer.main.author)
    return gatherer.main


class _Gatherer:
    def __init__(self, main: Thread) -> None:
        self.main = main
        self._turn_start = 0
        self._calls: dict[str, Call] = {}
        self._uses: Counter[str] = Counter()
        self._requests: dict[str, Request] = {}
        self._strays: dict[str, Thread] = {}
        """Subagents whose call the agent never reported."""
        self._delegations: list[Call] = []
        self._delegated = False
        """A subagent has worked since the last turn ended, so the next turn's usage may include its own."""

    def observe(self, event: Event) -> None:
        self._delegated |= event.parent_tool_id is not None
        match event:
            case events.TextDelta(text, id):
                self._response(event, for_call=False).texts.setdefault(id, []).append(text)
            case events.ReasoningDelta(text, id):
                self._response(event, for_call=False).reasoning.setdefault(id, []).append(text)
            case events.MessageEnded(id, discarded=True):
                self._discard(self._thread(event), id)
            case events.ToolUpdated(tool):
                self._tool(event, tool)
            case events.RequestOpened(request):
                self._asked(event, request)
            case events.RequestClosed(id, answer) if id in self._requests:
                self._answered(self._requests.pop(id), answer)
            case events.ContextCompacted():
                self._add(event, "system").event = event
            case events.CommandOutput(text):
                self._add(event, "system").texts[""] = [text]
            case _ if event.parent_tool_id is None:
                self._observe_main(event)

    def _observe_main(self, event: Event) -> None:
        match event:
            case events.TurnStarted(prompt):
                self._turn_start = len(self.main.steps)
                if prompt:
                    self._prompt(event, prompt)
            case events.UserMessage(prompt):
                self._prompt(event, prompt)
            case events.TurnEnded():
                self._turn_ended(event)
            case events.SessionUpdated(info):
                known = self.main.author.model if self.main.author.agent == info.agent.id else None
                self.main.author = Author(info.agent.id, info.details.version, info.model or known)
            case events.HistoryChanged():
                self._history_changed(event)

    def _thread(self, event: Event) -> Thread:
        if (parent := event.parent_tool_id) is None:
            return self.main
        if call := self._calls.get(parent):
            return self._subagent(call)
        if parent not in self._strays:
            self._strays[parent] = self._new_thread(self.main)
        return self._strays[parent]

    def _subagent(self, call: Call) -> Thread:
        if call.subagent is None:
            call.subagent = self._new_thread(call.thread)
            call.subagent.started_by = call
            self._delegations.append(call)
        return call.subagent

    def _new_thread(self, parent: Thread) -> Thread:
        thread = Thread(f"{parent.id}/subagent-{len(parent.subagents) + 1}", replace(self.main.author, model=None))
        parent.subagents.append(thread)
        return thread

    def _add(self, event: Event, source: Source) -> Step:
        thread = self._thread(event)
        thread.steps.append(Step(source, event.at, event.turn_id, thread.author))
        return thread.steps[-1]

    def _response(self, event: Event, for_call: bool) -> Step:
        """No event marks a model call. Text that follows a tool call begins one, as does a call after a result."""
        steps = self._thread(event).steps
        if steps and (last := steps[-1]).source == "agent" and last.turn_id == event.turn_id and not last.copied:
            takes_more = not last.calls or (for_call and not last.has_result)
            if takes_more:
                return last
        return self._add(event, "agent")

    def _discard(self, thread: Thread, message_id: str) -> None:
        for index in reversed(range(len(thread.steps))):
            step = thread.steps[index]
            if any([step.texts.pop(message_id, None), step.reasoning.pop(message_id, None)]):
                if not (step.texts or step.reasoning or step.calls):
                    del thread.steps[index]
                return

    def _tool(self, event: Event, tool: ToolCall) -> None:
        call = self._calls.get(tool.id)
        if call is None or (call.tool.status.final and call.step.turn_id != event.turn_id):  # agents reuse ids
            call = self._calls[tool.id] = self._call(tool, self._response(event, for_call=True), self._thread(event))
        call.update(tool)
        call.denial = event.extensions.get(DENIAL, call.denial)
        call.stated_input = event.extensions.get(STATED_INPUT, call.stated_input)
        if tool.kind == ToolKind.SUBAGENT and tool.status in (ToolStatus.BACKGROUND, ToolStatus.COMPLETED):
            self._subagent(call)
            self._delegated = True

    def _call(self, tool: ToolCall, step: Step, thread: Thread) -> Call:
        self._uses[tool.id] += 1
        uses = self._uses[tool.id]
        step.calls.append(Call(tool.id if uses == 1 else f"{tool.id}#{uses}", tool, step, thread))
        return step.calls[-1]

    def _asked(self, event: Event, request: Request) -> None:
        self._requests[request.id] = request
        if isinstance(request, QuestionRequest) and not (request.tool and request.tool.id in self._calls):
            asked = [{"question": each.text, "choices": list(each.choices)} for each in request.questions]
            self._tool(event, ToolCall(request.id, name="question", input={"questions": asked}))

    def _answered(self, request: Request, answer: Answer) -> None:
        if call := self._calls.get(request.id):  # a question that the agent showed no call for
            if isinstance(answer, Reply):
                output = "\n".join(", ".join(chosen) for chosen in answer.answers)
                call.update(replace(call.tool, status=ToolStatus.COMPLETED, output=output))
            else:
                status = ToolStatus.DENIED if isinstance(answer, Deny) else ToolStatus.CANCELLED
                call.update(replace(call.tool, status=status))
        elif request.tool:
            call = self._calls.get(request.tool.id)
        if call and isinstance(answer, Deny):
            call.denial = answer.message

    def _prompt(self, event: Event, prompt: Prompt) -> None:
        sent = self.main.steps[self._turn_start :]
        rewritten = (each for each in sent if each.prompt and each.prompt.id == prompt.id)
        step = next(rewritten, None) or self._add(event, "system" if prompt.request_id else "user")
        step.prompt, step.texts = prompt, {"": [prompt.text]}

    def _turn_ended(self, ended: events.TurnEnded) -> None:
        steps = self.main.steps[self._turn_start :]
        if ended.local:  # the agent saw nothing of it, but a command may have changed the context
            self.main.steps[self._turn_start :] = [
                each for each in steps if each.event or each.copied or each.turn_id != ended.turn_id
            ]
        elif steps := [each for each in steps if each.turn_id == ended.turn_id]:
            last = steps[-1]
            alone = not any(each.source == "agent" or each.event for each in steps[:-1])
            last.ended = ended
            last.is_whole_turn = alone and last.source == "agent" and not self._delegated
            self._delegations = [each for each in self._delegations if not each.tool.status.final]
            self._delegated = bool(self._delegations)
        self._turn_start = len(self.main.steps)

    def _history_changed(self, changed: events.HistoryChanged) -> None:
        if changed.change == HistoryChange.ROLLBACK:
            is_cut = False
            for step in self.main.steps:
                is_cut = is_cut or step.turn_id in changed.removed_turn_ids
                step.rolled_back |= is_cut
        elif changed.change == HistoryChange.HANDOFF:
            self._calls.clear()  # in mid-turn too, the new agent may use the previous agent's ids
            if self.main.author.agent != changed.agent:
                self.main.author = Author(changed.agent)
        self._add(changed, "system").event = changed
        for message in changed.messages:
            self._copy(message)

    def _copy(self, message: HistoryMessage) -> None:
        step = Step("user" if message.role == Role.USER else "agent", None, message.turn_id, copied=True)
        if message.role == Role.SUMMARY:
            step.source, step.event = "system", events.ContextCompacted(summary=message.text)
        elif message.tool:
            self._call(message.tool, step, self.main)
        else:
            step.texts[""] = [message.text]
        self.main.steps.append(step)
