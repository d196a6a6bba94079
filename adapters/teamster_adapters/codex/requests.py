"""The requests that Codex sends on its pipe, and the replies."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.events import Diagnostic
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, Question, QuestionRequest, Reply
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import mapping, mappings, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import Asked, Send, Signal, ToolSeen
from teamster_adapters.codex import tools
from teamster_adapters.codex.details import EDITS
from teamster_adapters.codex.threads import Thread
from teamster_adapters.tool_calls import questions_from

_MORE_RIGHTS = ("reason", "permissions", "additionalPermissions", "networkApprovalContext")


@dataclass(frozen=True, slots=True)
class _Open:
    wire_id: Any
    result: Callable[[Answer], Frame]
    grant: ToolCall | None = None
    """A tool call that exists only to represent the request, and so ends with the request."""


class Requests:
    def __init__(self) -> None:
        self.approved: dict[str, ToolCall] = {}
        """The open calls that the application has allowed at the hook."""
        self.sandboxed = True
        self._open: dict[str, _Open] = {}
        self._in_messages: dict[str, QuestionRequest] = {}

    def asked(self, frame: Frame, thread: Thread) -> Iterator[Signal]:
        params, wire_id = mapping(frame, "params"), frame["id"]
        id, item_id = f"r{wire_id}", text(params, "itemId")
        approved = self.approved.get(item_id)
        result: Callable[[Answer], Frame] = _decision
        grant, allowed = None, False
        match text(frame, "method"):
            case "item/fileChange/requestApproval":
                tool = thread.tools.get(item_id) or ToolCall(item_id or id, ToolKind.EDIT)
                allowed = approved is not None and approved.kind in EDITS and set(tool.paths) <= set(approved.paths)
            case "item/commandExecution/requestApproval" if approved is None:
                command = text(params, "command")
                tool = thread.tools.get(item_id) or ToolCall(item_id or id, ToolKind.EXECUTE, command, command=command)
            case "item/commandExecution/requestApproval" if approved and not self.sandboxed:
                body = tools.shell_text(text(params, "command"))  # a hook of the user's may have changed it
                tool, allowed = approved, body == approved.title
                if not allowed:
                    tool = thread.tools[item_id] = tools.with_command(approved, body or text(params, "command"))
            case "item/commandExecution/requestApproval" if approved:
                allowed = _stays_in_sandbox(approved, params)
                title = f"Let it leave the sandbox: {approved.command}"
                tool = grant = replace(_grant(f"{item_id}-{id}", title, params), command=approved.command)
            case "item/permissions/requestApproval":
                tool = grant = _grant(f"{item_id}-{id}", "Widen the sandbox for this turn", params)
                wanted = mapping(params, "permissions")
                result = lambda answer: {"permissions": wanted if isinstance(answer, Allow) else {}, "scope": "turn"}  # noqa: E731
            case "mcpServer/elicitation/request" if text(params, "_meta", "codex_approval_kind") == "mcp_tool_call":
                tool, result = _mcp_call(id, params, thread), _action
                allowed = tool.id in self.approved
            case "mcpServer/elicitation/request":
                yield Send({"id": wire_id, "result": _action(Deny())})
                yield Diagnostic(
                    "elicitation_declined", f"{text(params, 'serverName')} asked: {text(params, 'message')}"
                )
                return
            case "item/tool/requestUserInput":
                asked = mappings(params, "questions")
                self._open[id] = _Open(wire_id, lambda answer: _answers(asked, answer))
                yield Asked(QuestionRequest(id, questions_from(asked)), thread.parent)
                return
            case method:
                yield Send(jsonrpc.refusal(wire_id, method))
                yield signals.unknown(f"request {method!r}", frame)
                return
        if allowed:  # the hook's approval covers this request
            yield Send({"id": wire_id, "result": result(Allow())})
        else:
            self._open[id] = _Open(wire_id, result, grant)
            yield Asked(PermissionRequest(id, replace(tool, status=ToolStatus.PENDING)), thread.parent)

    def answered(self, id: str, answer: Answer) -> Iterator[Signal]:
        if request := self._open.pop(id, None):
            yield Send({"id": request.wire_id, "result": request.result(answer)})
            if request.grant and isinstance(answer, Allow):
                yield ToolSeen(replace(request.grant, status=ToolStatus.COMPLETED))

    def asked_in_message(self, item: Frame, thread: Thread) -> Iterator[Signal]:
        """Newer models put questions in a message and keep working. The reply is a steering message."""
        if asked := mappings(item, "questions"):
            questions = (Question(text(each, "title"), dict.fromkeys(texts(each, "options"), "")) for each in asked)
            request = self._in_messages[text(item, "id")] = QuestionRequest(text(item, "id"), tuple(questions))
            yield Asked(request, thread.parent)

    def steering_reply(self, id: str, answer: Answer) -> str | None:
        request = self._in_messages.pop(id, None)
        if request is None or not isinstance(answer, Reply):
            return None
        given = zip(request.questions, answer.answers, strict=True)
        return "\n\n".join(f"> {question.text}\n{', '.join(chosen)}" for question, chosen in given)

    def resolved(self, params: Frame) -> Iterator[Signal]:
        id = f"r{params.get('requestId')}"
        if self._open.pop(id, None):
            yield signals.Retracted(id)


def _stays_in_sandbox(approved: ToolCall, params: Frame) -> bool:
    """Codex asks in the same words about a risky command, such as `rm -rf`, and about one that wants more rights.

    Only the model's own arguments tell them apart. Where those are not known, the application is asked.
    """
    plain = "cmd" in approved.input and approved.input.get("sandbox_permissions") in (None, "use_default")
    return plain and params.get("kind") in (None, "command") and not any(params.get(key) for key in _MORE_RIGHTS)


def _grant(id: str, title: str, params: Frame) -> ToolCall:
    """A separate call for leaving the sandbox, so that "always" for a command does not grant that too."""
    keys = ("cwd", *_MORE_RIGHTS)
    return ToolCall(id, title=title, name="leave_sandbox", input={key: params[key] for key in keys if params.get(key)})


def _mcp_call(id: str, params: Frame, thread: Thread) -> ToolCall:
    """The request has no item id, so the call is found by its name and arguments."""
    name = f"{text(params, 'serverName')}/{text(params, '_meta', 'tool_name')}"
    input = mapping(params, "_meta", "tool_params")
    same = (tool for tool in reversed(thread.tools.values()) if (tool.name, tool.input) == (name, input))
    return next(same, ToolCall(id, ToolKind.MCP, name, name=name, input=input))


def _answers(asked: list[Frame], answer: Answer) -> Frame:
    given = zip(asked, answer.answers, strict=True) if isinstance(answer, Reply) else ()
    return {"answers": {text(question, "id"): {"answers": list(chosen)} for question, chosen in given}}


def _decision(answer: Answer) -> Frame:
    return {"decision": "accept" if isinstance(answer, Allow) else "decline"}


def _action(answer: Answer) -> Frame:
    return {"action": "accept" if isinstance(answer, Allow) else "decline"}
