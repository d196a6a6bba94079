"""ACP's frames as signals. An agent's own module overrides the public methods where it departs from the spec."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from teamster.model.events import ContextUsage, Diagnostic, DiagnosticLevel
from teamster.model.requests import PermissionRequest
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import count, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp import tools
from teamster_adapters.acp.permissions import Asking
from teamster_adapters.acp.settings import Settings

LOGIN_NEEDED = -32000
COMMANDS_LISTED = "commands listed"
PROMPTS_ANSWERED = "prompts answered"

_REQUEST_CANCELLED = -32800
_STOPS = {
    "end_turn": StopReason.COMPLETED,
    "cancelled": StopReason.CANCELLED,
    "refusal": StopReason.REFUSED,
    "max_tokens": StopReason.LIMIT,
    "max_turn_requests": StopReason.LIMIT,
}
_SILENT_UPDATES = frozenset({"user_message_chunk", "session_info_update"})
_NEVER_REPLAYED = frozenset({"available_commands_update", "config_option_update", "current_mode_update"})
_HTTP_STATUS = r"(?:^|\(|HTTP |status(?: code)?:? |error: )([45]\d\d)\b"


class Decoder:
    def __init__(self) -> None:
        self.session_id = ""
        self.settings = Settings()
        self.replaying: int | None = None
        """The call whose result ends a replay of history."""
        self.prompts: dict[int, str] = {}
        """The prompt of each `session/prompt` call that has no result yet."""
        self.asked: dict[str, Asking] = {}
        self.cancelling = False
        self.tools: dict[str, ToolCall] = {}
        self._request_ids = map("q{}".format, itertools.count(1))
        self.updates: dict[str, Callable[[Frame], Iterable[Signal]]] = {
            "agent_message_chunk": self._chunk,
            "agent_thought_chunk": self._chunk,
            "tool_call": self.tool_update,
            "tool_call_update": self.tool_update,
            "usage_update": self.usage_update,
            "available_commands_update": self._commands_update,
            "config_option_update": self._options_update,
            "current_mode_update": self._mode_update,
            "notice": self._notice,
        }

    def decode(self, frame: Frame) -> Iterable[Signal]:
        try:  # nearly every frame is a text chunk
            params = frame["params"]
            update = params["update"]
            if update["sessionUpdate"] == "agent_message_chunk" and params["sessionId"] == self.session_id:
                words = update["content"]["text"]
                if type(words) is str and self.replaying is None and "id" not in frame:
                    return self.said(words, update)
        except (KeyError, TypeError):
            pass
        # Agents number their own requests from 0, so only `method` tells a request from a response.
        if "method" not in frame:
            return self._response(frame)
        method, params = text(frame, "method"), mapping(frame, "params")
        return self.request(method, params, frame) if "id" in frame else self.notification(method, params, frame)

    def said(self, words: str, update: Frame) -> Iterable[Signal]:
        return (Text(words, update.get("messageId") or ""),) if words else ()

    def thought(self, words: str, update: Frame) -> Iterable[Signal]:
        return (Text(words, text(update, "messageId"), reasoning=True),) if words else ()

    def request(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method != "session/request_permission":
            yield signals.Send(jsonrpc.refusal(frame["id"], method))
            yield signals.unknown(f"request {method!r}", frame)
            return
        id = next(self._request_ids)
        asking = self.asked[id] = Asking(frame["id"], mappings(params, "options"))
        update = mapping(params, "toolCall")
        tool = self._merge(text(update, "toolCallId") or id, update | {"status": "pending"})
        yield signals.Asked(PermissionRequest(id, tool, asking.offered))

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "$/cancel_request":
            for id, asking in list(self.asked.items()):
                if asking.wire_id == params.get("requestId"):
                    del self.asked[id]
                    yield signals.Retracted(id)
                    yield signals.Send(jsonrpc.error(asking.wire_id, _REQUEST_CANCELLED, "Request cancelled"))
            return
        update = mapping(params, "update")
        kind = text(update, "sessionUpdate")
        if method != "session/update":
            yield signals.unknown(f"notification {method!r}", frame)
        elif kind in _SILENT_UPDATES or (self.replaying is not None and kind not in _NEVER_REPLAYED):
            return
        elif self.session_id and params.get("sessionId") != self.session_id:
            yield signals.unknown("session", frame)
        elif handler := self.updates.get(kind):
            yield from handler(update)
        else:
            yield signals.unknown(f"update {kind!r}", frame)

    def _chunk(self, update: Frame) -> Iterable[Signal]:
        words = maybe_text(update, "content", "text")
        if words is None:
            kind = text(update, "content", "type")
            return [signals.unknown(f"content {kind!r}", update) if kind else signals.malformed("chunk", update)]
        return (self.said if update["sessionUpdate"] == "agent_message_chunk" else self.thought)(words, update)

    def tool_update(self, update: Frame) -> Iterator[Signal]:
        if not (id := text(update, "toolCallId")):
            yield signals.malformed("tool call", update)
            return
        tool = self._merge(id, update)
        if tool.status.final:
            del self.tools[id]
            if self.cancelling and tool.kind == ToolKind.EXECUTE:  # some call a killed command `completed`
                tool = replace(tool, status=ToolStatus.CANCELLED)
        yield signals.ToolSeen(tool, extensions=mapping(update, "_meta"))

    def _merge(self, id: str, update: Frame) -> ToolCall:
        tool = self.tools[id] = self.refine(tools.merged(self.tools.get(id) or ToolCall(id), update), update)
        return tool

    def refine(self, tool: ToolCall, update: Frame) -> ToolCall:
        """Fill in what this agent says in its own way."""
        return tool

    def usage_update(self, update: Frame) -> Iterator[Signal]:
        if (used := count(update, "used")) is not None:
            yield ContextUsage(used, count(update, "size") or None)

    def _commands_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.read_commands(update)
        yield self.settings.as_signal()
        yield signals.Response(COMMANDS_LISTED, update)

    def _options_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.read(update)
        yield self.settings.as_signal()

    def _mode_update(self, update: Frame) -> Iterator[Signal]:
        self.settings.note("mode", text(update, "currentModeId"))
        yield self.settings.as_signal()

    def _notice(self, update: Frame) -> Iterator[Signal]:
        level = DiagnosticLevel.INFO if update.get("severity") == "info" else DiagnosticLevel.WARNING
        yield Diagnostic("notice", text(update, "title"), level, extensions=update)

    def _response(self, frame: Frame) -> Iterator[Signal]:
        id = frame.get("id")
        if type(id) is not int:
            yield signals.unknown("frame", frame)
        elif id in self.prompts:
            yield from self.prompt_answered(self.prompts.pop(id), frame)
            if not self.prompts:
                self.cancelling = False
                self.tools.clear()
                yield signals.Response(PROMPTS_ANSWERED, frame)
        else:
            if id == self.replaying:
                self.replaying = None
            yield signals.Response(id, frame)

    def prompt_answered(self, prompt_id: str, frame: Frame) -> Iterator[Signal]:
        try:
            result = jsonrpc.result_of(frame)
        except jsonrpc.RpcError as error:
            if error.code == _REQUEST_CANCELLED:
                yield signals.TurnDone(prompt_id, StopReason.CANCELLED)
            else:
                yield signals.TurnDone(prompt_id, StopReason.FAILED, self.failure(error), {"error": frame["error"]})
            return
        yield from self.used(result)
        reason = text(result, "stopReason")
        if reason not in _STOPS:
            yield signals.unknown(f"stop reason {reason!r}", frame)
        yield signals.TurnDone(prompt_id, _STOPS.get(reason, StopReason.COMPLETED), extensions=result)

    def failure(self, error: jsonrpc.RpcError) -> TurnError:
        if error.code == LOGIN_NEEDED:
            return TurnError(ErrorKind.AUTH, str(error))
        stated = error.code if type(error.code) is int and 400 <= error.code < 600 else count(error.data, "http_status")
        found = re.search(_HTTP_STATUS, str(error))
        return TurnError.from_status(stated or (int(found[1]) if found else None), str(error))

    def used(self, result: Frame) -> Iterator[Signal]:
        if reported := mapping(result, "usage"):
            yield signals.Used(usage_from(reported))


def usage_from(reported: Frame) -> Usage:
    """ACP's `inputTokens` includes the cached ones, and its `outputTokens` leaves out the reasoning."""
    read, written = count(reported, "cachedReadTokens"), count(reported, "cachedWriteTokens")
    input, output = count(reported, "inputTokens"), count(reported, "outputTokens")
    return Usage(
        None if input is None else max(0, input - (read or 0) - (written or 0)),
        None if output is None else output + (count(reported, "thoughtTokens") or 0),
        read,
        written,
    )
