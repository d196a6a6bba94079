"""Checks the types in what the client sends, and says in one line what is wrong."""

from collections import Counter
from collections.abc import Collection
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from teamster.model.values import suggestion

_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


def main_problem(error: ValidationError, model: object) -> tuple[list[str], str]:
    """The place of the problem that is most worth reporting, and a message about it."""
    # A union reports errors for each member. The intended member has the deepest error and the fewest unknown
    # names. A misspelt name is reported both as unknown and as missing, and "unknown" is the more useful.
    problems = error.errors()
    unknown = Counter(each["loc"][:-1] for each in problems if each["type"] in _UNKNOWN)
    problem = max(problems, key=lambda each: (len(each["loc"]), -unknown[each["loc"][:-1]], each["type"] in _UNKNOWN))
    place = [str(part) for part in problem["loc"]]
    if problem["type"] in _UNKNOWN:
        return place, f"unknown name{suggestion(place[-1], _names_in(model, place[:-1]))}"
    return place, problem["msg"]


def _names_in(model: Any, place: list[str]) -> Collection[str]:
    for name in place:
        model = getattr(getattr(model, "model_fields", {}).get(name), "annotation", model)
        model = next(iter(get_args(model)), model)  # the model in `Model | None` or `list[Model]`
    return getattr(model, "model_fields", ())
