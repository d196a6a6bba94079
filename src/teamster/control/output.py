"""The shape that `output=` asks for: its schema, and how an answer is read."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from teamster.model.errors import InvalidRequest

_FENCED = re.compile(r"^[ \t]*```\w*[ \t]*\r?\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)


class Shape:
    def __init__(self, output: object) -> None:
        try:
            self.schema, self._load = _of_schema(output) if isinstance(output, Mapping) else _of_type(output)
            self._schema_text = json.dumps(self.schema).replace("@", r"\u0040")  # agents expand `@file`
        except (TypeError, ValueError, RuntimeError, NameError, SyntaxError) as error:
            raise InvalidRequest(f"output: {error}") from None

    @property
    def request(self) -> str:
        return (
            f"Make your final message one JSON value that fits this JSON Schema, and nothing else:\n{self._schema_text}"
        )

    def read(self, text: str) -> Any:
        """Raises ValueError, which says what is wrong. Models wrap JSON in fences and remarks, so those are skipped."""
        problem = "the answer holds no JSON"
        for candidate in _candidates(text):
            try:
                json.loads(candidate)
            except (ValueError, RecursionError):
                continue
            try:
                return self._load(candidate)
            except ValueError as error:
                problem = str(error)
                break
        raise ValueError(problem)


def _candidates(text: str) -> Iterator[str]:
    yield text
    yield from reversed(_FENCED.findall(text))
    spans = ((text.find(opening), text.rfind(closing)) for opening, closing in ("{}", "[]"))
    yield from (text[start : end + 1] for start, end in sorted(spans) if 0 <= start < end)


def _of_schema(schema: Mapping[str, Any]) -> tuple[dict[str, Any], Callable[[str], Any]]:
    from teamster.control.schemas import checker

    check = checker(schema)

    def load(text: str) -> Any:
        check(value := json.loads(text))
        return value

    return dict(schema), load


def _of_type(kind: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    import pydantic

    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)

    def load(text: str) -> Any:
        try:
            return adapter.validate_json(text)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, ('$', *each['loc'])))}: {each['msg']}" for each in error.errors()[:10])
            raise ValueError("; ".join(problems)) from None

    return adapter.json_schema(), load
