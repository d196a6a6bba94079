"""Which output schemas Claude Code can take. Claude Code exits on one that its draft-07 validator rejects."""

from collections.abc import Mapping
from typing import Any

from teamster.model.patterns import lazy_pattern

_PLAIN = frozenset(
    {"type", "title", "description", "default", "enum", "const", "required", "minimum", "maximum"}
    | {"exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"}
)
_PROPERTY_NAME = lazy_pattern(r"[A-Za-z0-9_.-]{1,64}")


def fits(schema: Mapping[str, Any] | None) -> bool:
    """Whether `schema` can be a tool's input schema, which must be a plain object with simple property names."""
    if schema is None or schema.get("type") != "object" or "anyOf" in schema or not _is_known(schema):
        return False
    return all(_PROPERTY_NAME.fullmatch(name) for name in schema.get("properties", ()))


def _is_known(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return isinstance(schema, bool)
    return all(key in _PLAIN or _is_known_part(key, value) for key, value in schema.items())


def _is_known_part(key: str, value: Any) -> bool:
    if key in ("properties", "$defs"):
        return all(map(_is_known, value.values()))
    if key == "anyOf":
        return all(map(_is_known, value))
    if key == "$ref":
        return str(value).startswith("#/$defs/")
    return key in ("items", "additionalProperties") and _is_known(value)
