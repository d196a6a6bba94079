"""ACP's form elicitation, as questions: one for each field of the form."""

import math
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.requests import Answer, Deny, Question, Reply
from teamster.wire import jsonrpc
from teamster.wire.fields import mapping, mappings, text, texts
from teamster.wire.framing import Frame

_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}


@dataclass(frozen=True, slots=True)
class Form:
    """An open `elicitation/create`."""

    wire_id: Any
    params: Frame

    @property
    def _fields(self) -> Frame:
        return mapping(self.params, "requestedSchema", "properties")

    @property
    def questions(self) -> tuple[Question, ...]:
        message = text(self.params, "message")
        questions: list[Question] = []
        for name, field in self._fields.items():
            title = text(field, "title") or name
            # The message speaks for the whole form, so it leads the first question.
            words = "\n".join(filter(None, dict.fromkeys(["" if questions else message, text(field, "description")])))
            choices = {label: text(option, "description") for label, option in _choices(field).items()}
            questions.append(Question(words or title, choices, text(field, "type") == "array", title))
        return tuple(questions) or (Question(message, {"Yes": "", "No": ""}),)

    def response(self, answer: Answer) -> Frame:
        content = self._content(answer) if isinstance(answer, Reply) else None
        if content is not None:
            return jsonrpc.response(self.wire_id, {"action": "accept", "content": content})
        return jsonrpc.response(self.wire_id, {"action": "decline" if isinstance(answer, Deny | Reply) else "cancel"})

    def _content(self, reply: Reply) -> Frame | None:
        if not self._fields:  # a bare confirmation
            return {} if _BOOLEANS.get("".join(reply.answers[0]).lower()) else None
        answered = zip(self._fields.items(), reply.answers, strict=False)
        return {name: _value(field, chosen) for (name, field), chosen in answered if any(chosen)}


def _choices(field: Any) -> dict[str, Frame]:
    if text(field, "type") == "boolean":
        return {"Yes": {}, "No": {}}
    titled = mappings(field, "oneOf") or mappings(field, "items", "anyOf")
    plain = texts(field, "enum") or texts(field, "items", "enum")
    return {text(each, "title") or text(each, "const"): each for each in titled} | {value: {} for value in plain}


def _value(field: Any, chosen: tuple[str, ...]) -> Any:
    """Free text that does not fit the field's type goes as it is, for the agent to judge."""
    choices, kind = _choices(field), text(field, "type")
    values = [text(choices.get(label), "const") or label for label in chosen]
    if kind == "array":
        return values
    value = ", ".join(values)
    if kind == "boolean":
        return _BOOLEANS.get(value.lower(), value)
    try:
        number = float(value) if kind == "number" else int(value) if kind == "integer" else None
    except ValueError:
        return value
    return number if number is not None and abs(number) < (math.inf if kind == "number" else 1 << 63) else value
