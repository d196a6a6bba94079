"""Puts a request to the editor. Whatever is not a choice that was offered counts as a refusal."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from teamster import Allow, Answer, Deny, PermissionRequest, Question, QuestionRequest, Reply, Withdraw
from teamster.cli.acp.content import tool_call, tool_id, tool_text
from teamster.wire import fields
from teamster.wire.framing import Frame

Ask = Callable[[str, Frame], Awaitable[Any]]

CANNOT_ASK = Deny("The user's editor has no form for this. End your turn, and the user will answer in a message.")
_NO_ANSWER = Deny("The editor gave no valid answer, so the answer is no.")
_CHOICES: dict[str, tuple[str, Answer]] = {
    "allow_once": ("Allow", Allow()),
    "allow_always": ("Allow, and do not ask about this again", Allow(always=True)),
    "reject_once": ("Deny", Deny()),
}


async def ask_permission(ask: Ask, request: PermissionRequest, turn_id: str | None, cwd: Path) -> Answer:
    # An editor must always be able to refuse, even where the agent offers only to withdraw.
    offered = {id: each for id, each in _CHOICES.items() if each[1].kind in request.options or each[1] == Deny()}
    call = tool_call(request.tool, turn_id, cwd)
    if request.plan is not None:
        call |= {"kind": "switch_mode", "content": [tool_text(request.plan)]}
    options = [{"optionId": id, "name": name, "kind": id} for id, (name, _) in offered.items()]
    match await ask("session/request_permission", {"toolCall": call, "options": options}):
        case {"outcome": {"outcome": "selected", "optionId": str(id)}} if id in offered:
            return offered[id][1]
        case {"outcome": {"outcome": "cancelled"}}:
            return Withdraw()
    return _NO_ANSWER


async def ask_questions(ask: Ask, request: QuestionRequest, turn_id: str | None) -> Answer:
    questions = {f"question_{number}": each for number, each in enumerate(request.questions, 1)}
    properties = {key: field for name, each in questions.items() for key, field in _form_fields(name, each).items()}
    form = {
        "mode": "form",
        "message": request.questions[0].text if len(questions) == 1 else "The agent has questions.",
        "requestedSchema": {"type": "object", "properties": properties},
    }
    if request.tool:
        form["toolCallId"] = tool_id(request.tool, turn_id)
    match await ask("elicitation/create", form):
        case {"action": "accept", "content": dict(content)}:
            answers = [_chosen(content, name, each) for name, each in questions.items()]
            return Reply(*answers) if any(map(any, answers)) else Deny()
        case {"action": "decline"}:
            return Deny()
        case {"action": "cancel"}:
            return Withdraw()
    return _NO_ANSWER


def as_markdown(request: QuestionRequest) -> str:
    lines = []
    for question in request.questions:
        choices = (f"- {label}: {about}" if about else f"- {label}" for label, about in question.choices.items())
        lines += [question.text, *choices, ""]
    return "\n".join(lines).strip()


def _form_fields(name: str, question: Question) -> dict[str, Frame]:
    """Free text is always a valid answer, but a field with choices takes none. So a second field does."""
    field = {"type": "string", "title": question.header or "Answer", "description": question.text}
    if not question.choices:
        return {name: field}
    options = [{"const": label, "title": label, "description": about} for label, about in question.choices.items()]
    choices = {"type": "array", "items": {"anyOf": options}} if question.multiple else {"oneOf": options}
    return {name: field | choices, f"{name}_other": {"type": "string", "title": "Another answer"}}


def _chosen(content: Frame, name: str, question: Question) -> list[str]:
    given = [*fields.texts(content, name), fields.text(content, name), fields.text(content, f"{name}_other")]
    chosen = list(filter(None, given))
    return chosen if question.multiple else [", ".join(chosen)]
