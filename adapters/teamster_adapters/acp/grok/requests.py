"""Grok's own requests: its questions, and the approval of a plan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from teamster.model.requests import Allow, Answer, Deny, Question, Reply
from teamster.wire import jsonrpc
from teamster.wire.fields import mappings
from teamster.wire.framing import Frame
from teamster_adapters.questions import questions_from


@dataclass(frozen=True, slots=True)
class Questions:
    wire_id: Any
    params: Frame

    @property
    def questions(self) -> tuple[Question, ...]:
        return questions_from(mappings(self.params, "questions"))

    def response(self, answer: Answer) -> Frame:
        if not isinstance(answer, Reply):
            return jsonrpc.response(self.wire_id, {"outcome": "cancelled"})
        answers = {each.text: list(chosen) for each, chosen in zip(self.questions, answer.answers, strict=True)}
        return jsonrpc.response(self.wire_id, {"outcome": "accepted", "answers": answers})


@dataclass(frozen=True, slots=True)
class PlanApproval:
    wire_id: Any

    def response(self, answer: Answer) -> Frame:
        feedback = {"feedback": answer.message} if isinstance(answer, Deny) and answer.message else {}
        outcome = "approved" if isinstance(answer, Allow) else "cancelled"
        return jsonrpc.response(self.wire_id, {"outcome": outcome, **feedback})
