"""The schema that `output=` asks for, and the parsing of an answer that should fit it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from teamster.model.errors import InvalidRequest

_REQUEST = "Make your final message one JSON value that fits this JSON Schema, and nothing else:"
_FENCED = re.compile(r"^[ \t]*```\w*[ \t]*\r?\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"[{\[]")
_INSIDE = re.compile(r'[{}\[\]]|"(?:[^"\\\n]|\\.)*+"?')


class OutputSchema:
    def __init__(self, output: object) -> None:
        try:
            self.schema, self._load = _of_schema(output) if isinstance(output, Mapping) else _of_type(output)
            schema_text = json.dumps(self.schema).replace("@", r"\u0040")  # agents expand `@file`
        except (TypeError, ValueError, RuntimeError, NameError, SyntaxError) as error:
            raise InvalidRequest(f"output: {error}") from None
        self.request = f"{_REQUEST}\n{schema_text}"
        """The text to add to a prompt, for an agent that takes no schema."""

    def read(self, text: str) -> Any:
        """Parses the JSON in an answer, skipping code fences and remarks. Raises `ValueError` if none fits."""
        for candidates in ([text], _FENCED.findall(text)[::-1]):
            if found := next(filter(_is_json, candidates), None):
                return self._load(found)
        spans = sorted(filter(_is_json, set(_bracketed(text))), key=lambda span: (-len(span), span))
        if not spans:
            raise ValueError("the answer holds no JSON")
        value = self._load(spans[0])
        rivals = (span for span in spans[1:] if json.loads(span) not in (json.loads(spans[0]), {}, []))
        if any(map(self._fits, rivals)):
            raise ValueError("the answer holds several JSON values that fit, and must hold one")
        return value

    def _fits(self, text: str) -> bool:
        try:
            self._load(text)
        except ValueError:
            return False
        return True


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return False
    return True


def _bracketed(text: str) -> Iterator[str]:
    """The outermost bracketed spans. Inner ones are left out, so part of a broken answer never passes for the whole."""
    depth = start = end = 0
    while found := (_INSIDE if depth else _OPENING).search(text, end):
        end = found.end()
        if found[0] in "{[":
            start = start if depth else found.start()
            depth += 1
        elif found[0] in "}]":
            depth -= 1
            if not depth:
                yield text[start:end]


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
        except Exception as error:  # from a validator of the caller's
            raise ValueError(f"{type(error).__name__}: {error}") from error

    return adapter.json_schema(), load
