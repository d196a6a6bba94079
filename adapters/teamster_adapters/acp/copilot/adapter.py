"""The commands of a Copilot session."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import anyio

from teamster.model.agents import AuthStatus, Capability, SessionInfo
from teamster.model.errors import ProcessExited, ProtocolFailed, TurnFailed, UnsupportedFeature
from teamster.model.events import Diagnostic
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpServer, McpStdio
from teamster.model.options import Purpose
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall, ToolKind
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.wire.adapter import Setup
from teamster.wire.fields import mapping, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal, TurnDone
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import BASIC_CAPABILITIES, AcpAdapter
from teamster_adapters.acp.copilot import confined, provider
from teamster_adapters.acp.copilot.decode import CopilotDecoder
from teamster_adapters.acp.copilot.gate import GATED, PLUGIN, Hook, HookCall
from teamster_adapters.acp.prompts import Captured
from teamster_adapters.gating.decision import GateRules

_PAIRING_SECONDS = 3.0
_OVERFLOWED = "Copilot gave up the turn, as it does when the model writes faster than it can pass the text on"
_NO_TOOL = "teamster-allows-no-tool"  # an empty list would allow them all
_LISTED_HOOKS = re.compile(r"^- (\w+): \d+ hooks?\b(.*)$", re.MULTILINE)
_LISTED_INSTRUCTIONS = re.compile(r"\*\*Custom Instructions\*\*\s+((?:- .*\n)+)")
# A project's files are listed by relative paths, and a trusted project can enable plugins.
_USERS_SOURCE = re.compile(rf"`({PLUGIN}|global settings|(~|/|[A-Z]:\\)[^`]*)`( \(\d+\))?")


class CopilotAdapter(AcpAdapter):
    decoder: CopilotDecoder
    gated = GATED
    reports_each_call = True
    waits_for_reader = False  # once 4,096 events are unread, 1.0.102 sends no more for the life of the process
    honours = frozenset({"generate", "project_settings", "inherit_mcp", "builtin_tools", "mcp_timeout"})
    asking_modes: ClassVar = {"default": "https://agentclientprotocol.com/protocol/session-modes#agent"}
    earned = BASIC_CAPABILITIES | {Capability.COMPACT, Capability.SUBAGENTS}
    provider_apis = tuple(provider.APIS)

    def __init__(self, setup: Setup) -> None:
        self._hook = Hook(setup.link, setup.options.max_line_bytes)
        self._plugin: Path | None = None
        self._unwanted_servers: list[str] = []
        self._confined: dict[str, str | None] = {}
        self._folder = setup.options.cwd
        super().__init__(setup)

    def new_decoder(self) -> CopilotDecoder:
        decoder = CopilotDecoder()
        if self.options.provider:
            decoder.settings = provider.ProviderSettings()
        decoder.settings.asking_modes = self.asking_modes
        decoder.cwd = self.options.cwd
        decoder.priced = self.options.prices
        decoder.rules = GateRules(self.options.guarded, self.options.builtin_tools)
        decoder.reply = self._hook.reply
        decoder.hook_waits = lambda id: self.link.spawn(partial(self._stop_pairing, decoder, id))
        return decoder

    async def _stop_pairing(self, decoder: CopilotDecoder, hook_id: str) -> None:
        await anyio.sleep(_PAIRING_SECONDS)
        if decoder is self.decoder:
            self.link.emit(*decoder.unpaired(hook_id))

    @property
    def _in_session(self) -> bool:
        return self.options.purpose == Purpose.SESSION

    async def start_session(self, token: str | None, forking: bool) -> SessionInfo:
        if not self.options.sandbox:
            return await self._start_checked(token, forking)
        self._confined.pop("COPILOT_HOME", None)  # a command may have removed the last one
        self._confined["COPILOT_HOME"] = await confined.home(self._setup, self.environment())
        try:
            return await self._start_checked(token, forking)
        except (ProcessExited, ProtocolFailed):  # to ask first would cost every start another process
            if not (cache := await confined.cache(self.link, self.environment())):
                raise
        self._confined["COPILOT_PKG_CACHE_HOME"] = cache
        return await self._start_checked(token, forking)

    async def before_launch(self) -> None:
        if self._in_session and self._plugin is None:
            self._plugin = await self._hook.install()
        if not self._in_session:  # no switch keeps a project's hooks from starting, so this one is held elsewhere
            self._folder = self.link.private_file("empty/.keep", "").parent
        if not (self._in_session and self.options.inherit_mcp):
            self._unwanted_servers = await self._list_unwanted_servers()

    async def initialize(self) -> Frame:
        """Few projects have servers to leave out, so Copilot starts while they are listed, and again if there are any.

        No server starts before a session opens.
        """
        if not (self._in_session and self.options.inherit_mcp) or self.options.project_settings:
            return await super().initialize()
        if (unwanted := await self._list_unwanted_servers()) != self._unwanted_servers:
            self._unwanted_servers = unwanted
            await self.launch_agent()
        return await super().initialize()

    async def _start_checked(self, token: str | None, forking: bool) -> SessionInfo:
        """Start the session, and check which hooks and instructions it has loaded."""
        info = await super().start_session(token, forking)
        if not (self._in_session and info.details.auth.logged_in):
            return info
        loaded = (await self.hidden_prompt("/env")).text
        hooks = _LISTED_HOOKS.findall(loaded)
        if self.options.hides_project and (files := _LISTED_INSTRUCTIONS.search(loaded)):
            # Over ACP, 1.0.102 ignores `--no-custom-instructions`.
            names = ", ".join(line.removeprefix("- ") for line in files[1].splitlines())
            self.link.emit(
                Diagnostic("instructions_not_hidden", f"{self.agent.id} cannot be kept from reading {names}")
            )
        if not self.options.project_settings:
            self._refuse_project_hooks([sources for _, sources in hooks])
        if any(event == "preToolUse" and f"`{PLUGIN}`" in sources for event, sources in hooks):
            gated = frozenset(ToolKind) if self.options.guarded else GATED
        elif self.options.builtin_tools is not None:
            raise UnsupportedFeature(self.agent.id, "builtin_tools", "its hooks are turned off here")
        else:  # by a trusted project or an administrator. That leaves Copilot's own asking, and no promise.
            gated = frozenset()
        return replace(info, details=replace(info.details, gated=gated))

    def _refuse_project_hooks(self, listed: list[str]) -> None:
        """Raise `UnsupportedFeature` if the project has hooks. None has run yet, and no switch leaves them out."""
        for sources in listed:
            if others := _USERS_SOURCE.sub("", sources.removeprefix(" (sources:").removesuffix(")")).strip(" ,"):
                reason = f"it would run the hooks of {others!r}; to accept that, give project_settings=True"
                raise UnsupportedFeature(self.agent.id, "project_settings", reason)

    async def _list_unwanted_servers(self) -> list[str]:
        listed = await self.link.run(["--no-auto-update", "mcp", "list", "--json"], self.environment())
        if listed.status or (listing := parse(listed.stdout.encode())) is None:
            raise ProtocolFailed(self.agent.id, f"could not list its MCP servers: {listed.stderr.strip()}")
        inherits = self._in_session and self.options.inherit_mcp
        return [
            name
            for name, server in mapping(listing, "mcpServers").items()
            if name not in self.options.mcp_servers and not (inherits and text(server, "source") == "user")
        ]

    def arguments(self) -> list[str]:
        args = [*super().arguments(), *(f"--disable-mcp-server={name}" for name in self._unwanted_servers)]
        args.append(f"--plugin-dir={self._plugin}" if self._in_session else f"--available-tools={_NO_TOOL}")
        if not (self._in_session and self.options.inherit_mcp):
            args.append("--disable-builtin-mcps")
        if not self.options.project_settings:
            args.append("--excluded-tools=lsp")  # a project can name language servers
        if servers := self.options.mcp_servers:
            # Copilot drops local servers that come by ACP, and ACP has no place for a timeout.
            timeouts = mcp.timeouts(servers)
            filed = {name: _entry(server, timeouts.get(name)) for name, server in servers.items()}
            listing = self.link.private_file("mcp.json", json.dumps({"mcpServers": filed}))
            args.append(f"--additional-mcp-config=@{listing}")
        return args

    def environment(self) -> dict[str, str | None]:
        env = super().environment() | {"COPILOT_ALLOW_ALL": None, "TEAMSTER_DOLLAR": "$"}
        if HOST_SERVER in self.options.mcp_servers:  # or the model gets a preview, and the name of a file
            env["COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES"] = str(self.options.max_result_bytes)
        if relay := self.options.provider:
            env |= provider.environment(self.link, relay.url, relay.key or "", relay.apis[0], self.options.model or "")
        return env | self._confined

    def client_capabilities(self) -> Frame:
        return {"_meta": {"github.com/copilot": {"events": list(self.decoder.events)}}}

    def session_params(self) -> Frame:
        return {"cwd": str(self._folder), "mcpServers": []}

    async def session_opened(self) -> None:
        await super().session_opened()
        settings = self.decoder.settings.options
        if self.options.provider and self.options.model:  # a resumed conversation may have had another
            await self.configure("model", self.options.model)
        elif "/" in (self.decoder.settings.value("model") or ""):
            # With a file of providers Copilot names the first model, whichever is in use, until a turn begins.
            settings["model"] = replace(settings["model"], value=None)

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.acp.copilot import saved

        return await anyio.to_thread.run_sync(saved.conversations, self.agent.id, saved.folder(self), cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.acp.copilot import saved

        return await anyio.to_thread.run_sync(saved.read, self.agent.id, saved.folder(self), token)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, None, self.profile.login)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        if text(frame, "result", "stopReason") != "cancelled" or self.decoder.cancelling:
            return super().decode(frame)
        # Nobody asked for it, so the events have overflowed, and this process will send no more.
        decoded = list(super().decode(frame))
        for signal in decoded:
            if isinstance(signal, TurnDone):
                signal.stop, signal.error = StopReason.FAILED, TurnError(ErrorKind.AGENT, _OVERFLOWED)
                self.link.restart(*decoded)
                return ()
        return decoded

    def answer(self, request_id: str, answer: Answer) -> None:
        if isinstance(call := self.decoder.asked.get(request_id), HookCall):
            del self.decoder.asked[request_id]
            self.decoder.answer_hook(call, answer)
        else:
            super().answer(request_id, answer)

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        return self.decoder.rewrite(request_id, dict(input))

    async def hidden_prompt(self, words: str) -> Captured:
        captured = await super().hidden_prompt(words)
        if self.decoder.compacting_on_request and captured.text.startswith("Compacted"):
            with anyio.move_on_after(5):  # on a busy machine, the event may come after the response
                while not self.decoder.compaction_reported:
                    await anyio.sleep(0.01)
        return captured

    def compaction_tokens(self, captured: Captured, before: int | None) -> tuple[int | None, int | None]:
        if not self.decoder.compaction_reported:
            raise TurnFailed(captured.text or "nothing was compacted")
        return None, None


def _entry(server: McpServer, timeout: int | None) -> Frame:
    common: Frame = {"tools": ["*"]} | ({"timeout": timeout} if timeout else {})
    if isinstance(server, McpStdio):
        args = [_escaped(arg) for arg in server.args]
        env = {key: _escaped(value) for key, value in server.env.items()}
        return common | {"type": "local", "command": _escaped(server.command), "args": args, "env": env}
    headers = {key: _escaped(value) for key, value in server.headers.items()}
    return common | {"type": server.transport, "url": _escaped(server.url), "headers": headers}


def _escaped(value: str) -> str:
    """Copilot expands `$NAME`, so each `$` is spelt as a variable that holds one."""
    return value.replace("$", "${TEAMSTER_DOLLAR}")
