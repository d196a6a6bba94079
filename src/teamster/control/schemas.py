"""JSON Schemas that callers give."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable


def checker(schema: Mapping[str, Any]) -> Callable[[Any], None]:
    """A function that raises ValueError for a value that does not fit. A bad schema is a ValueError at once."""
    json.dumps(dict(schema))  # it has to reach the agent
    kind = validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.json_path}: {error.message}") from None
    validator = kind(schema, registry=Registry())  # an empty registry, so no `$ref` is ever fetched

    def check(value: Any) -> None:
        try:
            problem = best_match(validator.iter_errors(value))
        except Unresolvable as error:
            raise ValueError(f"the schema refers to something outside itself: {error}") from None
        except RecursionError:
            raise ValueError("the schema or the value nests without end") from None
        if problem:
            raise ValueError(f"{problem.json_path}: {problem.message}")

    return check
