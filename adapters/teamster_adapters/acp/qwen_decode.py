"""What Qwen Code says in its own way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from teamster.model.events import CommandOutput, ContextCompacted, Diagnostic, DiagnosticLevel, PlanProposed
from teamster.model.requests import Allow, Deny, PermissionRequest, QuestionRequest
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.model.turns import StopReason
from teamster.wire import jsonrpc, signals
from teamster.wire.adapter import Message
from teamster.wire.fields import count, get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp.decode import Decoder, usage_from
from teamster_adapters.acp.prompts import Author
from teamster_adapters.acp.qwen_requests import HARMLESS, Approval, Guard, Questions, described

_MOST_STEERS = 10  # it drops the rest of a longer list
_UNASKED = (ToolKind.READ, ToolKind.SEARCH)
_STATUS_SOURCES = ("background_notification", "background_task_completed", "vision_bridge_notice")
_SILENT = frozenset(f"qwen/notify/session/{name}" for name in ("title-update", "prompt-suggestion", "model-update"))


class QwenDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.builtin_tools: frozenset[ToolKind] | None = None
        self.guarded = False
        self.allowed: dict[str, Frame] = {}
        """The input of each call allowed at Qwen's own request, which the guard need not ask about again."""
        self.steering: list[Message] = []
        """What Qwen gets when it next asks for messages, which it does after each batch of tools."""
        self.compression: Frame = {}

    def said(self, words: str, update: Frame) -> Iterable[Signal]:
        if "_meta" not in update:
            return (Text(words),) if words else ()
        return self._with_meta(words, mapping(update, "_meta"))

    def _with_meta(self, words: str, meta: Frame) -> Iterator[Signal]:
        if reported := mapping(meta, "usage"):  # one model call; its output tokens include the reasoning
            yield signals.Used(usage_from(reported | {"thoughtTokens": None}))
        if compression := mapping(meta, "contextCompression"):
            self.compression = compression
        if not words:
            return
        if meta.get("source") in _STATUS_SOURCES:
            yield Diagnostic("notice", words, DiagnosticLevel.INFO)
        elif meta.get("source") != "slash_command" or self.captured:
            yield Text(words)
        elif compression.get("phase") != "progress":
            yield CommandOutput(words)
        if compression.get("phase") == "done" and not self.compacting_on_request:
            yield ContextCompacted(*self.compression_tokens(), automatic=False)

    def compression_tokens(self) -> tuple[int | None, int | None]:
        return count(self.compression, "originalTokenCount"), count(self.compression, "newTokenCount")

    def command_author(self, name: str) -> Author:
        return Author.MODEL  # what it says itself is marked, so nothing has to wait

    def tool_update(self, update: Frame) -> Iterator[Signal]:
        if get(update, "_meta", "phase") != "preparing":  # that one has no input yet, and may never be run
            yield from super().tool_update(update)

    def refine(self, tool: ToolCall, update: Frame) -> ToolCall:
        if name := text(update, "_meta", "toolName"):
            tool = described(tool, name)
        if (output := maybe_text(update, "rawOutput", "output")) is not None and tool.kind == ToolKind.EXECUTE:
            tool = replace(tool, output=output)
        return tool

    def request(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "craft/drainMidTurnQueue":
            yield from self._drain(frame)
        elif method == "qwen/control/external_tool_guard/prepare":
            yield from self._guard(Guard(frame["id"]), params)
        elif method == "_qwencode/start_turn":  # to tell the model that a background command has ended
            yield signals.Send(jsonrpc.response(frame["id"], {"accepted": not self.prompts}))
            if not self.prompts:
                yield from self._own_turn_began()
        else:
            yield from super().request(method, params, frame)

    def _own_turn_began(self) -> Iterator[Signal]:
        self.own_turn = "unnamed"
        yield signals.AgentTurnBegan()

    def _drain(self, frame: Frame) -> Iterator[Signal]:
        taken = [] if self.cancelling else self.steering[:_MOST_STEERS]
        del self.steering[: len(taken)]
        reply = {"messages": [message.text for message in taken], "hasQueuedPrompt": False}
        yield signals.Send(jsonrpc.response(frame["id"], reply))
        yield from (signals.Steered(message.id) for message in taken)

    def _is_off(self, tool: ToolCall) -> bool:
        kinds = self.builtin_tools
        return kinds is not None and tool.kind not in {*kinds, ToolKind.MCP} and tool.name != "tool_search"

    def _guard(self, guard: Guard, params: Frame) -> Iterator[Signal]:
        id, name = next(self.request_ids), text(params, "toolName")
        call = {"status": "pending", "rawInput": params.get("arguments"), "_meta": {"toolName": name}}
        tool_id = text(params, "toolCallId") or id
        allowed_input = self.allowed.pop(tool_id, None)
        known = self.tools.get(tool_id)
        tool = self.merge(tool_id, call)
        # One of the user's hooks may have changed the call since.
        was_allowed = allowed_input is not None and (not self.guarded or allowed_input == tool.input)
        routine = tool.kind in _UNASKED or name in HARMLESS
        if known is None and name == "todo_write":  # shown as a task list, so no update would ever end the call
            del self.tools[tool_id]
            guard = replace(guard, unreported=tool)
        if self._is_off(tool):
            yield signals.Send(guard.response(Deny(f"{name} is turned off.")))
        elif was_allowed or (routine and not self.guarded):
            yield signals.Send(guard.response(Allow()))
            if known:
                tool = self.tools[tool_id] = replace(tool, status=ToolStatus.RUNNING)
                yield signals.ToolSeen(tool)
        else:
            for signal in self.ask(PermissionRequest(id, tool), guard, params):
                yield replace(signal, routine=routine) if isinstance(signal, signals.Asked) else signal

    def permission(self, params: Frame, frame: Frame) -> Iterator[Signal]:
        id, update, options = next(self.request_ids), mapping(params, "toolCall"), mappings(params, "options")
        tool = self.merge(text(update, "toolCallId") or id, update | {"status": "pending"})
        approval = Approval(frame["id"], options, tool)
        asked = Questions(frame["id"], options, tool, mapping(update, "_meta"))
        if self._is_off(tool):  # the guard refuses it next, and unlike a refusal here, that lets the turn go on
            yield signals.Send(approval.response(Allow()))
        elif asked.questions:
            yield from self.ask(QuestionRequest(id, asked.questions, tool), asked, params)
        else:
            plan = self.proposed_plan(tool, update)
            if plan is not None:
                yield PlanProposed(plan)
            yield from self.ask(PermissionRequest(id, tool, approval.offered, plan), approval, params)

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "qwen/notify/session/mode-update":
            yield from self._mode_update(params)
        elif method == "_qwencode/start_turn":
            yield from self._own_turn_began()
        elif method == "_qwencode/end_turn":
            if self.own_turn:
                self.own_turn, cancelled = None, params.get("reason") == "cancelled"
                yield signals.TurnDone(None, StopReason.CANCELLED if cancelled else StopReason.COMPLETED)
        elif method not in _SILENT:
            yield from super().notification(method, params, frame)

    def prompt_answered(self, prompt_id: str, frame: Frame) -> Iterator[Signal]:
        self.steering.clear()  # never confirmed, so each gets a turn of its own
        self.allowed.clear()
        point = maybe_text(frame, "result", "_meta", "qwen.branchPoint", "checkpointUuid")
        for signal in super().prompt_answered(prompt_id, frame):
            yield replace(signal, fork_point=point) if isinstance(signal, signals.TurnDone) else signal
