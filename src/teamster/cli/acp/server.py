"""The protocol's methods, and the loop that serves them."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import anyio

from teamster import InvalidRequest, Runtime, SessionStore, StoredSession, __version__
from teamster.cli.acp import params
from teamster.cli.acp.connection import Connection, Method, UnknownSession
from teamster.cli.acp.conversation import Conversation
from teamster.cli.acp.opener import Opener
from teamster.cli.serve.stdio import Output
from teamster.wire.framing import Frame

_PAGE = 100
_GREETING = {
    "protocolVersion": 1,
    "agentInfo": {"name": "teamster", "version": __version__},
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True},  # not SSE, which several agents lack
        "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
    },
    "authMethods": [],
}

_Params = TypeVar("_Params", bound=params.Params)


async def serve(
    runtime: Runtime,
    store: SessionStore,
    options: Mapping[str, Any],
    read_line: Callable[[], Awaitable[bytes]],
    output: Output,
) -> None:
    """Returns once the editor has gone, every session is closed and every call has its reply."""
    async with output.writing(), anyio.create_task_group() as tasks:
        connection = Connection(output, tasks)
        server = Server(connection, runtime, store, options)
        try:
            while line := await read_line():
                if line.strip():
                    connection.accept(line, server.methods)
        finally:
            with anyio.CancelScope(shield=True):
                await server.aclose()


class Server:
    def __init__(
        self, connection: Connection, runtime: Runtime, store: SessionStore, options: Mapping[str, Any]
    ) -> None:
        self._connection, self._runtime, self._store, self._options = connection, runtime, store, options
        self._capabilities: object = None
        self._conversations: dict[str, Conversation] = {}
        self.methods = {
            "initialize": _method(params.Initialize, self._initialize),
            "session/new": _method(params.NewSession, self._new),
            "session/load": _method(params.LoadSession, lambda asked: self._load(asked, replay=True)),
            "session/resume": _method(params.LoadSession, lambda asked: self._load(asked, replay=False)),
            "session/list": _method(params.ListSessions, self._list),
            "session/close": _method(params.OfSession, self._close),
            "session/delete": _method(params.OfSession, self._delete),
            "session/prompt": _method(params.Prompt, lambda asked: self._find(asked).prompt(asked.prompt)),
            "session/cancel": _method(params.OfSession, self._cancel),
            "session/set_mode": _method(params.SetMode, self._set_mode),
            "session/set_config_option": _method(
                params.SetConfigOption, lambda asked: self._find(asked).configure(asked.config_id, asked.value)
            ),
        }

    async def aclose(self) -> None:
        async with anyio.create_task_group() as closing:
            while self._conversations:
                closing.start_soon(self._conversations.popitem()[1].aclose)
        await self._runtime.aclose()  # which also ends those that are still opening

    def _find(self, asked: params.OfSession) -> Conversation:
        if asked.session_id not in self._conversations:
            raise UnknownSession(f"there is no open session {asked.session_id!r}")
        return self._conversations[asked.session_id]

    async def _initialize(self, asked: params.Initialize) -> Frame:
        self._capabilities = asked.client_capabilities
        return _GREETING

    async def _open(self, asked: params.NewSession, earlier: StoredSession | None) -> Conversation:
        opener = Opener(self._runtime, self._store, self._options, asked)
        return Conversation(self._connection, self._capabilities, opener, await opener.open(earlier))

    async def _new(self, asked: params.NewSession) -> Frame:
        conversation = await self._open(asked, None)
        self._conversations[conversation.id], conversation.is_unused = conversation, True
        return {"sessionId": conversation.id, **conversation.start()}

    async def _load(self, asked: params.LoadSession, replay: bool) -> Frame:
        if conversation := self._conversations.get(asked.session_id):
            conversation.is_unused = False
            await self._close(asked)  # it may now have another folder, or other servers
        if (earlier := await self._store.get(asked.session_id)) is None:
            raise UnknownSession(f"there is no stored session {asked.session_id!r}")
        conversation = await self._open(asked, earlier)
        try:
            if replay:
                await conversation.replay()
        except BaseException:
            await conversation.aclose()
            raise
        self._conversations[conversation.id] = conversation
        return conversation.start()

    async def _list(self, asked: params.ListSessions) -> Frame:
        last = None if asked.cursor is None else _position(asked.cursor)
        found: list[StoredSession] = []
        while len(found) < _PAGE and (page := await self._store.list(limit=_PAGE, before=last)):
            found += (each for each in page if asked.cwd in (None, each.cwd))
            last = page[-1]
        sessions = [
            {
                "sessionId": each.id,
                "cwd": each.cwd,
                "title": each.title or None,
                "updatedAt": each.updated_at.isoformat(),
            }
            for each in found
        ]
        more = {"nextCursor": f"{last.updated_at.isoformat()} {last.id}"} if last and len(found) >= _PAGE else {}
        return {"sessions": sessions, **more}

    async def _close(self, asked: params.OfSession) -> Frame:
        await self._conversations.pop(self._find(asked).id).aclose()
        return {}

    async def _delete(self, asked: params.OfSession) -> Frame:
        if asked.session_id in self._conversations:
            await self._close(asked)
        await self._store.remove(asked.session_id)
        return {}

    async def _cancel(self, asked: params.OfSession) -> Frame:
        await self._find(asked).cancel()
        return {}

    async def _set_mode(self, asked: params.SetMode) -> Frame:
        await self._find(asked).configure("permissions", asked.mode_id)
        return {}


def _method(kind: type[_Params], function: Callable[[_Params], Awaitable[Frame]]) -> Method:
    return lambda given: function(kind.model_validate(given))


def _position(cursor: str) -> StoredSession:
    """A cursor holds a time as well as an id, since that session may be updated before the next page is read."""
    time, _, id = cursor.partition(" ")
    try:
        return StoredSession(id, updated_at=datetime.fromisoformat(time).astimezone())
    except (ValueError, OverflowError, OSError):
        raise InvalidRequest(f"{cursor!r} is not a cursor from session/list") from None
