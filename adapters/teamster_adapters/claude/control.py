"""The frames of Claude Code's control channel, and its permission requests."""

from __future__ import annotations

from typing import Any

from teamster.model.requests import Allow, Answer, Deny
from teamster.wire.framing import Frame


def request(id: str, subtype: str, **fields: Any) -> Frame:
    return {"type": "control_request", "request_id": id, "request": {"subtype": subtype, **fields}}


def response(id: Any, body: Frame) -> Frame:
    return {"type": "control_response", "response": {"subtype": "success", "request_id": id, "response": body}}


def refusal(id: Any, reason: str) -> Frame:
    return {"type": "control_response", "response": {"subtype": "error", "request_id": id, "error": reason}}


def decision(answer: Answer, input: Frame) -> Frame:
    if isinstance(answer, Allow):
        # Never `updatedPermissions`: echoing its suggestions writes to the project's settings.
        return {"behavior": "allow", "updatedInput": input}
    if isinstance(answer, Deny):
        return {"behavior": "deny", "message": answer.message or "The user denied this."}
    return {"behavior": "deny", "message": "The request was withdrawn."}
