"""`@tool`: a host tool from a typed function."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict, Unpack, cast, overload

from teamster.model.errors import InvalidConfiguration
from teamster.model.host_tools import Tool

_SECTION = re.compile(r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):?[ \t]*$|:(?:param|returns?|raises)\b)", re.M)


class _Settings(TypedDict, total=False):
    read_only: bool
    concurrent: bool
    max_result_chars: int
    deferred: bool


@overload
def tool(function: Callable[..., Any], /, *, name: str | None = None, **settings: Unpack[_Settings]) -> Tool: ...
@overload
def tool(*, name: str | None = None, **settings: Unpack[_Settings]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, *, name: str | None = None, **settings: Unpack[_Settings]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Makes a host `Tool` from a plain or async function. Use as `@tool` or `@tool(read_only=True)`.

    The schema comes from the signature, and the descriptions from the docstring. `name` defaults to the function's. The
    other keywords are the fields of `Tool`. Raises `InvalidConfiguration` if the name is not valid, the function is an
    unbound method, or a parameter is positional-only or has no JSON Schema.
    """
    if function is None:
        return lambda function: tool(function, name=name, **settings)
    if not callable(function):
        raise InvalidConfiguration(f"tool takes a function, not {function!r}; a name goes in name=", option="tools")
    import pydantic

    name = name or getattr(function, "__name__", repr(function))
    parameters = inspect.signature(function).parameters
    if "self" in parameters:
        raise InvalidConfiguration(f"{name} is a method: give it bound, as in tool(instance.{name})", option="tools")
    kinds = {parameter.kind for parameter in parameters.values()}
    if kinds & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}:
        raise InvalidConfiguration(f"the tool {name} must take all its arguments as keywords", option="tools")
    try:
        schema = pydantic.TypeAdapter(cast(Any, function)).json_schema()
        validated = pydantic.validate_call(function)
    except (pydantic.PydanticUserError, NameError) as error:
        raise InvalidConfiguration(f"the tool {name} has no JSON Schema: {error}", option="tools") from error
    docstring = inspect.getdoc(function.func if isinstance(function, partial) else function) or ""
    summary = _SECTION.split(docstring)[0]
    for argument, described in schema["properties"].items():
        described.pop("title", None)
        if text := _argument_description(argument, docstring.removeprefix(summary)):
            described.setdefault("description", text)
    return Tool(name, summary.strip(), schema, validated, **settings)


def _argument_description(argument: str, docstring: str) -> str:
    """An argument's description in a Google, Sphinx or NumPy docstring, with its continuation lines."""
    name = re.escape(argument)
    head = rf"^(?P<indent>[ \t]+(?={name})|(?=:param))(?::param (?:[^:\n]+ )?{name}|{name}(?: \([^\n]*?\))?):"
    found = re.search(rf"{head}(?P<text>.*(?:\n(?P=indent)[ \t]+\S.*)*)", docstring, re.M)
    found = found or re.search(rf"^{name}(?: : .*)?(?P<text>(?:\n[ \t]+\S.*)+)", docstring, re.M)
    return " ".join(found["text"].split()) if found else ""
