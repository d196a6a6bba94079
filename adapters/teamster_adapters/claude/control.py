"""The frames of Claude Code's control channel, and its permission requests."""

from typing import Any
from uuid import uuid4

from teamster.model.requests import Allow, Answer, Deny, Reply
from teamster.wire.adapter import Message
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame

# The ids of requests that nothing waits for. The decoder reads their replies.
SETTINGS_REPORT = "settings"
USAGE_REPORT = "usage"

LONGEST_MS = 2_000_000_000
"""About 23 days. A JavaScript timer that is much longer fires at once."""


def request(id: str, subtype: str, **fields: Any) -> Frame:
    return {"type": "control_request", "request_id": id, "request": {"subtype": subtype, **fields}}


def ask_for_settings() -> Frame:
    return request(f"{SETTINGS_REPORT}:{uuid4()}", "get_settings")


def ask_for_usage() -> Frame:
    return request(f"{USAGE_REPORT}:{uuid4()}", "get_usage", skip_behaviors=True)


def user_message(message: Message) -> Frame:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in message.images
    ]
    content = [*images, {"type": "text", "text": message.text}] if images else message.text
    frame: Frame = {"type": "user", "uuid": message.id, "message": {"role": "user", "content": content}}
    return frame | {"client_composed": True} if message.literal else frame


def response(id: Any, body: Frame) -> Frame:
    return {"type": "control_response", "response": {"subtype": "success", "request_id": id, "response": body}}


def refusal(id: Any, reason: str) -> Frame:
    return {"type": "control_response", "response": {"subtype": "error", "request_id": id, "error": reason}}


def decision(answer: Answer, input: Frame) -> Frame:
    if isinstance(answer, Allow):
        # Never `updatedPermissions`: echoing its suggestions writes to the project's settings.
        return {"behavior": "allow", "updatedInput": input}
    if isinstance(answer, Reply):
        questions = (text(entry, "question") for entry in mappings(input, "questions"))
        answers = dict(zip(questions, map(", ".join, answer.answers), strict=False))
        return {"behavior": "allow", "updatedInput": input | {"answers": answers}}
    return {"behavior": "deny", "message": _reason(answer)}


def hook_decision(answer: Answer, rewritten: Frame | None = None) -> Frame:
    """An allowed call goes on to `can_use_tool`, whatever the user's rules allow."""
    output: Frame = {"permissionDecision": "deny", "permissionDecisionReason": _reason(answer)}
    if isinstance(answer, Allow):
        output = {"permissionDecision": "ask"} | ({} if rewritten is None else {"updatedInput": rewritten})
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}


def _reason(answer: Answer) -> str:
    return answer.message or "The user denied this." if isinstance(answer, Deny) else "The request was withdrawn."
