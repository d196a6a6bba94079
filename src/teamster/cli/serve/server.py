"""The server's loop. A line answers a callback, or is a call, which runs in its own task and gets one reply."""

import logging
import re

import anyio

from teamster import InvalidRequest, Runtime, SessionStore, TeamsterError, __version__
from teamster.cli.serve.callbacks import drop_client_traceback
from teamster.cli.serve.messages import CANCELLED, PROTOCOL, ErrorCode, Failure, Hello, error_reply, notification
from teamster.cli.serve.methods import METHODS
from teamster.cli.serve.peer import CallId, Peer
from teamster.cli.serve.stdio import MAX_LINE_BYTES, Input, Output
from teamster.model import codec
from teamster.model.values import suggestion
from teamster.wire import fields, jsonrpc
from teamster.wire.framing import encode, outline

# Far above the point where events pause, so that a client that is behind can still cancel.
_REPLY_BACKLOG = 128 << 20
# JavaScript writes a lone surrogate for a string that was cut inside an emoji. The other branches skip what is fine.
_ESCAPES = re.compile(rb"(?i)\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<lone>ud[89a-f][0-9a-f]{2}))")

_log = logging.getLogger("teamster.serve")


async def serve(runtime: Runtime, store: SessionStore | None, max_awake: int | None = None) -> None:
    """Returns at the end of stdin, once every session is closed and every call has its reply."""
    logging.getLogger("teamster").addFilter(drop_client_traceback)
    output = Output()
    output.put(notification(Hello(PROTOCOL, __version__, tuple(METHODS), MAX_LINE_BYTES)))
    async with output.writing(), anyio.create_task_group() as tasks:
        peer = Peer(runtime, store, output, tasks, max_awake=max_awake)
        try:
            await _read(peer)
        finally:  # before the sessions close, since they wait for their hooks
            peer.callbacks.close()
        await runtime.aclose()


async def _read(peer: Peer) -> None:
    lines = Input()
    while (line := await lines.line()) != b"":
        if len(line.removesuffix(b"\n")) > MAX_LINE_BYTES:
            _refuse_unreadable(peer, line, f"the line is longer than {MAX_LINE_BYTES} bytes")
        elif line.strip():
            _accept(peer, line)
        await peer.output.room(_REPLY_BACKLOG)


def _accept(peer: Peer, line: bytes) -> None:
    try:
        request = codec.parse(_ESCAPES.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], line))
    except InvalidRequest as error:
        return _refuse_unreadable(peer, line, str(error))
    if not isinstance(request, dict):
        return _refuse(peer, None, ErrorCode.NOT_A_REQUEST, "a line holds one JSON object; batches are not taken")
    if peer.callbacks.take_answer(request):
        return None
    id = request.get("id")
    if "id" in request and type(id) not in (str, int, float):
        return _refuse(peer, None, ErrorCode.NOT_A_REQUEST, "an id is a string or a number")
    if id in peer.calls:  # under its id, the error would be mistaken for the first call's reply
        return _refuse(peer, None, ErrorCode.NOT_A_REQUEST, f"the id {id!r} belongs to a call that is still running")
    if request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        return _refuse(peer, id, ErrorCode.NOT_A_REQUEST, 'a request has "jsonrpc": "2.0" and a "method"')
    if unknown := request.keys() - {"jsonrpc", "id", "method", "params"}:
        return _refuse(peer, id, ErrorCode.NOT_A_REQUEST, f'{min(unknown)!r} is unknown; arguments go in "params"')
    scope = anyio.CancelScope()
    if id is not None:
        peer.calls[id] = scope
    params = request.get("params", {})
    context = peer.callbacks.context_for(fields.text(params, "session_id"), peer.max_awake)
    context.run(peer.tasks.start_soon, _reply, peer, id, request["method"], params, scope)
    return None


def _refuse_unreadable(peer: Peer, line: bytes, reason: str) -> None:
    """Send a parse error, with the call's id if that can still be read, since the sender is waiting for a reply."""
    message = outline(line)
    if not peer.callbacks.take_answer(message, problem=reason):
        id = message.get("id")
        _refuse(peer, None if id in peer.calls else id, ErrorCode.PARSE, reason)


def _refuse(peer: Peer, id: CallId | None, code: ErrorCode, reason: str) -> None:
    peer.output.put(error_reply(id, Failure.of(InvalidRequest(reason), code)))


async def _reply(peer: Peer, id: CallId | None, name: str, params: object, scope: anyio.CancelScope) -> None:
    outcome: bytes | Failure = CANCELLED
    with scope:
        try:
            outcome = await _call(peer, id, name, params)
        except Exception as error:
            outcome = Failure.of(error)
    if id is not None:
        del peer.calls[id]
        peer.output.put(error_reply(id, outcome) if isinstance(outcome, Failure) else outcome)
    elif isinstance(outcome, Failure):
        _log.warning("%r, sent with no id, failed: %r", name, outcome.message)


async def _call(peer: Peer, id: CallId | None, name: str, params: object) -> bytes | Failure:
    if (method := METHODS.get(name)) is None:
        unknown = InvalidRequest(f"unknown method {name[:100]!r}{suggestion(name[:100], METHODS)}")
        return Failure.of(unknown, ErrorCode.UNKNOWN_METHOD)
    try:
        arguments = method.arguments(params)
    except TeamsterError as error:
        return Failure.of(error, ErrorCode.BAD_PARAMS)
    result = await method.function(peer, **arguments)
    return encode(jsonrpc.response(id, method.result.dump_python(result, mode="json")))
