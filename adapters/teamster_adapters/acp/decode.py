"""ACP's frames as signals."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from teamster.model.events import CommandOutput, PlanProposed
from teamster.model.requests import PermissionRequest, QuestionRequest, Request
from teamster.model.tools import ToolCall
from teamster.model.turns import ErrorKind, LimitKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import count, get, mapping, mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal
from teamster_adapters.acp.forms import Form
from teamster_adapters.acp.permissions import OpenPermission, Pending
from teamster_adapters.acp.prompts import Author, Steers
from teamster_adapters.acp.updates import Updates
from teamster_adapters.gating.decision import HeldCall

LOGIN_NEEDED = -32000
PROMPTS_ANSWERED = "prompts answered"

_REQUEST_CANCELLED = -32800
_STOPS = {
    "end_turn": StopReason.COMPLETED,
    "cancelled": StopReason.CANCELLED,
    "refusal": StopReason.REFUSED,
    "max_tokens": StopReason.LIMIT,
    "max_turn_requests": StopReason.LIMIT,
}
_LIMITS = {"max_tokens": LimitKind.OUTPUT, "max_turn_requests": LimitKind.STEPS}
_SILENT_UPDATES = frozenset({"user_message_chunk", "session_info_update", "compaction_summary_chunk"})
_NEVER_REPLAYED = frozenset({"available_commands_update", "config_option_update", "current_mode_update"})
_HTTP_STATUS = r"""(?i)(?:^|\(|HTTP |(?:status(?:[ _]?code)?|error code|"code")["':= ]+|error(?:: | '))([45]\d\d)\b"""
_STATUS_FIELDS = ("http_status", "httpStatus", "status", "statusCode", "status_code", "code")


class Decoder(Updates):
    """Decodes the frames of one process. An agent's subclass overrides methods where the agent departs from ACP."""

    def __init__(self) -> None:
        super().__init__()
        self.session_id = ""
        self.replaying: int | None = None
        """While the agent replays history, the id of the call whose result ends the replay."""
        self.prompts: dict[int, str] = {}
        """The message id for each `session/prompt` call that has no result yet."""
        self.on_result: dict[int, Callable[[Frame], Iterable[Signal]]] = {}
        """The decoder of the response to each `AcpAdapter.send_call`."""
        self.own_turn: str | None = None
        """The name of the running turn, if the agent began that turn by itself."""
        self.steers = Steers()
        self.asked: dict[str, Pending] = {}
        self.request_ids = map("q{}".format, itertools.count(1))
        self.wrapper: Callable[[Frame], Iterable[Signal]] | None = None
        """If set, it decodes frames in place of `route`, and calls `route` itself."""
        self.routes_text = False
        """Whether text chunks also go through `wrapper`, which is slower."""
        self._reports_usage = False

    def decode(self, frame: Frame) -> Iterable[Signal]:
        try:  # nearly every frame is a text chunk
            params = frame["params"]
            update = params["update"]
            if update["sessionUpdate"] == "agent_message_chunk" and params["sessionId"] == self.session_id:
                words = None if self.routes_text else update["content"]["text"]
                if type(words) is str and self.replaying is None and self.captured is None and "id" not in frame:
                    return self.said(words, update)
        except (KeyError, TypeError):
            pass
        return (self.wrapper or self.route)(frame)

    def route(self, frame: Frame) -> Iterable[Signal]:
        """Decode a frame as a response, a request or a notification."""
        # Agents number their own requests from 0, so only `method` tells a request from a response.
        if "method" not in frame:
            return self._response(frame)
        method, params = text(frame, "method"), mapping(frame, "params")
        return self.request(method, params, frame) if "id" in frame else self.notification(method, params, frame)

    def request(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        """Decode a request of the agent's. An unknown one is refused."""
        if method == "session/request_permission":
            yield from self.permission(params, frame)
        elif method == "elicitation/create" and params.get("mode") == "form":
            form = Form(frame["id"], params)
            tool = self.tools.get(self.tool_id(text(params, "sessionId"), params))
            yield from self.ask(QuestionRequest(next(self.request_ids), form.questions, tool), form, params)
        else:
            yield signals.Send(jsonrpc.refusal(frame["id"], method))
            yield signals.unknown(f"request {method!r}", frame)

    def permission(self, params: Frame, frame: Frame) -> Iterator[Signal]:
        id, update = next(self.request_ids), mapping(params, "toolCall")
        asking = OpenPermission(frame["id"], mappings(params, "options"))
        tool = self.requested(text(params, "sessionId"), update, id)
        plan = self.proposed_plan(tool, update)
        if plan is not None:
            if not tool.name:  # a deny rule would stop it
                tool = self.merge(tool.id, {"name": "switch_mode", "status": "pending"})
            yield PlanProposed(plan)
        yield from self.ask(PermissionRequest(id, tool, asking.offered, plan), asking, params)

    def proposed_plan(self, tool: ToolCall, update: Frame) -> str | None:
        """The plan, if this request is to leave the plan mode and carry it out."""
        if update.get("kind") == "switch_mode" and self.settings.value("mode") == "plan":
            return text(tool.input, "plan") or tool.output
        return None

    def is_routine(self, request: Request) -> bool:
        """Whether the agent asks this only because the session is guarded."""
        pending = self.asked.get(request.id)
        return isinstance(pending, HeldCall) and pending.routine

    def ask(self, request: Request, pending: Pending, params: Frame) -> Iterator[Signal]:
        """Open `request`. `pending` later turns the answer into the response frame."""
        self.asked[request.id] = pending
        yield from self.release_text()
        yield signals.Asked(request, self.subagents.get(text(params, "sessionId")), self.is_routine(request))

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
        elif (session := text(params, "sessionId")) in self.subagents:
            yield from self.child_update(session, update)
        elif self.session_id and params.get("sessionId") != self.session_id:
            yield signals.unknown("session", frame)
        elif handler := self.updates.get(kind):
            yield from handler(update)
        else:
            yield signals.unknown(f"update {kind!r}", frame)

    def _response(self, frame: Frame) -> Iterator[Signal]:
        id = frame.get("id")
        if type(id) is not int:
            yield signals.unknown("frame", frame)
        elif id in self.prompts:
            yield from self._command_output(frame)
            yield from self.unreported_output()
            for signal in self.prompt_answered(self.prompts.pop(id), frame):
                yield from self.steers.end(signal) if isinstance(signal, signals.TurnDone) else (signal,)
            if not self.prompts:
                self.cancelling = False
                self.tools.clear()
                yield signals.Response(PROMPTS_ANSWERED, frame)
        elif handler := self.on_result.pop(id, None):
            yield from handler(frame)
        else:
            if id == self.replaying:
                self.replaying = None
            yield signals.Response(id, frame)

    def command_author(self, name: str) -> Author:
        """Who answers the slash command `name`. A result without usage is a sign only if the agent reports usage."""
        return Author.EITHER if self._reports_usage else Author.MODEL

    def used_model(self, result: Frame) -> bool:
        return bool(count(result, "usage", "totalTokens"))

    def _command_output(self, frame: Frame) -> Iterator[Signal]:
        captured, self.captured = self.captured, None
        result = mapping(frame, "result")
        self._reports_usage |= self.used_model(result)
        if captured is None:
            return
        if self.used_model(result) or result.get("stopReason") != "end_turn":
            yield from captured.release()
        if captured.parts:
            yield CommandOutput(captured.text)

    def prompt_answered(self, prompt_id: str, frame: Frame) -> Iterator[Signal]:
        """Decode the response to a `session/prompt`, ending with the `TurnDone`."""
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
        stop = _STOPS.get(reason, StopReason.COMPLETED)
        yield signals.TurnDone(prompt_id, stop, extensions=result, limit=_LIMITS.get(reason))

    def failure(self, error: jsonrpc.RpcError) -> TurnError:
        """The error of a failed prompt. Most agents wrap the provider's error in -32603, each in its own way."""
        stated = (get(part, name) for part in (error.data, get(error.data, "error")) for name in _STATUS_FIELDS)
        status = next((each for each in (error.code, *stated) if type(each) is int and 400 <= each < 600), None)
        words = f"{error} {error.data or ''}"
        if status is None and (found := re.search(_HTTP_STATUS, words)):
            status = int(found[1])
        kind = TurnError.from_status(status, words).kind
        if error.code == LOGIN_NEEDED and kind == ErrorKind.PROVIDER:
            kind = ErrorKind.AUTH
        return TurnError(kind, str(error), status)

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
