"""An opencode session. Prompts, text and tools go over ACP, and the rest goes over opencode's HTTP API."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from teamster.model.agents import Capability
from teamster.model.errors import InvalidConfiguration, ResumeFailed, UnsupportedFeature
from teamster.model.events import Diagnostic
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.options import Purpose
from teamster.model.requests import Answer, Deny
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire import signals
from teamster.wire.adapter import Message, PastTurn, Setup
from teamster.wire.fields import get, mapping, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal
from teamster_adapters.acp.adapter import BASIC_CAPABILITIES, AcpAdapter
from teamster_adapters.acp.opencode import history, project, provider
from teamster_adapters.acp.opencode.api import Api, ApiError
from teamster_adapters.acp.opencode.channel import Channel
from teamster_adapters.acp.opencode.decode import OpencodeDecoder
from teamster_adapters.acp.opencode.events import Run
from teamster_adapters.acp.opencode.gate import Gate
from teamster_adapters.acp.opencode.launch import Launch
from teamster_adapters.acp.prompts import Captured

_OVER_ACP = BASIC_CAPABILITIES | {Capability.FORK}
_OVER_HTTP = {
    Capability.STEER,
    Capability.QUESTIONS,
    Capability.SUBAGENTS,
    Capability.PLAN,
    Capability.COMPACT,
    Capability.ROLLBACK,
    Capability.ROLLBACK_FILES,
}


class OpencodeAdapter(AcpAdapter):
    decoder: OpencodeDecoder
    gated = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.FETCH, ToolKind.MCP})
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "instructions", "system_prompt", "builtin_tools", "fork_at"}
        | {"mcp_timeout"}
    )
    provider_apis = tuple(provider.APIS)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        for argument in (*self.agent.args, *self.options.args):
            if argument.partition("=")[0] in ("--port", "--hostname"):
                raise InvalidConfiguration(f"args: teamster sets opencode's address, so not {argument}", option="args")
        self._launch = Launch(self.options, self.link)
        self._api: Api
        self._channel: Channel | None = None
        self._gate = Gate(self.link, self.options, self._state)
        self._asks = False
        self._ran = False
        self._first_messages: dict[str, dict[str, str]] = {}
        """For each turn, the ids of the messages that its prompts became. They outlast a restart."""

    def new_decoder(self) -> OpencodeDecoder:
        decoder = OpencodeDecoder(provider.PREFIX if self.options.provider else "")
        decoder.cwd, decoder.mcp_servers = self.options.cwd, tuple(self.options.mcp_servers)
        return decoder

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.opencode import saved

        return await saved.conversations(self, cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.opencode import saved

        return await saved.read(self, token)

    async def launch_agent(self) -> None:
        # Given port 0, opencode tries 4096, and never says which port it took.
        self._api = Api(await self._launch.folder(), *await self.link.reserve_port())
        await super().launch_agent()

    def arguments(self) -> list[str]:
        return [*super().arguments(), *self._api.arguments]

    def environment(self) -> dict[str, str | None]:
        return super().environment() | self._launch.environment() | self._api.environment

    def session_params(self) -> Frame:
        return super().session_params() | {"cwd": str(self._api.cwd)}

    @property
    def _has_gate(self) -> bool:
        return self.options.guarded or self.options.purpose == Purpose.SESSION

    async def before_launch(self) -> None:
        await self._install_gate()
        await self._launch.read_project()
        if self.options.sandbox:
            await project.add_ignore_files(self.options, self.link, {**self.link.env, **super().environment()})

    async def _install_gate(self) -> None:
        if self._has_gate:
            self._launch.gate = await self._gate.install()

    def _state(self) -> tuple[OpencodeDecoder, Run]:
        return self.decoder, self._channel.events.run if self._channel else Run()

    def gated_kinds(self) -> frozenset[ToolKind]:
        gated = self.gated if self._asks else frozenset()
        if self._has_gate and not self._gate.loaded:
            return gated - {ToolKind.EDIT, ToolKind.EXECUTE}
        return frozenset(ToolKind) if self.options.guarded else gated

    async def initialize(self) -> Frame:
        """Also check the settings that opencode ended up with, and launch again if they need overriding.

        Only opencode knows what its many settings files add up to. No MCP server starts before a session opens.
        """
        self._close_channel()
        hello = await super().initialize()
        config = await self._config()
        if config is not None and self._launch.correct(config, self._gate.loaded):
            await self._install_gate()
            await self.launch_agent()
            hello = await super().initialize()
            config = await self._config()
        # An administrator's settings win.
        left = {} if config is None else self._launch.corrections(config, self._gate.loaded)
        self._asks = config is not None and not left.keys() - {"mcp"}
        unseen = config is None and self.options.purpose == Purpose.SESSION and not self.options.inherit_mcp
        if unseen or "mcp" in left:
            raise UnsupportedFeature(self.agent.id, "inherit_mcp", "its own servers could not be turned off")
        if self.options.provider and get(config, "enabled_providers") != [provider.ID]:
            raise UnsupportedFeature(self.agent.id, "provider", "its own providers could not be turned off")
        self.decoder.cwd = self._api.cwd
        self.decoder.servers = {*self.options.mcp_servers, *mapping(config, "mcp")}
        if config is not None:
            self._channel = Channel(self._api, self.decoder, self.link)
            await self._channel.open()
        self.reports_each_call = self.decoder.listening
        return hello

    async def _config(self) -> Frame | None:
        """The settings in force, or None if the HTTP API does not answer."""
        try:
            return mapping(await self._api.call("GET", "config"))
        except ApiError as error:
            if error.status is None:
                return None
            raise

    @property
    def _open_channel(self) -> Channel | None:
        return self._channel if self.decoder.listening else None

    def capabilities(self) -> set[Capability]:
        return {*_OVER_ACP, *(_OVER_HTTP if self._open_channel else ())}

    async def _other_folder(self, token: str) -> str | None:
        """The session's folder, if that is not ours.

        1.19.5 runs a session, and any fork of it, in the folder where it began, whatever `cwd` says. Its requests
        then go to that folder's listeners, so the first command would wait for ever.
        """
        folder = await history.folder_of(self._api, token)
        return folder if folder and await self.link.real_folder(folder) != self.options.cwd else None

    async def resume_session(self, token: str) -> Frame:
        if folder := await self._other_folder(token):
            raise ResumeFailed(self.agent.id, token, f"it belongs to {folder}; open it there, or use fork_from")
        return await super().resume_session(token)

    async def fork_session(self, token: str) -> Frame:
        if folder := await self._other_folder(token):  # the engine then replays the conversation, if it knows it
            raise UnsupportedFeature(self.agent.id, "fork", f"the session belongs to {folder}")
        if self.fork_point is None:
            return await super().fork_session(token)
        return await self.resume_session(await history.fork(self._api, token, self.fork_point))

    async def session_opened(self) -> None:
        await self.wait_for_commands()  # `prompt_params` needs them
        if self._open_channel and self.decoder.servers:
            for name, server in mapping(await self._api.call("GET", "mcp")).items():
                if (status := text(server, "status")) not in ("connected", "disabled"):
                    reason = text(server, "error") or status
                    self.link.emit(Diagnostic("mcp_failed", f"the MCP server {name!r} did not start: {reason}"))

    def prompt_params(self, message: Message) -> Frame:
        # opencode silently drops a prompt that starts with a slash and names no command.
        name = "".join(message.text.split(maxsplit=1)[:1])
        commands = self.decoder.settings.commands
        if commands is not None and name not in (self.compact_command, *(f"/{each.name}" for each in commands)):
            message = replace(message, literal=message.literal or name.startswith("/"))
        return super().prompt_params(message)

    def prompt(self, message: Message) -> None:
        self._ran = False
        if self._channel:
            run = self._channel.events.begin()
            run.unsaved.append(message.id)
            self._first_messages[message.id] = run.saved
        super().prompt(message)

    def steer(self, message: Message) -> None:
        """Send a second prompt, which joins the running one. The engine queues a message that is never `Steered`."""
        if (channel := self._open_channel) is None or not self.decoder.prompts or message.text.lstrip().startswith("/"):
            return
        channel.events.run.steers.append(message.id)
        channel.events.run.unsaved.append(message.id)
        # The call's result holds the turn's end back, but only the events tell whether a model read the message.
        self.send_steer(message, "session/prompt", self.prompt_params(message), lambda frame: False)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        decoded = self.decoder.decode(frame)
        return decoded if "method" in frame else self._delay_turn_end(decoded, frame)

    def _delay_turn_end(self, decoded: Iterable[Signal], frame: Frame) -> Iterator[Signal]:
        self._ran |= bool(get(frame, "result", "usage") or get(frame, "error", "data", "errorName"))
        for signal in decoded:
            if isinstance(signal, signals.TurnDone) and self._channel:
                self._channel.end_turn(signal, self._ran)
            else:
                yield signal

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        return self._gate.rewrite(request_id, input)

    def answer(self, request_id: str, answer: Answer) -> None:
        if self._gate.answer(request_id, answer):
            return
        call = self.decoder.calls_asking.get(request_id, "")
        if (pending := self.decoder.take_request(request_id)) is None:
            if self._channel:
                self._channel.answer(request_id, answer)
        elif isinstance(answer, Deny) and (channel := self._open_channel):
            channel.deny(call, answer, pending.response(answer))
        else:
            self.link.send(pending.response(answer))

    async def compact(self) -> None:
        self.decoder.context_tokens = await history.context_tokens(self._api, self.decoder.session_id)
        await super().compact()

    async def hidden_prompt(self, words: str) -> Captured:
        if (channel := self._open_channel) is None:
            return await super().hidden_prompt(words)
        run = channel.events.begin()
        captured = await super().hidden_prompt(words)
        await channel.catch_up()
        captured.failure = run.error.message if run.error else None  # ACP calls a failed compaction `end_turn`
        return captured

    def take_over(self, earlier: Self) -> None:
        super().take_over(earlier)
        self._first_messages = earlier._first_messages

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        if (channel := self._open_channel) is None:
            raise UnsupportedFeature(self.agent.id, "rollback", "its HTTP events have stopped")
        messages = {id for turn in dropped for id in self._first_messages.get(turn.id, {}).values()}
        await history.roll_back(self._api, self.decoder.session_id, messages, files)
        channel.events.last_message = last_kept.fork_point if last_kept else None

    def _close_channel(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    async def farewell(self) -> None:
        try:
            await super().farewell()
            if self._channel:
                await self._channel.turn_ended()
        finally:
            self._close_channel()
