"""Validates the JSON Schemas that callers give, and values against them."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with


def checker(schema: Mapping[str, Any]) -> Callable[[Any], None]:
    """Returns a function that raises `ValueError` for a value that does not fit. A bad schema raises it at once."""
    json.dumps(dict(schema))  # fails early if the schema cannot be sent to the agent
    kind = validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.json_path}: {error.message}") from None
    specification = specification_with(kind.META_SCHEMA.get("$schema", ""), DRAFT202012)
    root = specification.create_resource(dict(schema))
    _check_references(root, Registry().resolver_with_root(root))
    validator = kind(schema, registry=Registry())  # an empty registry, so no `$ref` is ever fetched

    def check(value: Any) -> None:
        try:
            problem = best_match(validator.iter_errors(value))
        except Unresolvable as error:
            raise ValueError(f"the schema refers to something that it does not hold: {error}") from None
        except RecursionError:
            raise ValueError("the schema or the value nests without end") from None
        if problem:
            raise ValueError(f"{problem.json_path}: {problem.message}")

    return check


def _check_references(part: Resource[Any], resolver: Any) -> None:
    """Resolves each local `$ref` now, since a bad one would otherwise fail only after the model had done the work."""
    reference = part.contents.get("$ref", "") if isinstance(part.contents, Mapping) else ""
    if reference.startswith("#"):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(f"the schema refers to {reference}, which it does not hold") from None
    for inner in part.subresources():
        _check_references(inner, resolver.in_subresource(inner))
