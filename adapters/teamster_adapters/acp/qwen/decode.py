"""Where Qwen Code's frames depart from the ACP specification."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from teamster.model.events import CommandOutput, ContextCompacted, Diagnostic, DiagnosticLevel
from teamster.model.tools import ToolCall, ToolKind
from teamster.model.turns import StopReason
from teamster.wire import jsonrpc, signals
from teamster.wire.adapter import Message
from teamster.wire.fields import count, get, mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp.decode import usage_from
from teamster_adapters.acp.prompts import Author
from teamster_adapters.acp.qwen.gate import QwenGate
from teamster_adapters.acp.qwen.tools import described

_MOST_STEERS = 10  # Qwen drops the rest of a longer list
_STATUS_SOURCES = ("background_notification", "background_task_completed", "vision_bridge_notice")
_SILENT = frozenset(f"qwen/notify/session/{name}" for name in ("title-update", "prompt-suggestion", "model-update"))


class QwenDecoder(QwenGate):
    def __init__(self) -> None:
        super().__init__()
        self.steering: list[Message] = []
        """The messages that Qwen gets when it next asks for some, as it does after each batch of tools."""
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
        return Author.MODEL  # Qwen marks a command's own output, so no text has to wait

    def tool_update(self, update: Frame) -> Iterator[Signal]:
        if get(update, "_meta", "phase") != "preparing":  # a call in that phase has no input yet, and may never be run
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
        elif method == "_qwencode/start_turn":  # to tell the model that a background command has ended
            yield signals.Send(jsonrpc.response(frame["id"], {"accepted": not self.prompts}))
            if not self.prompts:
                yield from self.notification(method, params, frame)
        else:
            yield from super().request(method, params, frame)

    def _drain(self, frame: Frame) -> Iterator[Signal]:
        taken = [] if self.cancelling else self.steering[:_MOST_STEERS]
        del self.steering[: len(taken)]
        reply = {"messages": [message.text for message in taken], "hasQueuedPrompt": False}
        yield signals.Send(jsonrpc.response(frame["id"], reply))
        yield from (signals.Steered(message.id) for message in taken)

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "qwen/notify/session/mode-update":
            yield from self._mode_update(params)
        elif method == "_qwencode/start_turn":
            self.own_turn = "unnamed"
            yield signals.AgentTurnBegan()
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
