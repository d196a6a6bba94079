import json
import re
from pathlib import Path

import jsonschema
import pytest

from teamster.cli import main
from teamster.cli.serve.methods import METHODS
from teamster.cli.serve.options import NOT_JSON

PAGE = (Path(__file__).parents[2] / "docs" / "serve.md").read_text(encoding="utf-8")


def test_the_page_names_every_method_and_every_missing_option():
    assert [name for name in (*METHODS, *NOT_JSON) if f"`{name}`" not in PAGE] == []


def test_the_page_s_conversation_takes_place(client, capfd):
    with pytest.raises(SystemExit):
        main(["schema"])
    schema = jsonschema.Draft202012Validator(json.loads(capfd.readouterr().out))
    assert not schema.is_valid({"jsonrpc": "2.0", "id": 1, "method": "session.run", "params": {"text": "hi"}})
    session_id = ""
    for line in re.findall(r"^> (.+)$", PAGE, re.MULTILINE):
        request = json.loads(line.replace("S1", session_id))
        schema.validate(request)
        result = client.call(request["method"], **request["params"])
        session_id = session_id or result["session_id"]
    assert result["text"] == "Hello there."
