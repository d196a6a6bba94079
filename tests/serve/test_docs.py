import functools
import json
import re
from pathlib import Path

import jsonschema
import pytest

from teamster.cli import main
from teamster.cli.serve.messages import NOTIFICATIONS
from teamster.cli.serve.methods import METHODS
from teamster.cli.serve.options import NOT_JSON
from tests.serve.conftest import CALLBACKS

PAGE = (Path(__file__).parents[2] / "docs" / "serve.md").read_text(encoding="utf-8")


def test_the_page_names_every_method_and_every_missing_option():
    assert [
        name for name in (*METHODS, *CALLBACKS, *NOTIFICATIONS.values(), *NOT_JSON) if f"`{name}`" not in PAGE
    ] == []


def test_the_page_s_conversations_take_place(start, script_file, capfd):
    with pytest.raises(SystemExit):
        main(["schema"])
    schema = jsonschema.Draft202012Validator(json.loads(capfd.readouterr().out))
    assert not schema.is_valid({"jsonrpc": "2.0", "id": 1, "method": "session.run", "params": {"text": "hi"}})
    client, session_id = start("--mock", script_file), ""
    for direction, line in re.findall(r"^([<>]) (.+)$", PAGE, re.MULTILINE):
        shown = json.loads(re.sub(r'"S\d"', f'"{session_id}"', line).replace(",…", ""))
        if direction == ">":
            schema.validate(shown)
            client.write(json.dumps(shown).encode() + b"\n")
        elif "session_id" in shown.get("result", {}):
            session_id = client.reply(shown["id"])["result"]["session_id"]
        elif "id" in shown:
            assert is_part_of(shown, client.reply(shown["id"]))
        else:
            client.until(functools.partial(is_part_of, {"method": shown["method"]}))


def is_part_of(shown, sent):
    if not isinstance(shown, dict):
        return shown == sent
    return all(name in sent and is_part_of(value, sent[name]) for name, value in shown.items())
