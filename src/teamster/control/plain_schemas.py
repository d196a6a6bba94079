"""Recognises the usual schema of a function's arguments as valid, which spares `open` the import of `jsonschema`."""

from typing import Any

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def is_plainly_valid(schema: dict[str, Any]) -> bool:
    """False says nothing: the schema may be valid in a way that only a full check can tell."""
    definitions = schema.get("$defs")
    references = [f"#/$defs/{name}" for name in definitions if _is_word(name)] if type(definitions) is dict else []

    def is_schema(part: Any, depth: int) -> bool:
        return type(part) is dict and depth < 20 and all(fits(*keyword, depth + 1) for keyword in part.items())

    def fits(keyword: Any, value: Any, depth: int) -> bool:
        match keyword:
            case "title" | "description" | "format":
                return type(value) is str
            case "type":
                return value in _TYPES
            case "$ref":
                return value in references
            case "default" | "const":
                return _is_scalar(value) or value in ([], {})
            case "enum":
                return type(value) is list and all(map(_is_scalar, value))
            case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum":
                return type(value) in (int, float)
            case "required":
                return type(value) is list and all(map(_is_word, value)) and len(set(value)) == len(value)
            case "items" | "additionalProperties":
                return type(value) is bool or is_schema(value, depth)
            case "anyOf":
                return type(value) is list and bool(value) and all(is_schema(each, depth) for each in value)
            case "properties" | "$defs":
                return type(value) is dict and all(_is_word(key) and is_schema(value[key], depth) for key in value)
        return False

    return is_schema(schema, 0)


def _is_word(name: Any) -> bool:
    return type(name) is str and name.isidentifier()


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (str, int, float, bool)
