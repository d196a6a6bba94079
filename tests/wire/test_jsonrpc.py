import pytest

from teamster.wire import jsonrpc


@pytest.mark.parametrize(
    ("error", "text"),
    [
        ({"message": "No"}, "No"),
        ({"message": "No", "data": "why"}, "No: why"),
        ({"message": "No", "data": {"details": "why"}}, "No: why"),
        ({"message": "No: why", "data": {"message": "why"}}, "No: why"),
        ({"message": "Internal error", "data": {"x": 1}}, 'Internal error: {"data":{"x":1}}'),
        ({}, "unknown error"),
        ("quota spent", "quota spent"),
    ],
)
def test_an_error_response_keeps_the_agents_words(error, text):
    with pytest.raises(jsonrpc.RpcError) as caught:
        jsonrpc.result_of({"id": 1, "error": error})
    assert str(caught.value) == text


def test_results_and_refusals():
    assert jsonrpc.result_of(jsonrpc.response(1, {"a": 1})) == {"a": 1}
    assert jsonrpc.result_of({"id": 1, "result": None, "error": None}) == {}
    with pytest.raises(jsonrpc.RpcError, match="fs/read") as caught:
        jsonrpc.result_of(jsonrpc.refusal(1, "fs/read"))
    assert caught.value.code == -32601
