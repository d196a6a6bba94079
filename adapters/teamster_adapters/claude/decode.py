"""Claude Code's frames as signals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from teamster.model.requests import PermissionRequest
from teamster.model.tools import ToolCall
from teamster.model.turns import StopReason
from teamster.wire import signals
from teamster.wire.fields import mapping, mappings, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Text
from teamster_adapters.claude import control, results, tools

_SILENT_FRAMES = frozenset({"keep_alive", "tool_progress", "tool_use_summary", "rate_limit_event", "auth_status"})
_SILENT_STREAM_EVENTS = frozenset({"content_block_start", "content_block_stop", "message_delta", "ping"})


class Decoder:
    def __init__(self) -> None:
        self.asked: dict[str, Frame] = {}
        """The input of each open permission request."""
        self.startup_error: str | None = None
        self._prompt_id: str | None = None
        self._prompt_started = False
        self._has_lifecycle = False
        self._own_turn = False
        self._message_id = ""
        self._streamed = False
        self._unconfirmed = False
        """Deltas have come that no `assistant` frame has repeated yet."""
        self._error_label = ""
        self._tools: dict[str, ToolCall] = {}
        self._handlers: dict[str, Callable[[Frame], Iterable[Signal]]] = {
            "stream_event": self._stream_event,
            "assistant": self._assistant,
            "user": self._user,
            "result": self._result,
            "system": self._system,
            "command_lifecycle": self._lifecycle,
            "control_request": self._control_request,
            "control_response": self._control_response,
            "control_cancel_request": self._control_cancel,
        }

    def prompted(self, prompt_id: str) -> None:
        self._prompt_id, self._prompt_started = prompt_id, False

    def decode(self, frame: Frame) -> Iterable[Signal]:
        try:  # nearly every frame is a text delta
            delta = frame["event"]["delta"]["text"]
            if type(delta) is str and frame.get("parent_tool_use_id") is None:
                self._streamed = self._unconfirmed = True
                return (Text(delta, self._message_id),) if delta else ()
        except (KeyError, TypeError):
            pass
        kind = text(frame, "type")
        if handler := self._handlers.get(kind):
            return handler(frame)
        return () if kind in _SILENT_FRAMES else (signals.unknown(f"frame type {kind!r}", frame),)

    def _stream_event(self, frame: Frame) -> Iterator[Signal]:
        event = mapping(frame, "event")
        kind = text(event, "type")
        if frame.get("parent_tool_use_id") is not None:
            return  # a subagent's words are taken from its whole messages
        if kind == "content_block_delta":
            if thought := text(event, "delta", "thinking"):
                self._streamed = self._unconfirmed = True
                yield Text(thought, self._message_id, reasoning=True)
            elif text(event, "delta", "type") in ("", "text_delta"):
                yield signals.malformed("delta", frame)
        elif kind == "message_start":
            yield from self._void_broken_message()
            self._message_id, self._streamed = text(event, "message", "id"), False
        elif kind == "message_stop":
            if not self._unconfirmed:
                yield signals.MessageDone()
        elif kind not in _SILENT_STREAM_EVENTS:
            yield signals.unknown(f"stream event {kind!r}", frame) if kind else signals.malformed("event", frame)

    def _void_broken_message(self) -> Iterator[Signal]:
        if self._unconfirmed:
            self._unconfirmed = False
            yield signals.MessageDone(discarded=True)

    def _assistant(self, frame: Frame) -> Iterator[Signal]:
        parent = maybe_text(frame, "parent_tool_use_id")
        message_id = text(frame, "message", "id")
        if parent is None and (label := text(frame, "error")):
            self._error_label = label  # its text is the error, which the result repeats
            return
        repeated = parent is None and message_id == self._message_id and self._streamed
        if repeated:
            self._unconfirmed = False
        elif parent is None:
            yield from self._void_broken_message()
        for block in mappings(frame, "message", "content"):
            if block.get("type") == "tool_use":
                tool = tools.called(text(block, "id"), text(block, "name"), mapping(block, "input"))
                self._tools[tool.id] = tool
                yield signals.ToolSeen(tool, parent)
            elif not repeated and (words := text(block, "text") or text(block, "thinking")):
                yield Text(words, message_id, block.get("type") == "thinking", parent)

    def _user(self, frame: Frame) -> Iterator[Signal]:
        meta = mappings(frame, "tool_result_meta") or [mapping(frame, "tool_result_meta")]
        refused = any(text(entry, "non_execution_kind").startswith("permission") for entry in meta)
        for block in mappings(frame, "message", "content"):
            if block.get("type") == "tool_result":
                id = text(block, "tool_use_id")
                tool = tools.finished(self._tools.pop(id, ToolCall(id)), block, frame.get("tool_use_result"), refused)
                yield signals.ToolSeen(tool, maybe_text(frame, "parent_tool_use_id"))

    def _result(self, frame: Frame) -> Iterator[Signal]:
        stop, error = results.ending(frame, self._error_label)
        self._error_label, self._unconfirmed = "", False
        answered = texts(frame, "user_message_uuids")
        ours = self._prompt_id in answered if answered else not self._own_turn
        if ours and self._prompt_id is None:
            self.startup_error = error.message if error else None
            return
        yield from results.usage(frame)
        if self._own_turn:
            self._own_turn = False
            yield signals.TurnDone(None, stop, error)
        if ours:
            prompt_id, self._prompt_id = self._prompt_id, None
            extensions = {key: value for key, value in frame.items() if key != "result"}
            yield signals.TurnDone(prompt_id, stop, error, extensions)

    def _system(self, frame: Frame) -> Iterator[Signal]:
        subtype = frame.get("subtype")
        if subtype == "init":  # opens every turn
            ours = self._prompt_id is not None and (self._prompt_started or not self._has_lifecycle)
            if not ours and not self._own_turn:
                self._own_turn = True
                yield signals.AgentTurnBegan()
            found = {"resume_token": text(frame, "session_id"), "model": text(frame, "model")}
            yield signals.InfoChanged({name: value for name, value in found.items() if value})
        elif subtype == "api_retry":
            yield from self._void_broken_message()

    def _lifecycle(self, frame: Frame) -> Iterator[Signal]:
        self._has_lifecycle = True
        if self._prompt_id is None or frame.get("command_uuid") != self._prompt_id:
            return
        if frame.get("state") == "started":
            self._prompt_started = True
        elif frame.get("state") == "cancelled" and not self._prompt_started:  # it will get no result
            prompt_id, self._prompt_id = self._prompt_id, None
            yield signals.TurnDone(prompt_id, StopReason.CANCELLED)

    def _control_request(self, frame: Frame) -> Iterator[Signal]:
        id, request = text(frame, "request_id"), mapping(frame, "request")
        subtype = text(request, "subtype")
        if subtype != "can_use_tool" or not id:
            yield signals.Send(control.refusal(frame.get("request_id"), f"unsupported request: {subtype}"))
            yield signals.unknown(f"request {subtype!r}", frame)
            return
        input = self.asked[id] = mapping(request, "input")
        tool = tools.called(text(request, "tool_use_id") or id, text(request, "tool_name"), input)
        self._tools[tool.id] = tool
        yield signals.Asked(PermissionRequest(id, tool))

    def _control_response(self, frame: Frame) -> Iterator[Signal]:
        yield signals.Response(text(frame, "response", "request_id"), mapping(frame, "response"))

    def _control_cancel(self, frame: Frame) -> Iterator[Signal]:
        id = text(frame, "request_id")
        self.asked.pop(id, None)
        yield signals.Retracted(id)
