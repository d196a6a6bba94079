"""The protocol's JSON Schema, made from the definitions that check the calls and write the replies."""

import inspect
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from teamster.cli.serve.handlers import HOOK_CALL, HOOK_CONTEXTS, TOOL_CALL, HookAnswer, ToolAnswer, ToolCallParams
from teamster.cli.serve.messages import NOTIFICATIONS, PROTOCOL, Failure
from teamster.cli.serve.methods import METHODS
from teamster.model import errors, events
from teamster.model.events import Event
from teamster.model.turns import TurnResult

_VERSION = {"const": "2.0"}
_TEXT = {"type": "string"}
_ID = {"type": ["string", "number"]}


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        # What we send has every field. What we take needs its `type`, whatever the default in Python.
        sent = self.mode == "serialization"
        return sent or field.get("name") == "type" or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # generators of code make a type of each title

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if (
            self.mode == "serialization"
            or "default_factory" in schema
            or hasattr(schema["default"], "model_fields_set")
        ):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        if schema.get("serialization", {}).get("function") is Event.to_dict:
            return super().generate_inner(TypeAdapter(Event).core_schema)
        return super().generate_inner(schema)


def protocol_schema() -> dict[str, Any]:
    kinds = [kind for kind in vars(events).values() if Event in getattr(kind, "__bases__", ())]
    inputs: list[tuple[object, JsonSchemaMode, TypeAdapter[Any]]] = []
    for name, method in METHODS.items():
        inputs += [(name, "validation", TypeAdapter(method.params)), (name, "serialization", method.result)]
    contexts = dict.fromkeys(HOOK_CONTEXTS.values())
    written = (*NOTIFICATIONS, *kinds, *contexts, ToolCallParams, Failure, TurnResult)
    inputs += [(kind, "serialization", TypeAdapter(kind)) for kind in written]
    inputs += [(kind, "validation", TypeAdapter(kind)) for kind in (ToolAnswer, HookAnswer)]
    found, top = TypeAdapter.json_schemas(inputs, schema_generator=_Generator)
    sent = {key: schema for (key, mode), schema in found.items() if mode == "serialization"}
    definitions: dict[str, Any] = top["$defs"]

    for kind in kinds:
        definition = definitions[kind.__name__]
        definition["properties"] = {"type": {"const": kind.type}, **definition["properties"]}
        definition["required"].insert(0, "type")
    definitions["Event"] = {"oneOf": [sent[kind] for kind in kinds]}
    for context in contexts:
        definition = definitions[context.__name__]
        hooks = [name for name, taken in HOOK_CONTEXTS.items() if taken is context]
        definition["properties"] |= {"hook": {"enum": hooks}, "handler": _TEXT}
        definition["required"].append("handler")
    definitions["HookCallParams"] = {"oneOf": [sent[context] for context in contexts]}
    definitions["Failure"]["properties"]["data"] = _error_data(sent[TurnResult])

    requests, signatures = [], {}
    for name, method in METHODS.items():
        params = found[name, "validation"]
        needed = any(field.is_required() for field in method.params.model_fields.values())
        fields = {"jsonrpc": _VERSION, "id": _ID, "method": {"const": name}, "params": params}
        requests.append(_object(fields, "id", *([] if needed else ["params"])))
        signatures[name] = {"description": inspect.getdoc(method.function)}
        signatures[name] |= _object({"params": params, "result": sent[name]})
    notifications = [
        _object({"jsonrpc": _VERSION, "method": {"const": name}, "params": sent[kind]})
        for kind, name in NOTIFICATIONS.items()
    ]
    responses = [
        _object({"jsonrpc": _VERSION, "id": _ID, "result": {"description": "See the call's entry in Methods."}}),
        _object({"jsonrpc": _VERSION, "id": {"type": [*_ID["type"], "null"]}, "error": sent[Failure]}),
    ]
    callbacks = {
        TOOL_CALL: {"params": sent[ToolCallParams], "result": found[ToolAnswer, "validation"]},
        HOOK_CALL: {"params": {"$ref": "#/$defs/HookCallParams"}, "result": found[HookAnswer, "validation"]},
    }
    messages = {"Request": requests, "Response": responses, "Notification": notifications}
    messages |= _callback_messages(callbacks)
    definitions |= {name: {"oneOf": members} for name, members in messages.items()}
    definitions["Methods"] = _object(signatures)
    definitions["Callbacks"] = _object({name: _object(signature) for name, signature in callbacks.items()})
    return {
        "$schema": _Generator.schema_dialect,
        "title": "Message",
        "description": f"A line of teamster serve, protocol {PROTOCOL}.",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in messages],
        "$defs": definitions,
    }


def _callback_messages(callbacks: dict[str, dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    calls = [
        _object({"jsonrpc": _VERSION, "id": _TEXT, "method": {"const": name}, "params": signature["params"]}, "id")
        for name, signature in callbacks.items()
    ]
    result = {"anyOf": [signature["result"] for signature in callbacks.values()]}
    error = _object({"code": {"type": "integer"}, "message": _TEXT, "data": {}}, "data")
    answers = [_object({"jsonrpc": _VERSION, "id": _TEXT, **last}) for last in ({"result": result}, {"error": error})]
    return {"Callback": calls, "CallbackResponse": answers}


def _object(properties: dict[str, Any], *optional: str) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _error_data(result: JsonSchemaValue) -> dict[str, Any]:
    raised = [name for name, kind in vars(errors).items() if errors.TeamsterError in getattr(kind, "__mro__", ())]
    properties = {
        "type": {"enum": [*raised, "Cancelled", "InternalError"]},
        "notes": {"type": "array", "items": {"type": "string"}},
        "result": {"anyOf": [result, {"type": "null"}]},
    }
    return _object(properties, "notes", "result") | {"additionalProperties": True}
