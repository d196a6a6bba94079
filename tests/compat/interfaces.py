"""Describes the command line and the sidecar's protocol as sets of facts, each a line `PLACE: WHAT`."""

import enum
import inspect
import json
import typing

import typer.main
from typer.testing import CliRunner

import teamster.cli

REQUIRED = ": required"
FREE_FORM = ": takes any keys"


def breaks(released, current):
    """The released facts that no longer hold, and what has become required in a place that the release had."""
    places = {fact.partition(": ")[0] for fact in released}
    free = [fact.removesuffix(FREE_FORM) for fact in current if fact.endswith(FREE_FORM)]
    still_accepted = tuple(place + separator for place in free for separator in " (")
    gone = (fact for fact in released - current if not fact.startswith(still_accepted))
    lost = [f"lost {fact}" for fact in gone if not fact.endswith(REQUIRED)]
    demanded = [fact for fact in current - released if fact.endswith(REQUIRED) and _parent(fact) in places]
    return sorted(lost + demanded)


def _parent(fact):
    return fact.removesuffix(REQUIRED).rpartition(" ")[0]


def command_line():
    return set(_command("teamster", typer.main.get_command(teamster.cli.app)))


def _command(place, command):
    yield f"{place}: command"
    hints = typing.get_type_hints(inspect.unwrap(command.callback)) if command.callback else {}
    arguments = 0
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [f"argument{(arguments := arguments + 1)}"]
        for name in names:
            yield from (f"{place} {name}: {fact}" for fact in _parameter(parameter, hints.get(parameter.name)))
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(f"{place} {name}", child)


def _parameter(parameter, hint):
    yield "flag" if getattr(parameter, "is_flag", False) else "takes a value"
    yield from (f"may be {choice}" for choice in _choices(hint))
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    if parameter.required:
        yield "required"
    if parameter.default is not None:
        yield f"default {json.dumps(parameter.default)}"
    if parameter.envvar:
        yield f"from {parameter.envvar}"


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return typing.get_args(hint)
    if isinstance(hint, enum.EnumType):
        return [member.value for member in hint]
    return [choice for inner in typing.get_args(hint) for choice in _choices(inner)]


def sidecar_schema():
    return json.loads(CliRunner().invoke(teamster.cli.app, ["schema"]).stdout)


def sidecar(schema):
    definitions = schema["$defs"]
    facts = set()
    for name, method in definitions["Methods"]["properties"].items():
        facts.update(_schema(name, method["properties"]["params"], definitions))
        facts.update(_sent(f"{name} result", method["properties"]["result"], definitions))
    for notification in definitions["Notification"]["oneOf"]:
        fields = notification["properties"]
        facts.update(_sent(f"notification {fields['method']['const']}", fields["params"], definitions))
    return facts


def _sent(place, schema, definitions):
    """What the sidecar sends may gain fields. Below the top two levels it is the model, which has its own checks."""
    facts = _schema(place, schema, definitions, levels=2)
    return (fact for fact in facts if not fact.endswith((REQUIRED, FREE_FORM)))


def _schema(place, schema, definitions, levels=8):
    if not isinstance(schema, dict) or schema.get("$ref") == "#/$defs/Event":
        return
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _schema(place, member, definitions, levels)
    if tag := schema.get("properties", {}).get("type", {}).get("const"):
        place = f"{place}({tag})"
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        yield from (f"{place}: may be {json.dumps(value)}" for value in values)
    elif not {"anyOf", "oneOf"} & schema.keys():
        yield f"{place}: {schema.get('type', 'any')}"
    if schema.get("additionalProperties") is True and "properties" not in schema:
        yield place + FREE_FORM
    if levels:
        yield from (f"{place} {name}{REQUIRED}" for name in schema.get("required", ()))
        for name, field in schema.get("properties", {}).items():
            yield from _schema(f"{place} {name}", field, definitions, levels - 1)
        for inner in (schema.get("items"), *schema.get("prefixItems", ()), schema.get("additionalProperties")):
            yield from _schema(f"{place} *", inner, definitions, levels)
