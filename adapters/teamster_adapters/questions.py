"""The shape of question that several agents share."""

from collections.abc import Iterable

from teamster.model.requests import Question
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame


def questions_from(
    entries: Iterable[Frame], multiple: str = "multiSelect", options: str = "options"
) -> tuple[Question, ...]:
    """`multiple` is the agent's key for the flag that allows several choices, and `options` its key for the choices."""
    return tuple(
        Question(
            text(each, "question"),
            {text(option, "label"): text(option, "description") for option in mappings(each, options)},
            each.get(multiple) is True,
            text(each, "header"),
        )
        for each in entries
    )
