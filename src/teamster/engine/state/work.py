"""The turn rules for messages and tools: which turn each belongs to, and that each ends."""

from collections.abc import Iterable
from dataclasses import field, replace
from typing import Any

from teamster.engine.state.outbox import Outbox, thawed
from teamster.engine.state.turn import Turn
from teamster.model.dataclass import dataclass
from teamster.model.events import MessageEnded, ReasoningDelta, TextDelta, ToolUpdated
from teamster.model.tools import DENIAL, ToolCall, ToolKind, ToolStatus
from teamster.wire.signals import Text, ToolSeen

_MAX_LATE_TOOLS = 256

_MutableText, _MutableReasoning = thawed(TextDelta), thawed(ReasoningDelta)


@dataclass(slots=True)
class _Message:
    id: str
    wire_id: str
    turn: Turn | None
    turn_id: str | None
    parts: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Call:
    tool: ToolCall
    turn: Turn | None
    parent: str | None
    status_is_ours: bool = False
    """teamster set the call's status, and the agent may yet report on the call."""
    refused: bool = False
    """The agent was told not to run the call, and has not yet reported its end."""
    children: dict[str, "Call"] = field(default_factory=dict, repr=False, compare=False)
    """The calls of this subagent that have not ended."""


class Work:
    """The agent's open messages and its tool calls."""

    def __init__(self, out: Outbox) -> None:
        self.turn: Turn | None = None
        """The turn that the agent's own output now belongs to."""
        self._out = out
        self._messages: dict[str | None, _Message] = {}
        self._calls: dict[str, Call] = {}
        self._open: dict[str, Call] = {}
        """The calls that have not ended. Whatever runs for each call looks only at these, or a long turn slows down."""

    @property
    def busy(self) -> bool:
        """Whether a tool is at work in the foreground."""
        return any(call.tool.status in (ToolStatus.PENDING, ToolStatus.RUNNING) for call in self._open.values())

    @property
    def is_quiet(self) -> bool:
        """No message is open, and every call has ended."""
        return not (self._messages or self._open)

    def is_running_besides(self, waiting: Iterable[Call | None]) -> bool:
        """Whether any call is at work, other than these and the subagents that they belong to."""
        excused = set()
        for call in waiting:
            while call and call.tool.id not in excused:
                excused.add(call.tool.id)
                call = self._calls.get(call.parent or "")
        return any(
            call.tool.status == ToolStatus.BACKGROUND or (call.tool.status == ToolStatus.RUNNING and id not in excused)
            for id, call in self._open.items()
        )

    @property
    def has_background_subagent(self) -> bool:
        tools = (call.tool for call in self._open.values())
        return any(tool.kind == ToolKind.SUBAGENT and tool.status == ToolStatus.BACKGROUND for tool in tools)

    def call(self, tool_id: str) -> Call | None:
        return self._calls.get(tool_id)

    def is_under_way(self, tool_id: str) -> bool:
        return tool_id in self._open

    def unfinished(self, name: str) -> list[Call]:
        return [call for call in self._open.values() if call.tool.name == name]

    def owner(self, parent: str | None) -> Turn | None:
        """The turn that output belongs to, given the subagent call that the output comes from, if any."""
        if parent is None:
            return self.turn
        call = self._calls.get(parent)
        return call.turn if call else None

    def text(self, signal: Text) -> None:
        message = self._messages.get(signal.parent)
        if message is None or message.wire_id != signal.message_id:
            message = self._begin_message(signal)
        # This runs for each delta, and a frozen dataclass's `__init__` would be a third of its whole cost.
        event: Any = _MutableReasoning() if signal.reasoning else _MutableText()
        out = self._out
        event.sequence = out.sequence = out.sequence + 1
        event.at = out.now
        event.session_id = out.session_id
        event.turn_id = message.turn_id
        event.parent_tool_id = signal.parent
        event.extensions = {}
        event.text = signal.text
        event.message_id = message.id
        if signal.reasoning:
            event.__class__ = ReasoningDelta
        else:
            event.__class__ = TextDelta
            if message.turn is not None:
                message.parts.append(signal.text)
        out.events.append(event)

    def _begin_message(self, signal: Text) -> _Message:
        self.end_message(signal.parent)
        turn = self.owner(signal.parent)
        message = _Message(f"m{self._out.sequence + 1}", signal.message_id, turn, turn.id if turn else None)
        if turn and signal.parent is None:
            turn.messages.append(message.parts)
        self._messages[signal.parent] = message
        return message

    def end_message(self, parent: str | None, discarded: bool = False) -> None:
        if message := self._messages.pop(parent, None):
            if discarded:
                message.parts.clear()
            self._out.emit(MessageEnded(message.id, discarded), message.turn, parent)

    def tool(self, signal: ToolSeen) -> Call:
        tool = signal.tool
        call = self._calls.get(tool.id)
        if call is None:
            self.end_message(signal.parent)
            parent = signal.parent if signal.parent in self._calls else None
            turn = self.owner(signal.parent)
            call = self._calls[tool.id] = Call(_cancelled_if_stopping(tool, turn), turn, parent)
            self._publish(call, signal)
            return call
        status = call.tool.status
        if status == ToolStatus.DENIED or (status.final and not tool.status.final):
            tool = replace(tool, status=status)
        else:
            tool = _cancelled_if_stopping(tool, call.turn)
        if signal.tool.status.final:
            call.status_is_ours = call.refused = False
            self._end_children(call)
        if tool != call.tool:
            call.tool = tool
            self._publish(call, signal)
        return call

    def ran_though_refused(self, reported: ToolCall) -> bool:
        """Whether the agent reports having run a call that it was told not to run."""
        call = self._calls.get(reported.id)
        ran = reported.status in (ToolStatus.COMPLETED, ToolStatus.BACKGROUND) or reported.exit_code is not None
        return ran and call is not None and call.refused and call.tool.kind == reported.kind

    def clear_refusal(self, tool_id: str) -> None:
        """A call that runs after all must not go on being reported as denied."""
        if (call := self._calls.get(tool_id)) and call.refused:
            call.tool, call.refused = replace(call.tool, status=ToolStatus.PENDING), False
            self._index(call)

    def set_status(self, call: Call, status: ToolStatus, denial: str = "") -> None:
        call.tool = replace(call.tool, status=status)
        call.status_is_ours = True
        self._publish(call, ToolSeen(call.tool, extensions={DENIAL: denial}) if denial else None)

    def _index(self, call: Call) -> None:
        """Call after each change of a call's status."""
        above = self._calls.get(call.parent) if call.parent else None
        for calls in (self._open, above.children) if above else (self._open,):
            if call.tool.status.final:
                calls.pop(call.tool.id, None)
            else:
                calls[call.tool.id] = call

    def _publish(self, call: Call, signal: ToolSeen | None = None) -> None:
        self._index(call)
        if call.turn:
            call.turn.tools[call.tool.id] = call.tool
        self._out.emit(ToolUpdated(call.tool, extensions=signal.extensions if signal else {}), call.turn, call.parent)

    def _end_children(self, parent: Call) -> None:
        self.end_message(parent.tool.id)
        for call in list(parent.children.values()):
            if call.tool.status != ToolStatus.BACKGROUND:
                self._end_children(call)
                self.set_status(call, ToolStatus.CANCELLED)

    def in_background(self, call: Call | None, parent: str | None) -> bool:
        """Whether `call`, or the subagent call `parent` that contains it, may outlive its turn."""
        above = self._calls.get(parent) if parent else None
        return any(each and each.tool.status == ToolStatus.BACKGROUND for each in (call, above))

    def end_tools(self, turn: Turn | None, unfinished: ToolStatus) -> None:
        """Leave every tool of `turn` final or in the background."""
        for call in self._calls.values():  # parents come before their children
            if call.turn is turn and call.tool.status in (ToolStatus.PENDING, ToolStatus.RUNNING):
                self.end_message(call.tool.id)
                self.set_status(call, ToolStatus.BACKGROUND if self.in_background(None, call.parent) else unfinished)
        self.end_message(None)

    def abandon(self, unfinished: ToolStatus) -> None:
        """The agent's process is gone, and its background work with it."""
        for parent in list(self._messages):
            self.end_message(parent)
        for call in self._calls.values():
            if not call.tool.status.final:
                self.set_status(call, unfinished)
        self._calls.clear()

    def forget_finished(self) -> None:
        """Frees ids, which some agents reuse. A call that teamster ended is kept, so a late report finds its turn."""
        late = set([id for id, call in self._calls.items() if call.status_is_ours][-_MAX_LATE_TOOLS:])
        for id, call in list(self._calls.items()):
            if call.tool.status.final and id not in late:
                self.end_message(id)
                del self._calls[id]


def _cancelled_if_stopping(tool: ToolCall, turn: Turn | None) -> ToolCall:
    """Agents report the calls that an interrupt ends, or keeps from starting, as failed."""
    is_cut = tool.status == ToolStatus.FAILED and turn and turn.stopping
    return replace(tool, status=ToolStatus.CANCELLED) if is_cut else tool
