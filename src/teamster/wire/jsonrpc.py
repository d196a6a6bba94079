"""JSON-RPC 2.0 frames."""

from typing import Any

from teamster.wire import fields
from teamster.wire.framing import Frame, encode

PARSE_ERROR = -32700
"""The error code for a request that could not be read."""
METHOD_NOT_FOUND = -32601
"""The error code for an unknown method."""


class RpcError(Exception):
    """An error response, with its `code` and `data`. The text joins the message and any explanation in `data`."""

    def __init__(self, error: Any) -> None:
        self.code = fields.get(error, "code")
        """The error's code, as the agent sent it."""
        self.data = fields.get(error, "data")
        """The error's `data`, or None."""
        message = fields.text(error, "message") or fields.text(error) or "unknown error"
        detail = fields.text(self.data) or fields.text(self.data, "details") or fields.text(self.data, "message")
        if not detail and self.data and message == "Internal error":
            detail = encode({"data": self.data}).decode().strip()
        super().__init__(f"{message}: {detail}" if detail and detail not in message else message)


def request(id: int, method: str, params: Frame) -> Frame:
    """A request, which the peer answers under the same `id`."""
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notification(method: str, params: Frame) -> Frame:
    """A message that gets no response."""
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(id: Any, result: Frame) -> Frame:
    """The successful response to the request `id`."""
    return {"jsonrpc": "2.0", "id": id, "result": result}


def error(id: Any, code: int, message: str) -> Frame:
    """The error response to the request `id`."""
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def refusal(id: Any, method: str) -> Frame:
    """The error response to a request whose method is not supported."""
    return error(id, METHOD_NOT_FOUND, f"Method not found: {method}")


def unreadable(frame: Frame) -> Frame | None:
    """The reply to a request that could not be decoded. None for any other frame."""
    is_request = "method" in frame and type(frame.get("id")) in (int, str)
    return error(frame["id"], PARSE_ERROR, "The request could not be read") if is_request else None


def result_of(frame: Frame) -> Frame:
    """The result in a response. Raises `RpcError` if the response is an error."""
    if frame.get("error") is not None:
        raise RpcError(frame["error"])
    return fields.mapping(frame, "result")
