"""The model to and from JSON. Imported on first use, since pydantic is slow to load."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from teamster.model.errors import InvalidRequest

_Value = TypeVar("_Value")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: object) -> dict[str, Any]:
    kind: Any = type(value)
    data: dict[str, Any] = _adapter(kind).dump_python(value, mode="json")
    return data


def parse(text: str | bytes) -> Any:
    try:
        return orjson.loads(
            text.removeprefix("\ufeff") if isinstance(text, str) else text.removeprefix(b"\xef\xbb\xbf")
        )
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"not valid JSON: {error}") from error


def load_tagged(base: type[_Value], classes: Mapping[str, Any], data: object) -> _Value:
    """Build the subclass of `base` that the `type` in `data` names."""
    tag = data.get("type") if isinstance(data, dict) else None
    kind: Any = classes.get(tag) if isinstance(tag, str) else None
    if kind is None or not issubclass(kind, base):
        raise InvalidRequest(f"{tag!r} is not a known type of {base.__name__}")
    try:
        value: _Value = _adapter(kind).validate_python(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidRequest(f"bad {tag}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    return value
