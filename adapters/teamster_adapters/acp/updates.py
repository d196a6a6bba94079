"""What `session/update` carries, as signals. `Decoder` adds the requests and the prompts' results."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from teamster.model import events
from teamster.model.events import Diagnostic, DiagnosticLevel
from teamster.model.host_tools import HOST_SERVER
from teamster.model.tools import FileDiff, PlanStep, StepStatus, ToolCall, ToolKind, ToolStatus
from teamster.wire import signals
from teamster.wire.fields import count, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp.calls import Reading, call_asked_about, is_same_work
from teamster_adapters.acp.prompts import Captured
from teamster_adapters.acp.settings import Settings
from teamster_adapters.acp.tool_output import block_text, content_text, keeps_output, printed_in, without_printed

COMMANDS_LISTED = "commands listed"

_KINDS = {kind.value: kind for kind in ToolKind}
_NOT_IN_ACP = (ToolKind.MCP, ToolKind.SUBAGENT)  # ACP has no such kinds, so a later update must not undo them
_STATUSES = {
    "pending": ToolStatus.PENDING,
    "in_progress": ToolStatus.RUNNING,
    "completed": ToolStatus.COMPLETED,
    "failed": ToolStatus.FAILED,
}
_STEPS = {status.value: status for status in StepStatus}
_SUBAGENT_ENDS = {"cancelled": ToolStatus.CANCELLED, "error": ToolStatus.FAILED}
_TOOL_UPDATES = ("tool_call", "tool_call_update")
_MOST_ENDED = 64


class Updates:
    """The part of `Decoder` that handles `session/update`."""

    def __init__(self) -> None:
        self.settings = Settings()
        self.cancelling = False
        self.captured: Captured | None = None
        """Collects the text while a hidden prompt or a slash command runs."""
        self.compacting_on_request = False
        self.compaction_reported = False
        """Whether the agent itself has reported the end of the compaction that was asked for."""
        self.context_tokens: int | None = None
        self.tools: dict[str, ToolCall] = {}
        self.cwd = Path()
        """The session's folder, in which a call's relative paths lie."""
        self.mcp_servers: Collection[str] = (HOST_SERVER,)
        """The names of the session's MCP servers, by which their tools are told from the agent's own."""
        self._readings: dict[str, Reading] = {}
        self._unreported: dict[str, None] = {}
        """The ids of the calls that only a request has named so far, among some that have been reported since."""
        self._ended: dict[str, tuple[ToolCall, Reading]] = {}
        self._aliases: dict[str, str] = {}
        """The call that another id stands for."""
        self.subagents: dict[str, str] = {}
        """For each subagent's session, the id of the tool call that represents the subagent."""
        self._compactions: dict[str, str] = {}
        self.updates: dict[str, Callable[[Frame], Iterable[Signal]]] = {
            "agent_message_chunk": self._chunk,
            "agent_thought_chunk": self._chunk,
            "tool_call": self.tool_update,
            "tool_call_update": self.tool_update,
            "plan": self.plan_update,
            "usage_update": self.usage_update,
            "compaction_update": self.compaction_update,
            "subagent_update": self.subagent_update,
            "available_commands_update": self._commands_update,
            "config_option_update": self._options_update,
            "current_mode_update": self._mode_update,
            "notice": self._notice,
        }

    def said(self, words: str, update: Frame) -> Iterable[Signal]:
        """Decode a chunk of the answer."""
        return (Text(words, update.get("messageId") or ""),) if words else ()

    def thought(self, words: str, update: Frame) -> Iterable[Signal]:
        """Decode a chunk of reasoning."""
        return (Text(words, text(update, "messageId"), reasoning=True),) if words else ()

    def _chunk(self, update: Frame) -> Iterable[Signal]:
        words = block_text(mapping(update, "content"))
        if words is None:
            kind = text(update, "content", "type")
            return [signals.unknown(f"content {kind!r}", update) if kind else signals.malformed("chunk", update)]
        decoded = (self.said if update["sessionUpdate"] == "agent_message_chunk" else self.thought)(words, update)
        return self.captured.filter(decoded) if self.captured else decoded

    def release_text(self) -> Iterable[Signal]:
        """The text that was held back as a command's possible output, now that a model is known to have written it."""
        return self.captured.release() if self.captured else ()

    def tool_update(self, update: Frame) -> Iterator[Signal]:
        if not (id := text(update, "toolCallId")):
            yield signals.malformed("tool call", update)
            return
        yield from self.release_text()
        id, update = self._placed(id, update)
        if self._is_printing(id, update):
            yield from self._printing(id, update)
            return
        before = self._with_printed(id)
        tool = self.merge(id, update)
        extensions = mapping(update, "_meta")
        if tool.status.final:
            del self.tools[id]
            if reading := self._readings.pop(id, None):
                self._remember(tool, reading)
                if (raw := update.get("rawOutput") or content_text(update)) is not None:
                    extensions = extensions | {"raw_output": raw}
            if self.cancelling and tool.kind == ToolKind.EXECUTE:  # some call a killed command `completed`
                tool = replace(tool, status=ToolStatus.CANCELLED)
        elif before and (more := self.new_output(before, tool)):
            yield events.ToolOutputDelta(id, more)
            if replace(tool, output=before.output) == before:
                return
        yield signals.ToolSeen(tool, extensions=extensions)

    def _is_printing(self, id: str, update: Frame) -> bool:
        """Whether the call's output comes piece by piece, and `update` at most adds to it."""
        tool, reading = self.tools.get(id), self._readings.get(id)
        if tool is None or reading is None or tool.status.final:
            return False
        return bool(reading.printed or printed_in(update)) and keeps_output(update)

    def _printing(self, id: str, update: Frame) -> Iterator[Signal]:
        before, tool = self.tools[id], self._merge(id, without_printed(update))
        if more := printed_in(update):
            self._readings[id].printed.append(more)
            yield events.ToolOutputDelta(id, more)
        if tool != before:
            yield signals.ToolSeen(self._with_printed(id) or tool, extensions=mapping(update, "_meta"))

    def _with_printed(self, id: str) -> ToolCall | None:
        """The open call, once it has been given all that it has printed."""
        tool, reading = self.tools.get(id), self._readings.get(id)
        if tool and reading and reading.printed:
            tool = self.tools[id] = replace(tool, output="".join([tool.output or "", *reading.printed]))
            reading.printed.clear()
        return tool

    def unreported_output(self) -> Iterator[Signal]:
        """A snapshot of each call that has printed since its last one. Call before a turn's end."""
        for id in [id for id, reading in self._open_readings().items() if reading.printed]:
            if tool := self._with_printed(id):
                yield signals.ToolSeen(tool)

    def _placed(self, id: str, update: Frame) -> tuple[str, Frame]:
        """The id of the call that `update` is about, and `update` without a status that is out of date."""
        announces = update.get("sessionUpdate") == "tool_call"
        if announces and id not in self.tools:
            self._aliases.pop(id, None)
            unreported = self._unreported = dict.fromkeys(filter(self._is_unreported, self._unreported))
            call = self._alone(update) if unreported else None
            if same := [each for each in unreported if call and is_same_work(call, self.tools[each])]:
                self._aliases[id] = same[-1]  # its request came first, under another id
        id = self._aliases.get(id, id)
        if id not in self.tools and (ended := self._ended.pop(id, None)):
            # Agents use ids again. But Cline 3.0.76 announces a call after its updates, and others add to one late.
            is_new = ended[1].announced if announces else update.get("status") == "pending"
            if not is_new and mapping(update, "rawInput") in ({}, ended[0].input):
                self.tools[id], self._readings[id] = ended
        known = self.tools.get(id) if id in self._readings else None
        if known and (known.status.final or announces) and update.get("status") in ("pending", "in_progress"):
            update = update if known.status == ToolStatus.PENDING else update | {"status": None}
        return id, update

    def _remember(self, tool: ToolCall, reading: Reading) -> None:
        self._ended[tool.id] = tool, reading
        if len(self._ended) > _MOST_ENDED:
            del self._ended[next(iter(self._ended))]

    def _open_readings(self) -> dict[str, Reading]:
        """Also drops what is left of the calls that ended with their turn."""
        self._readings = {id: reading for id, reading in self._readings.items() if id in self.tools}
        self._aliases = {other: id for other, id in self._aliases.items() if id in self.tools}
        return self._readings

    def _is_unreported(self, id: str) -> bool:
        return id in self.tools and id in self._readings and not self._readings[id].reported

    def _alone(self, update: Frame) -> ToolCall:
        """The call as `update` alone states it."""
        return Reading(self.cwd, self.mcp_servers).read(_merged(ToolCall(""), update), None, update)

    def requested(self, session: str, update: Frame, request_id: str) -> ToolCall:
        """The call that a permission request is about. `update` is its `toolCall`, which may have an id of its own."""
        stated, update = self.tool_id(session, update), update | {"status": "pending"}
        id = stated or request_id
        if self._aliases.get(id) not in self.tools:
            self._aliases.pop(id, None)
        # Some agents give every request the same id, so nothing of an earlier request may carry over.
        is_reused = id in self._aliases or self._is_unreported(id)
        if (is_reused or id not in self.tools) and (readings := self._open_readings()):
            found = call_asked_about(self._alone(update), self.tools, readings)
            if other := found or (request_id if is_reused else None):
                self._aliases[id] = other
                id = other
        return self.merge(id, update)

    def new_output(self, before: ToolCall, tool: ToolCall) -> str:
        """What a running tool has added to its output. Content that was replaced shows only in the snapshot."""
        old, new = before.output or "", tool.output or ""
        return new[len(old) :] if tool.status == ToolStatus.RUNNING and new.startswith(old) else ""

    def merge(self, id: str, update: Frame) -> ToolCall:
        self._with_printed(id)
        return self._merge(id, update)

    def _merge(self, id: str, update: Frame) -> ToolCall:
        tool = _merged(self.tools.get(id) or ToolCall(id), update)
        for part in mappings(update, "content"):
            if part.get("type") == "session" and self.subagents.setdefault(text(part, "sessionId"), id) == id:
                tool = replace(tool, kind=ToolKind.SUBAGENT)
        tool = self.tools[id] = self.refine(tool, update)
        return tool

    def refine(self, tool: ToolCall, update: Frame) -> ToolCall:
        """Return `tool` with the details that this agent puts in fields of its own in `update`.

        By default they are looked for in the shapes that are common among agents. An override that knows the agent's
        shapes need not call this.
        """
        before = self.tools.get(tool.id)
        if before is None or tool.id not in self._readings:
            self._readings[tool.id] = Reading(self.cwd, self.mcp_servers)
            self._unreported[tool.id] = None
        return self._readings[tool.id].read(tool, before, update)

    def subagent_update(self, update: Frame) -> Iterator[Signal]:
        if not (session := text(update, "sessionId")):
            yield signals.malformed("subagent update", update)
            return
        id = self.subagents.setdefault(session, session)
        if id != session:  # a call of the agent's own stands for it, and has its own updates
            return
        tool = self.tools.get(id) or ToolCall(id, ToolKind.SUBAGENT, status=ToolStatus.RUNNING)
        status = ToolStatus.RUNNING if mapping(update, "state") else tool.status
        if text(update, "state", "state") == "idle":
            status = _SUBAGENT_ENDS.get(text(update, "state", "stopReason"), ToolStatus.COMPLETED)
        title = text(update, "title") or tool.title or text(update, "description")
        tool = self.tools[id] = replace(tool, title=title, status=status)
        yield signals.ToolSeen(tool, extensions=mapping(update, "_meta"))

    def child_update(self, session: str, update: Frame) -> Iterator[Signal]:
        """Decode a subagent's text and tools, nested under its call. A subagent's settings and context are ignored."""
        parent, kind = self.subagents[session], text(update, "sessionUpdate")
        if kind in _TOOL_UPDATES:
            update = update | {"toolCallId": self.tool_id(session, update)}
        elif kind not in ("agent_message_chunk", "agent_thought_chunk", "subagent_update"):
            return
        for signal in self.updates[kind](update):
            yield replace(signal, parent=parent) if isinstance(signal, Text | signals.ToolSeen) else signal

    def tool_id(self, session: str, update: Frame) -> str:
        id = text(update, "toolCallId")
        return f"{session}/{id}" if id and session in self.subagents else id  # ids are unique only within a session

    def plan_update(self, update: Frame) -> Iterator[Signal]:
        entries = mappings(update, "entries")
        steps = (
            PlanStep(text(each, "content"), _STEPS.get(text(each, "status"), StepStatus.PENDING)) for each in entries
        )
        yield events.PlanUpdated(tuple(steps))

    def usage_update(self, update: Frame) -> Iterator[Signal]:
        if (used := count(update, "used")) is not None:
            self.context_tokens = used
            yield events.ContextUsage(used, count(update, "size") or None)

    def compaction_update(self, update: Frame) -> Iterator[Signal]:
        id, status = text(update, "compactionId"), text(update, "status")
        earlier, self._compactions[id] = self._compactions.get(id), status
        if earlier is None and not self.compacting_on_request:
            yield events.CompactionStarted(automatic=True)
        if status == earlier:
            return
        if status == "completed":
            yield self.compacted(self.context_tokens, None)
        elif status == "failed":
            reason = text(update, "error") or "the compaction failed"
            if self.compacting_on_request and self.captured:
                self.captured.failure = reason
            yield Diagnostic("compaction_failed", reason)

    def compacted(self, tokens_before: int | None, tokens_after: int | None) -> Signal:
        self.compaction_reported = True
        return events.ContextCompacted(tokens_before, tokens_after, automatic=not self.compacting_on_request)

    def _commands_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.read_commands(update)
        yield self.settings.as_signal()
        yield signals.Response(COMMANDS_LISTED, update)

    def _options_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.read(update)
        yield self.settings.as_signal()

    def _mode_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.note_mode(text(update, "currentModeId"))
        yield self.settings.as_signal()

    def _notice(self, update: Frame) -> Iterator[Signal]:
        level = DiagnosticLevel.INFO if update.get("severity") == "info" else DiagnosticLevel.WARNING
        yield Diagnostic("notice", text(update, "title"), level, extensions=update)


def _merged(tool: ToolCall, update: Frame) -> ToolCall:
    """A field that the update leaves out keeps its value; a list replaces the earlier one, even if it is empty."""
    kind = _KINDS.get(text(update, "kind"), ToolKind.OTHER)
    if kind == ToolKind.OTHER or tool.kind in _NOT_IN_ACP:  # `other` is also what libraries fill in by default
        kind = tool.kind
    # A request is what rules judge, so it takes nothing away.
    cleared = {key for key in ("content", "locations") if update.get(key) == [] and "sessionUpdate" in update}
    input = mapping(update, "rawInput") or tool.input
    changes = (part for part in mappings(update, "content") if part.get("type") == "diff")
    diffs = tuple(map(_diff, changes)) or tool.diffs
    if (output := content_text(update)) is None:
        output = maybe_text(update, "rawOutput") or (None if "content" in cleared else tool.output)
    located = [text(place, "path") for place in mappings(update, "locations")]
    paths = [*(located or (() if "locations" in cleared else tool.paths)), *(diff.path for diff in diffs)]
    return replace(
        tool,
        kind=kind,
        title=text(update, "title") or tool.title,
        status=_STATUSES.get(text(update, "status"), tool.status),
        name=tool.name if tool.kind == ToolKind.MCP else maybe_text(update, "name") or tool.name,
        input=input,
        command=maybe_text(input, "command") or tool.command if kind == ToolKind.EXECUTE else None,
        paths=tuple(dict.fromkeys(filter(None, paths))),
        output=output,
        diffs=diffs,
    )


def _diff(part: Frame) -> FileDiff:
    deleted = text(part, "_meta", "kind") == "delete"  # ACP has no field for this, and codex-acp uses this one
    old = text(part, "oldText") or None  # several agents give an empty one for a write of the whole file
    return FileDiff(text(part, "path"), old, text(part, "newText"), deleted)
