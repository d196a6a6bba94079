"""Codex sends a schema to the provider in strict mode, which rejects most of JSON Schema."""

from collections.abc import Mapping
from typing import Any

from teamster.wire.framing import Frame

_PLAIN = frozenset({"type", "title", "description", "enum", "required", "minimum", "maximum", "minItems", "maxItems"})
# Well inside the limits that OpenAI documents for strict mode.
_DEEPEST = 5
_MOST_CHARACTERS = 15_000


def strict(schema: Mapping[str, Any]) -> Frame | None:
    """The schema with its objects closed, or None if strict mode cannot express it."""
    if schema.get("type") != "object" or "anyOf" in schema or len(repr(schema)) > _MOST_CHARACTERS:
        return None
    try:
        return _closed(schema, 0)
    except ValueError:
        return None


def _closed(schema: Any, depth: int) -> Frame:
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        raise ValueError
    if schema.keys() == {"$ref"} and schema["$ref"].startswith("#/$defs/"):
        return dict(schema)
    closed: Frame = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            closed[key] = {name: _closed(each, depth + 1) for name, each in value.items()}
        elif key == "anyOf":
            closed[key] = [_closed(each, depth) for each in value]
        elif key == "items":
            closed[key] = _closed(value, depth + 1)
        elif key in _PLAIN or (key == "additionalProperties" and value is False):
            closed[key] = value
        else:
            raise ValueError
    kind = schema.get("type")
    if kind == "object":
        if not schema.get("properties") or set(schema.get("required", ())) != set(schema["properties"]):
            raise ValueError
        closed["additionalProperties"] = False
    elif not (isinstance(kind, str) or "anyOf" in schema) or (kind == "array" and "items" not in schema):
        raise ValueError
    return closed
