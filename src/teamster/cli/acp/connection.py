"""JSON-RPC in both directions. Each call of the editor's runs in its own task, and gets one reply."""

import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from enum import IntEnum
from typing import Any

import anyio
from anyio.abc import TaskGroup
from pydantic import ValidationError

from teamster import AuthRequired, InvalidConfiguration, InvalidRequest, TeamsterError, UnsupportedFeature
from teamster.cli.serve.stdio import MAX_LINE_BYTES, Output
from teamster.engine.waiting import Outcome
from teamster.wire import jsonrpc
from teamster.wire.framing import Frame, encode, outline, parse

Method = Callable[[Any], Awaitable[Frame]]

_BACKLOG = 64 << 10

_log = logging.getLogger("teamster.acp")


class ErrorCode(IntEnum):
    PARSE = -32700
    NOT_A_REQUEST = -32600
    UNKNOWN_METHOD = -32601
    BAD_PARAMS = -32602
    FAILED = -32603
    CANCELLED = -32800
    LOGIN_NEEDED = -32000
    NOT_FOUND = -32002


class UnknownSession(InvalidRequest):
    """The protocol has a code for this, at which a client may begin a new session."""


class Connection:
    def __init__(self, output: Output, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self._output = output
        self._ids = itertools.count(1)
        self._asked: dict[int, Outcome[Any]] = {}
        self._running: dict[int | str, anyio.CancelScope] = {}

    def notify(self, method: str, params: Frame) -> None:
        self._send(jsonrpc.notification(method, params))

    async def room(self) -> None:
        """Wait for an editor that reads slowly."""
        await self._output.room(_BACKLOG)

    async def request(self, method: str, params: Frame) -> Any:
        """The editor's result, or None for its error. If the caller is cancelled, the editor is told."""
        id = next(self._ids)
        reply = self._asked[id] = Outcome()
        try:
            self._send(jsonrpc.request(id, method, params))
            return await reply.get()
        finally:
            if self._asked.pop(id, None):
                self.notify("$/cancel_request", {"requestId": id})

    def accept(self, line: bytes, methods: Mapping[str, Method]) -> None:
        if len(line.removesuffix(b"\n")) > MAX_LINE_BYTES:
            self._refuse_unreadable(line, f"the line is longer than {MAX_LINE_BYTES} bytes")
        elif (frame := parse(line)) is None:
            self._refuse_unreadable(line, "a line must hold one JSON object")
        elif "method" not in frame:
            self._answered(frame.get("id"), None if frame.get("error") is not None else frame.get("result"))
        elif type(id := frame.get("id")) not in (int, str, type(None)) or id in self._running:
            self._refuse(None, ErrorCode.NOT_A_REQUEST, "an id is a string or an integer that no running call has")
        elif (name := str(frame["method"])) == "$/cancel_request":
            self._cancel(frame.get("params"))
        elif name in methods:
            scope = anyio.CancelScope()
            if id is not None:
                self._running[id] = scope
            self.tasks.start_soon(self._reply, id, methods[name], frame.get("params") or {}, scope)
        elif id is not None:
            self._refuse(id, ErrorCode.UNKNOWN_METHOD, f"Method not found: {name[:100]}")

    def _answered(self, id: object, result: object) -> None:
        if type(id) is int and (reply := self._asked.pop(id, None)):
            reply.succeed(result)

    def _cancel(self, params: object) -> None:
        match params:
            case {"requestId": int() | str() as id} if id in self._running:
                self._running[id].cancel()

    async def _reply(self, id: int | str | None, method: Method, params: object, scope: anyio.CancelScope) -> None:
        reply = jsonrpc.error(id, ErrorCode.CANCELLED, "The request was cancelled")
        with scope:
            try:
                reply = jsonrpc.response(id, await method(params))
            except Exception as error:
                reply = jsonrpc.error(id, *_describe(error))
        if id is not None:
            del self._running[id]
            self._send(reply)

    def _refuse_unreadable(self, line: bytes, reason: str) -> None:
        """Someone may be waiting: the editor for the reply to a call, or we for an answer."""
        found = outline(line)
        id = found.get("id")
        if "method" not in found:
            self._answered(id, None)
        self._refuse(id if "method" in found and id not in self._running else None, ErrorCode.PARSE, reason)

    def _refuse(self, id: object, code: ErrorCode, reason: str) -> None:
        self._send(jsonrpc.error(id, code, reason))

    def _send(self, frame: Frame) -> None:
        self._output.put(encode(frame))


def _describe(error: Exception) -> tuple[ErrorCode, str]:
    message = "\n".join([str(error), *getattr(error, "__notes__", ())])
    match error:
        case ValidationError():  # its own text repeats the input, which may hold a secret
            first = error.errors()[0]
            return ErrorCode.BAD_PARAMS, f"{'.'.join(map(str, ('params', *first['loc'])))}: {first['msg']}"
        case AuthRequired():
            return ErrorCode.LOGIN_NEEDED, message
        case UnknownSession():
            return ErrorCode.NOT_FOUND, message
        case InvalidConfiguration() | InvalidRequest() | UnsupportedFeature():
            return ErrorCode.BAD_PARAMS, message
        case TeamsterError() | OSError():
            return ErrorCode.FAILED, message
    _log.error("a call failed", exc_info=error)
    return ErrorCode.FAILED, f"{type(error).__name__}: {message}"
