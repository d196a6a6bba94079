"""Where Cursor's frames depart from the ACP specification."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from teamster.model.events import PlanProposed
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, Question, QuestionRequest, Reply
from teamster.model.tools import ToolCall, ToolStatus
from teamster.wire import jsonrpc
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Send, Signal, ToolSeen
from teamster_adapters.acp.decode import Decoder

# Documented as notifications, but each also has a documented response, so either form is taken.
_REPORTS = ("cursor/update_todos", "cursor/task", "cursor/generate_image")


def _outcome(wire_id: Any, outcome: str, **more: object) -> Frame:
    return jsonrpc.response(wire_id, {"outcome": {"outcome": outcome, **{k: v for k, v in more.items() if v != ""}}})


@dataclass(frozen=True, slots=True)
class _Questions:
    wire_id: Any
    asked: list[Frame]

    def response(self, answer: Answer) -> Frame:
        if isinstance(answer, Deny):
            return _outcome(self.wire_id, "skipped", reason=answer.message)
        if not isinstance(answer, Reply):
            return _outcome(self.wire_id, "cancelled")
        given = list(zip(self.asked, answer.answers, strict=True))
        answers = []
        for question, chosen in given:
            ids = {text(option, "label"): text(option, "id") for option in mappings(question, "options")}
            if not ids.keys() >= set(chosen):  # an answer has room only for ids, but a reason is free text
                words = "\n".join(f"{text(each, 'prompt')} {', '.join(reply)}" for each, reply in given)
                return _outcome(self.wire_id, "skipped", reason=f"The user answered in their own words:\n{words}")
            answers.append({"questionId": text(question, "id"), "selectedOptionIds": [ids[label] for label in chosen]})
        return _outcome(self.wire_id, "answered", answers=answers)


@dataclass(frozen=True, slots=True)
class _PlanApproval:
    wire_id: Any

    def response(self, answer: Answer) -> Frame:
        if isinstance(answer, Deny):
            return _outcome(self.wire_id, "rejected", reason=answer.message)
        return _outcome(self.wire_id, "accepted" if isinstance(answer, Allow) else "cancelled")


def _question(asked: Frame, header: str) -> Question:
    labels = (text(option, "label") for option in mappings(asked, "options"))
    return Question(text(asked, "prompt"), dict.fromkeys(labels, ""), asked.get("allowMultiple") is True, header)


class CursorDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self._todos: dict[str, Frame] = {}

    def request(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        wire_id, tool_id = frame["id"], text(params, "toolCallId")
        if method == "cursor/ask_question":
            asked = mappings(params, "questions")
            questions = tuple(_question(each, text(params, "title")) for each in asked)
            request = QuestionRequest(next(self.request_ids), questions, self.tools.get(tool_id))
            yield from self.ask(request, _Questions(wire_id, asked), params)
        elif method == "cursor/create_plan":
            id, plan = next(self.request_ids), text(params, "plan")
            tool = self.tools.get(tool_id) or ToolCall(tool_id or id, title=text(params, "name") or "Plan")
            tool = self.tools[tool.id] = replace(tool, status=ToolStatus.PENDING)
            yield PlanProposed(plan)
            yield from self.ask(PermissionRequest(id, tool, plan=plan), _PlanApproval(wire_id), params)
        elif method in _REPORTS:
            yield from self.notification(method, params, frame)
            yield Send(self._receipt(method, params, wire_id))
        else:
            yield from super().request(method, params, frame)

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method not in _REPORTS:
            yield from super().notification(method, params, frame)
        elif method == "cursor/update_todos":
            kept = self._todos if params.get("merge") else {}
            self._todos = kept | {text(todo, "id"): todo for todo in mappings(params, "todos")}
            if self.replaying is None:
                entries = [todo for todo in self._todos.values() if todo.get("status") != "cancelled"]
                yield from self.plan_update({"entries": entries})
        elif method == "cursor/task" and (id := text(params, "toolCallId")) in self.tools:
            yield ToolSeen(self.merge(id, {"kind": "subagent", "title": text(params, "description")}))

    def _receipt(self, method: str, params: Frame, wire_id: Any) -> Frame:
        if method == "cursor/update_todos":
            return _outcome(wire_id, "accepted", todos=list(self._todos.values()))
        if method == "cursor/task":
            return _outcome(wire_id, "completed")
        path = text(params, "filePath")
        return _outcome(wire_id, "generated", filePath=path) if path else _outcome(wire_id, "cancelled")
