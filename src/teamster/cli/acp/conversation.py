"""One of the editor's sessions: sends its events, asks about its requests, and runs its prompts in turn."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from teamster import (
    Answer,
    Event,
    InvalidConfiguration,
    InvalidRequest,
    LimitKind,
    PermissionRequest,
    Request,
    RequestClosed,
    RequestOpened,
    Session,
    StopReason,
    TeamsterError,
    TurnResult,
    Withdraw,
)
from teamster.cli.acp import asking, params, settings
from teamster.cli.acp.connection import Connection
from teamster.cli.acp.opener import Opener
from teamster.cli.acp.prompts import prompt_from
from teamster.cli.acp.updates import Updates
from teamster.wire import fields
from teamster.wire.framing import Frame

_CANCEL_SECONDS = 3
_NOT_SHOWN = (
    "In a sandbox, only an image of up to 3.75 MB can be attached, and only for an agent that takes images. "
    "Save the file in the project, and mention it"
)
_STOP_REASONS = {StopReason.COMPLETED: "end_turn", StopReason.CANCELLED: "cancelled", StopReason.REFUSED: "refusal"}


class Conversation:
    def __init__(self, connection: Connection, capabilities: object, opener: Opener, session: Session) -> None:
        self.id = session.id
        self.is_unused = False
        """True for a new session, until its first prompt or setting."""
        self._connection, self._opener, self._session = connection, opener, session
        self._events = session.events
        self._has_forms = fields.get(capabilities, "elicitation", "form") is not None
        self._updates = Updates(self._send, fields.get(capabilities, "session", "notices") is not None)
        self._sent: dict[str, object] = {}
        """What the editor was last told of the settings, the commands and the title."""
        self._described: object = None
        self._requests: dict[str, anyio.CancelScope] = {}
        self._prompts: list[anyio.CancelScope] = []
        self._turn = anyio.Lock()
        self._files = ExitStack()
        self._closed = False

    async def replay(self) -> None:
        self._updates.replay(await self._session.history(), self._session)

    def start(self) -> Frame:
        """The settings, for the reply that gives the editor this session. Updates begin after that reply."""
        self._connection.tasks.start_soon(self._follow)
        options = settings.config_options(self._session, self._opener.agents)
        self._sent = {"config_option_update": options, "current_mode_update": self._session.permissions}
        return {"configOptions": options, "modes": settings.modes(self._session)}

    async def prompt(self, blocks: Sequence[params.Block]) -> Frame:
        self.is_unused, reply = False, {"stopReason": "cancelled"}
        self._prompts.append(scope := anyio.CancelScope())
        try:
            with scope:
                async with self._turn:
                    reply = _reply(await self._run(blocks))
        finally:
            self._prompts.remove(scope)
        return reply | {"stopReason": "cancelled"} if scope.cancel_called else reply

    async def cancel(self) -> None:
        for scope in self._prompts:
            scope.cancel()
        if not self._prompts:  # the agent may have begun a turn by itself
            await self._session.cancel()

    async def configure(self, id: str, value: str) -> Frame:
        offered = {
            each["id"]: each["currentValue"] for each in settings.config_options(self._session, self._opener.agents)
        }
        if id not in offered:
            raise InvalidConfiguration(f"there is no config option {id!r}, only {', '.join(offered)}", option=id)
        if value != offered[id]:
            if self._session.closed:
                async with self._turn:
                    await self._reopen_if_dead()
            await (self._opener.hand_off(self._session, value) if id == "agent" else self._session.configure(id, value))
            self.is_unused = False
        self._show(self._events.take_ready())
        return {"configOptions": settings.config_options(self._session, self._opener.agents)}

    async def aclose(self) -> None:
        self._closed = True
        for scope in (*self._prompts, *self._requests.values()):
            scope.cancel()
        with anyio.CancelScope(shield=True), self._files:
            # A close alone would keep an open request for the next holder. The agent also gets a moment to save.
            with anyio.move_on_after(_CANCEL_SECONDS):
                await self._session.cancel(clear_queue=True)
            await self._session.aclose()
            if self.is_unused:  # editors open a session for each panel that they show
                with suppress(TeamsterError):
                    await self._opener.store.remove(self.id)

    async def _run(self, blocks: Sequence[params.Block]) -> TurnResult[Any]:
        await self._reopen_if_dead()
        session = self._session
        text, attachments, literal = prompt_from(blocks, session.info.details.commands, lambda: self._folder)
        try:
            return await session.run(text, attachments, literal=literal)
        except InvalidRequest as error:
            if self._opener.is_sandboxed and any(each.name in str(error) for each in attachments):
                raise InvalidRequest(_NOT_SHOWN) from None  # the engine's remedy is for a file that the user knows
            raise
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await session.cancel()  # `run` has not waited, and each of the turn's updates must precede the reply
            raise
        finally:
            with anyio.CancelScope(shield=True), suppress(TeamsterError):
                self._show(self._events.take_ready())
                if (record := await self._opener.store.get(self.id)) and record.title:
                    self._tell("session_info_update", "title", record.title)

    async def _reopen_if_dead(self) -> None:
        """An editor has no call with which to restart an agent, so the next prompt does."""
        if self._session.closed and not self._closed:
            await self._session.aclose()
            self._show(self._events.take_ready())
            self._session = await self._opener.open(await self._opener.store.get(self.id))
            self._events = self._session.events
            self._connection.tasks.start_soon(self._follow)

    @cached_property
    def _folder(self) -> Path:
        """For attachments. It lasts as long as the session, since an agent may be given only the path."""
        folder = tempfile.TemporaryDirectory(prefix="teamster-", ignore_cleanup_errors=True)
        return Path(self._files.enter_context(folder))

    async def _follow(self) -> None:
        session, events = self._session, self._events
        while self._opener.warnings:
            self._updates.notice(self._opener.warnings.pop(0))
        self._show(())
        try:
            async for first in events:
                self._show((first, *events.take_ready()))
                await self._connection.room()
        except TeamsterError as error:
            if not (self._prompts or self._closed):  # a prompt's reply has the error
                self._updates.notice(str(error), "error")
        finally:
            await session.aclose()  # nobody could follow it, or answer its requests

    def _show(self, events: Iterable[Event]) -> None:
        session = self._session
        for event in events:
            if isinstance(event, RequestOpened):
                scope = self._requests[event.request.id] = anyio.CancelScope()
                self._connection.tasks.start_soon(self._settle, event.request, event.turn_id, scope)
            elif isinstance(event, RequestClosed) and event.request_id in self._requests:
                self._requests.pop(event.request_id).cancel()
            else:
                self._updates.show(event, session)
        self._updates.flush()
        if self._described != (now := (session.info, session.permissions)):
            self._described = now
            self._tell("config_option_update", "configOptions", settings.config_options(session, self._opener.agents))
            self._tell("current_mode_update", "currentModeId", session.permissions)
            self._tell("available_commands_update", "availableCommands", settings.commands(session))

    def _tell(self, kind: str, field: str, value: object) -> None:
        if self._sent.get(kind) != value:
            self._sent[kind] = value
            self._updates.send(kind, **{field: value})

    async def _settle(self, request: Request, turn_id: str | None, scope: anyio.CancelScope) -> None:
        session = self._session
        with scope:
            if request in session.requests and not self._closed:
                try:
                    await session.answer(request.id, await self._answer(request, turn_id))
                except InvalidRequest:  # a denial that the agent does not offer, or text that it cannot be sent
                    await session.answer(request.id, Withdraw())

    async def _answer(self, request: Request, turn_id: str | None) -> Answer:
        if isinstance(request, PermissionRequest):
            return await asking.ask_permission(self._ask, request, turn_id, self._session.info.cwd)
        if self._has_forms:
            return await asking.ask_questions(self._ask, request, turn_id)
        self._updates.say(asking.as_markdown(request))
        return asking.CANNOT_ASK

    async def _ask(self, method: str, params: Frame) -> Any:
        return await self._connection.request(method, {"sessionId": self.id, **params})

    def _send(self, update: Frame) -> None:
        self._connection.notify("session/update", {"sessionId": self.id, "update": update})


def _reply(result: TurnResult[Any]) -> Frame:
    at_limit = "max_tokens" if result.limit in (LimitKind.OUTPUT, LimitKind.CONTEXT) else "max_turn_requests"
    reply: Frame = {"stopReason": _STOP_REASONS.get(result.stop, at_limit)}
    if (usage := result.usage).input_tokens is not None and usage.output_tokens is not None:
        reply["usage"] = {
            "totalTokens": usage.total_tokens,
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cachedReadTokens": usage.cache_read_tokens,
            "cachedWriteTokens": usage.cache_write_tokens,
        }
    return reply
