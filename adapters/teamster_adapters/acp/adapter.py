"""The commands of an ACP session."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import anyio

from teamster.model.agents import AgentDetails, AuthStatus, Capability, SessionInfo
from teamster.model.errors import (
    AuthRequired,
    InvalidConfiguration,
    ProtocolFailed,
    ResumeFailed,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.events import CompactionStarted, Diagnostic
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.options import Purpose
from teamster.model.requests import Answer, Deny
from teamster.model.tools import ToolKind
from teamster.model.turns import ErrorKind
from teamster.wire import jsonrpc
from teamster.wire.adapter import Adapter, Message, Setup
from teamster.wire.fields import get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster.wire.signals import Retracted, Signal, Used
from teamster_adapters.acp import login, mcp
from teamster_adapters.acp.asking import Asking
from teamster_adapters.acp.decode import LOGIN_NEEDED, PROMPTS_ANSWERED, Decoder
from teamster_adapters.acp.prompts import Author, Captured
from teamster_adapters.acp.updates import COMMANDS_LISTED

if TYPE_CHECKING:
    from teamster_adapters.acp.general import GeneralClient
    from teamster_adapters.acp.saved import WireReader

BASIC_CAPABILITIES = frozenset(
    {Capability.PERMISSIONS, Capability.RESUME, Capability.IMAGES}
    | {Capability.SLASH_COMMANDS, Capability.CONTEXT_USAGE, Capability.MCP}
)
"""The capabilities whose scenarios every tested ACP agent passes."""

_VERSION = 1
_CLIENT = {"name": "teamster", "version": "0"}
_COMMAND_LIST_SECONDS = 1.0
_WORD_JOINER = "\u2060"


class AcpAdapter(Adapter):
    """Speaks to any ACP agent. A subclass adds one agent's quirks, and what can be promised of that agent."""

    decoder_class: ClassVar[type[Decoder]] = Decoder
    gated: ClassVar[frozenset[ToolKind]] = frozenset()
    """The kinds of tool that the agent always asks about."""
    earned: ClassVar[frozenset[Capability] | None] = None
    """The capabilities whose scenarios the agent passes. With None, the agent's own advertisement is believed."""
    asking_modes: ClassVar[Mapping[str, str] | None] = None
    """The modes in which the agent still asks, default first: each shown value and its ACP id. None offers all."""
    compact_command: ClassVar[str] = "/compact"
    mcp_transports: ClassVar[frozenset[str]] = frozenset({"stdio", "http", "sse"})
    general: ClassVar[bool | None] = None
    """Offer the `fs` and `terminal` services, and work out modes and usage from what the agent sends.

    With None, that is done unless the adapter has a decoder class of its own.
    """
    running_totals: ClassVar[bool | None] = None
    """For a `general` adapter, whether a result's tokens are the session's total. None lets the figures tell."""
    fails_silently: ClassVar[bool] = False
    """For a `general` adapter, a turn that ends with no text, tool call or error has failed."""

    checks_folder: ClassVar[bool] = False
    """Refuse to reopen a session that the agent lists under another folder, as a `general` adapter always does."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.gated >= set(ToolKind):  # every call asks, and `generate` denies them all
            cls.honours = cls.honours | {"generate"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.decoder = self._new_decoder()
        self.offers: Frame = {}
        """The agent's `agentCapabilities`."""
        self.fork_point: str | None = None
        """The `fork_point` of the turn with which `fork_session` must end the copy. None copies every turn."""
        self._ids = itertools.count(1)
        self._setup = setup
        self._general: GeneralClient | None = None
        self._auth_methods: list[Frame] = []
        self._asking = Asking(setup, bool(self.gated), self._set)
        self._is_throwaway = False

    @property
    def _is_general(self) -> bool:
        return type(self.decoder) is Decoder if self.general is None else self.general

    def new_decoder(self) -> Decoder:
        """Make the decoder for one process. Also called from `__init__`. Override this to give a decoder settings."""
        decoder = self.decoder_class()
        decoder.settings.asking_modes = self.asking_modes
        decoder.cwd, decoder.mcp_servers = self.options.cwd, tuple(self.options.mcp_servers)
        return decoder

    # The released names of three methods. The adapter calls these, so a subclass may override either name.

    def _new_decoder(self) -> Decoder:
        return self.new_decoder()

    async def _start(self, token: str | None, forking: bool) -> SessionInfo:
        return await self.start_session(token, forking)

    async def _open_session(self, token: str | None, forking: bool) -> bool:
        return await self.open_session(token, forking)

    def arguments(self) -> list[str]:
        """The adapter's own command-line arguments."""
        return list(self.profile.args)

    async def before_launch(self) -> None:
        """Do the I/O that `arguments` and `environment` depend on, such as reading the project's settings."""

    async def launch_agent(self) -> None:
        """Start the agent's process, with the user's arguments after the adapter's."""
        await self.link.launch([*self.arguments(), *self.agent.args, *self.options.args], self.environment())

    def take_over(self, earlier: Self) -> None:
        # Without the totals so far, the next turn's usage could not be told from that of the earlier ones.
        self._general, self.decoder.session_id = earlier._general, earlier.decoder.session_id

    async def open(self, resume: str | None) -> SessionInfo:
        return await self._start(resume, forking=False)

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        self.fork_point = at
        return await self._start(token, forking=True)

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        try:
            return await (await self._start_reader()).conversations(cwd, limit)
        except RpcError as error:
            self._require_login(error)
            raise ProtocolFailed(self.agent.id, f"refused to list its conversations: {error}") from error

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        try:
            return await (await self._start_reader()).read(token)
        except RpcError as error:
            self._require_login(error)
            raise ResumeFailed(self.agent.id, token, str(error)) from error

    async def _start_reader(self) -> "WireReader":
        from teamster_adapters.acp.saved import WireReader

        await self.before_launch()
        await self.launch_agent()
        await self.initialize()
        lists, loads = self.offers_session("list"), bool(self.offers.get("loadSession"))
        return WireReader(self._setup, self.decoder, self.call, lists, loads)

    def _require_login(self, error: RpcError) -> None:
        if self.wants_login(error):
            raise AuthRequired(self.agent.id, self.auth_status(False).login) from error

    async def start_session(self, token: str | None, forking: bool) -> SessionInfo:
        """The steps of both `open` and `fork`: launch, `initialize`, `open_session` and `session_opened`."""
        if self._general:
            self._general.services.close()
        self._asking.watched = None
        await self.before_launch()
        await self.launch_agent()
        same_session = not forking and token == self.decoder.session_id
        self.decoder = self._new_decoder()
        self._is_throwaway = token is None and self.options.purpose != Purpose.SESSION
        if self._is_general:
            self._start_general(token is not None, same_session)
        try:
            hello = await self.initialize()
            if self._general:
                self._general.services.agent_name = text(hello, "agentInfo", "name")
            if logged_in := await self._open_session(token, forking):
                await self.session_opened()
                if self._general and self.options.purpose != Purpose.PROBE:
                    await self._asking.restore(self.decoder.settings)
        except RpcError as error:
            raise ProtocolFailed(self.agent.id, f"refused to open a session: {error}") from error
        if logged_in and self.options.purpose == Purpose.PROBE:
            await self.wait_for_commands()
        elif not logged_in and self._auth_methods and self._general and self.options.purpose != Purpose.PROBE:
            raise AuthRequired(self.agent.id, self.auth_status(False).login, login.described(self._auth_methods))
        return self.session_info(hello, logged_in)

    def _start_general(self, resumed: bool, same_session: bool) -> None:
        from teamster_adapters.acp.general import GeneralClient
        from teamster_adapters.acp.services import Services
        from teamster_adapters.acp.totals import Totals

        decoder = self.decoder
        totals = self._general.totals if self._general and same_session else Totals(resumed, self.running_totals)
        totals.turn = None
        services = Services(self.link, decoder, self.options.cwd, self.environment(), self.client_capabilities())
        self._general = GeneralClient(self._setup, decoder, services, totals, self._asking.changed)
        self._general.silence_fails |= self.fails_silently
        decoder.wrapper, decoder.settings.lists_all = self._general.decode, True

    async def wait_for_commands(self) -> None:
        """Wait briefly for the list of slash commands. An agent sends the list after the session opens, or never."""
        if self.decoder.settings.commands is None:
            with anyio.move_on_after(_COMMAND_LIST_SECONDS):
                await self.link.expect(COMMANDS_LISTED)

    def session_info(self, hello: Frame, logged_in: bool) -> SessionInfo:
        """What `open` returns. `hello` is the result of `initialize`."""
        self.decoder.settings.capabilities = self.capabilities
        settings = self.decoder.settings.as_signal()
        auth = self.auth_status(logged_in)
        details = AgentDetails(self.version(hello), auth, gated=self.gated_kinds(), **settings.details)
        return SessionInfo(self.agent, self.options.cwd, details, self.decoder.session_id or None, **settings.info)

    def gated_kinds(self) -> frozenset[ToolKind]:
        """The kinds of tool that ask first, in the process that has just opened."""
        return self.gated

    def version(self, hello: Frame) -> str | None:
        return maybe_text(hello, "agentInfo", "version")

    def auth_status(self, session_opened: bool) -> AuthStatus:
        """The login state. An open session proves no login: some agents find out only with the first prompt."""
        launch = [str(self.agent.path), *self.profile.args, *self.agent.args]
        commands = self.profile.login or tuple(login.commands(self._auth_methods, launch))
        return AuthStatus(None if session_opened else False, None, commands)

    def capabilities(self) -> set[Capability]:
        if self.earned is not None:
            return set(self.earned)
        advertised = {
            Capability.PERMISSIONS: True,
            Capability.MCP: True,  # every agent must take stdio servers
            Capability.RESUME: self.resume_method(),
            Capability.FORK: self.offers_session("fork"),
            Capability.IMAGES: get(self.offers, "promptCapabilities", "image"),
            Capability.SLASH_COMMANDS: self.decoder.settings.commands,
        }
        return {capability for capability, offered in advertised.items() if offered}

    def offers_session(self, method: str) -> bool:
        return get(self.offers, "sessionCapabilities", method) is not None

    def offers_transport(self, transport: str) -> bool:
        return transport == "stdio" or get(self.offers, "mcpCapabilities", transport) is True

    def client_capabilities(self) -> Frame:
        offered: Frame = {"session": {"compaction": {}, "notices": {}}, "subagents": {}, "elicitation": {"form": {}}}
        if self._is_general:
            offered["session"]["configOptions"] = {"boolean": {}}
            # Behind a launcher, the files and the commands are on another machine.
            if not self.options.launcher and self.options.purpose != Purpose.PROBE:
                offered |= {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
        return offered

    def initialize_params(self) -> Frame:
        return {"protocolVersion": _VERSION, "clientCapabilities": self.client_capabilities(), "clientInfo": _CLIENT}

    async def initialize(self) -> Frame:
        """Send `initialize` and return its result. Raises `ProtocolFailed` or `UnsupportedFeature`."""
        hello = await self.call("initialize", **self.initialize_params())
        if hello.get("protocolVersion") != _VERSION:
            raise ProtocolFailed(self.agent.id, f"speaks ACP version {hello.get('protocolVersion')}, not {_VERSION}")
        self.offers = mapping(hello, "agentCapabilities")
        self._auth_methods = mappings(hello, "authMethods")
        for name, server in self.options.mcp_servers.items():
            if not self.offers_transport(server.transport):
                raise UnsupportedFeature(self.agent.id, f"MCP over {server.transport}", f"the server {name!r} needs it")
        return hello

    def session_params(self) -> Frame:
        """What `session/new`, `load`, `resume` and `fork` all take."""
        return {"cwd": str(self.options.cwd), "mcpServers": mcp.listed(self.options.mcp_servers)}

    def resume_method(self) -> str | None:
        if self.offers_session("resume"):
            return "session/resume"
        return "session/load" if self.offers.get("loadSession") else None

    async def new_session(self) -> Frame:
        """Open a session and return the result with its `sessionId`, as `resume_session` and `fork_session` do."""
        return await self.call("session/new", **self.session_params())

    async def resume_session(self, token: str) -> Frame:
        if (method := self.resume_method()) is None:
            raise UnsupportedFeature(self.agent.id, "resume")
        return await self.call_replaying(method, sessionId=token, **self.session_params()) | {"sessionId": token}

    async def fork_session(self, token: str) -> Frame:
        if not self.offers_session("fork"):
            raise UnsupportedFeature(self.agent.id, "fork")
        return await self.call_replaying("session/fork", sessionId=token, **self.session_params())

    async def open_session(self, token: str | None, forking: bool) -> bool:
        """Open, resume or fork the session. Returns False if the agent wants a login. Raises `ResumeFailed`."""
        can_reopen = not forking or self.offers_session("fork")
        if token and can_reopen and (self.checks_folder or self._is_general) and self.offers_session("list"):
            await self._require_same_folder(token)
        try:
            reopen = self.fork_session if forking else self.resume_session
            result = await (reopen(token) if token else self.new_session())
        except RpcError as error:
            if self.wants_login(error):
                return False
            if token:
                where = f"an agent may know a session only in the folder where it began, and cwd is {self.options.cwd}"
                raise ResumeFailed(self.agent.id, token, f"{error} ({where})") from error
            raise
        self.decoder.session_id = text(result, "sessionId")
        if not self.decoder.session_id:
            raise ProtocolFailed(self.agent.id, "opened a session but gave it no id")
        self.decoder.settings.read(result)
        return True

    async def _require_same_folder(self, token: str) -> None:
        """Kimi Code 2.1.0 and Mistral Vibe 3.0.2 ignore `cwd` here, and would work where the session began."""
        with contextlib.suppress(RpcError):  # opening the session then tells why
            saved = mappings(await self.call("session/list"), "sessions")
            for folder in (text(each, "cwd") for each in saved if each.get("sessionId") == token):
                if folder and await self.link.real_folder(folder) != await self.link.real_folder(str(self.options.cwd)):
                    raise ResumeFailed(self.agent.id, token, f"it belongs to {folder}")

    def wants_login(self, error: RpcError) -> bool:
        return error.code == LOGIN_NEEDED or (self._is_general and self.decoder.failure(error).kind == ErrorKind.AUTH)

    async def session_opened(self) -> None:
        """Runs once the session is open. Leaves a mode that does not ask, which the user's settings may have chosen."""
        mode = self.decoder.settings.options.get("mode")
        if self.asking_modes and mode and mode.choices and mode.value not in mode.choices:
            await self.configure("mode", next(iter(mode.choices)))

    async def configure(self, id: str, value: str) -> None:
        if self._general:  # first, since the agent may announce the change before its result
            self._asking.accept(self.decoder.settings, id, value)
        await self._set(id, value)

    async def _set(self, id: str, value: str) -> None:
        settings = self.decoder.settings
        method, params = settings.change(id, value)
        try:
            result = await self.call(method, sessionId=self.decoder.session_id, **params)
        except RpcError as error:
            raise InvalidConfiguration(f"{id}: {self.agent.id} refused {value!r}: {error}", option=id) from error
        settings.note(id, value)
        if result.get("configOptions") != []:  # the list cannot be whole without the option that was set
            settings.read(result)
        self.link.emit(settings.as_signal())

    async def call(self, method: str, **params: Any) -> Frame:
        """Send a request and return its result. Raises `RpcError` if the agent refuses."""
        id = next(self._ids)
        return jsonrpc.result_of(await self.link.call(id, jsonrpc.request(id, method, params)))

    async def call_replaying(self, method: str, **params: Any) -> Frame:
        """Like `call`, for a method that may replay the history before its result. The replay is dropped."""
        id = self.decoder.replaying = next(self._ids)
        return jsonrpc.result_of(await self.link.call(id, jsonrpc.request(id, method, params)))

    def send_call(self, method: str, params: Frame, on_result: Callable[[Frame], Iterable[Signal]]) -> None:
        """Send a request without waiting. `on_result` decodes the response, in order with the other frames."""
        id = next(self._ids)
        self.decoder.on_result[id] = on_result
        self.link.send(jsonrpc.request(id, method, params))

    def send_steer(self, message: Message, method: str, params: Frame, taken: Callable[[Frame], bool]) -> None:
        """Send a steering request. The turn's end waits for the response, from which `taken` tells the outcome."""
        steers = self.decoder.steers
        steers.sent(message.id)
        self.send_call(method, params, lambda frame: steers.settle(message.id, taken(frame)))

    def decode(self, frame: Frame) -> Iterable[Signal]:
        return self.decoder.decode(frame)

    def delta_keys(self, frame: Frame) -> Sequence[str]:
        decoder = self.decoder
        # A subclass that decodes in its own way must see every chunk.
        is_plain = type(self).decode is AcpAdapter.decode and type(decoder).decode is Decoder.decode
        is_plain &= type(decoder).said is Decoder.said and not (decoder.routes_text or decoder.captured)
        is_own = text(frame, "params", "sessionId") == decoder.session_id
        is_chunk = text(frame, "params", "update", "sessionUpdate") == "agent_message_chunk"
        return ("text",) if is_plain and is_own and is_chunk else ()

    def flush(self) -> Iterable[Signal]:
        return self._general.flush() if self._general else ()

    def prompt_params(self, message: Message) -> Frame:
        words = message.text
        if message.literal and words.lstrip().startswith(("/", "$")):
            words = _WORD_JOINER + words  # ACP has no literal mode, and this invisible character ends the command
        images = [{"type": "image", "mimeType": image.media_type, "data": image.base64} for image in message.images]
        return {"sessionId": self.decoder.session_id, "prompt": [{"type": "text", "text": words}, *images]}

    def command_in(self, message: Message) -> str | None:
        """The name of the listed slash command that the message runs, if any."""
        if message.literal or not message.text.startswith("/"):
            return None
        name = message.text.split(maxsplit=1)[0][1:]
        return name if any(command.name == name for command in self.decoder.settings.commands or ()) else None

    def refusal(self, frame: Frame) -> Frame | None:
        return jsonrpc.unreadable(frame)

    def prompt(self, message: Message) -> None:
        name = self.command_in(message)
        if name and (author := self.decoder.command_author(name)) is not Author.MODEL:
            self.decoder.captured = Captured(author)
        if self._general:
            self._general.begin_turn(message, is_command=not message.literal and message.text.startswith("/"))
        id = next(self._ids)
        self.decoder.prompts[id] = message.id
        self.link.send(jsonrpc.request(id, "session/prompt", self.prompt_params(message)))

    async def hidden_prompt(self, words: str) -> Captured:
        """Run a prompt between turns and return its text and result, which are not shown. Raises `TurnFailed`."""
        decoder = self.decoder
        captured = decoder.captured = Captured()
        if self._general:
            self._general.begin_turn(Message("", words), is_command=True)
        try:
            captured.result = await self.call("session/prompt", **self.prompt_params(Message("", words)))
        except RpcError as error:
            failure = decoder.failure(error)
            raise TurnFailed(failure.message, status=failure.status) from error
        finally:
            decoder.captured = None
        used: list[Signal] = list(decoder.used(captured.result))
        if self._general:
            used = [*self._general.totals.end_turn(next((each.usage for each in used if type(each) is Used), None))]
        self.link.emit(*used)
        return captured

    async def compact(self) -> None:
        decoder = self.decoder
        before = decoder.context_tokens
        decoder.compacting_on_request, decoder.compaction_reported = True, False
        self.link.emit(CompactionStarted())
        try:
            captured = await self.hidden_prompt(self.compact_command)
            if captured.failure or captured.result.get("stopReason") != "end_turn":
                raise TurnFailed(captured.failure or f"the compaction ended with {captured.result.get('stopReason')}")
            tokens = self.compaction_tokens(captured, before)
            if not decoder.compaction_reported:
                self.link.emit(decoder.compacted(*tokens))
        finally:
            decoder.compacting_on_request = False

    def compaction_tokens(self, captured: Captured, before: int | None) -> tuple[int | None, int | None]:
        """The context's size before and after. Raise `TurnFailed` here if the text says that nothing was compacted."""
        after = self.decoder.context_tokens
        return before, after if after != before else None

    def interrupt(self) -> None:
        if self._general:
            self._general.services.interrupt()
        if self.decoder.prompts or self.decoder.steers.holding or self.decoder.own_turn:
            self.decoder.cancelling = bool(self.decoder.prompts)
            self.link.send(jsonrpc.notification("session/cancel", {"sessionId": self.decoder.session_id}))

    def answer(self, request_id: str, answer: Answer) -> None:
        if self._general:
            self._general.answer(request_id, answer)
        if asking := self.decoder.asked.pop(request_id, None):
            self.link.send(asking.response(answer))

    def deny_after(self, seconds: float, request_id: str) -> None:
        """Deny the request if it is still open after `seconds`. For agents that stop waiting without saying so."""
        decoder = self.decoder

        async def expire() -> None:
            await anyio.sleep(seconds)
            if decoder is self.decoder and request_id in decoder.asked:  # after a restart, the ids begin again
                self.answer(request_id, Deny("Nobody answered in time."))
                reason = f"{self.agent.id} waits only {seconds:g} s for an answer, so the call was refused"
                self.link.emit(Retracted(request_id), Diagnostic("request_expired", reason))

        self.link.spawn(expire)

    async def farewell(self) -> bool | None:
        if self.decoder.prompts:  # the cancel is what stops a running command; EOF would orphan it
            await self.link.expect(PROMPTS_ANSWERED)
        if self._general and self.decoder.session_id:
            for method in ("close", "delete") if self._is_throwaway else ("close",):
                if self.offers_session(method):
                    with contextlib.suppress(RpcError):
                        await self.call(f"session/{method}", sessionId=self.decoder.session_id)
        return None
