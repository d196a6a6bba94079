import json

from teamster import Event, ToolCall, ToolUpdated
from teamster.wire import signals


def test_an_event_that_holds_deeply_nested_data_still_goes_to_json():
    frame = {"command": "make", "deep": json.loads('{"a":[' * 145 + "]}" * 145)}
    notice, update = signals.unknown("frame", frame), ToolUpdated(ToolCall("1", input=frame))
    assert Event.from_json(notice.to_json()).extensions["frame"]["command"] == "make"
    assert Event.from_json(update.to_json()).tool.input["command"] == "make"
