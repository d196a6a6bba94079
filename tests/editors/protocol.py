"""Checks what `teamster acp` sends against the protocol's own schema."""

import json
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMA = json.loads((Path(__file__).parents[2] / "fixtures" / "acp" / "schema.json").read_bytes())


@cache
def _validator(name):
    return Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{name}"})


@cache
def _definition(method, suffix):
    named = (name for name, each in SCHEMA["$defs"].items() if each.get("x-method") == method)
    [name] = (name for name in named if name.endswith(suffix))
    return name


def check(frame, called):
    """`called` has the method of each of the editor's calls that has no reply yet, by id.

    The schema's root lets any params pass as an extension's, so a frame is checked against its own method's definition.
    """
    assert frame["jsonrpc"] == "2.0"
    if "method" in frame:
        assert frame.keys() - {"id"} == {"jsonrpc", "method", "params"}
        _validator(_definition(frame["method"], "Request" if "id" in frame else "Notification")).validate(
            frame["params"]
        )
    elif "error" in frame:
        assert frame.keys() == {"jsonrpc", "id", "error"} and (frame["id"] is None or called.pop(frame["id"]))
        _validator("Error").validate(frame["error"])
    else:
        assert frame.keys() == {"jsonrpc", "id", "result"}
        _validator(_definition(called.pop(frame["id"]), "Response")).validate(frame["result"])
