"""A schema that passes for plainly valid is not checked at `open`, so the full check must agree."""

import contextlib
import enum
from typing import Literal

import pytest
from pydantic import BaseModel

import teamster as t
from teamster.control.plain_schemas import is_plainly_valid
from teamster.control.schemas import checker

KEYWORDS = (
    *("title", "description", "format", "type", "$ref", "default", "const", "enum", "minimum", "exclusiveMaximum"),
    *("required", "items", "additionalProperties", "anyOf", "properties", "$defs", "pattern", "$schema"),
)
VALUES = (
    *(None, True, 1, 1.5, "string", "text", "(", "#/$defs/Known", "#/$defs/Unknown", b"bytes", {1}, ("a",)),
    *([], ["a"], ["a", "a"], [1], [[]], [{}], [{"type": 1}], [b"bytes"]),
    *({}, {"a": {}}, {"a": 1}, {"a": {"type": 1}}, {"type": "null"}, {"type": 1}, {(): {}}),
)


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_what_the_full_check_refuses_is_not_plainly_valid(keyword):
    refused = []
    for value in VALUES:
        schema = {"type": "object", "$defs": {"Known": {}}, "properties": {"a": {keyword: value}}}
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            checker(schema)
            continue
        refused.append(schema)
    assert refused
    assert [schema for schema in refused if is_plainly_valid(schema)] == []


def test_the_schema_of_a_typed_function_is_plainly_valid():
    class Place(BaseModel):
        name: str
        kind: enum.Enum("Kind", "town city")

    def weather(places: list[Place], days: int | None = None, unit: Literal["C", "F"] = "C"):
        """The weather."""

    assert is_plainly_valid(t.tool(weather).schema)
