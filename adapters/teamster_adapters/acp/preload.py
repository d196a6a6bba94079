"""For an agent that runs a script of ours first, which does what the agent has no setting for.

The script reports in notifications named `_teamster/...`. Where it does not load, as in another build of the agent,
the session is that of any ACP agent, and what needs the script is refused.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from teamster.model.agents import SessionInfo
from teamster.model.errors import UnsupportedFeature
from teamster.model.events import Retrying
from teamster.model.options import Purpose
from teamster.model.requests import Request
from teamster.model.tools import ToolKind
from teamster.model.turns import TurnError
from teamster.model.usage import Usage
from teamster.wire import signals
from teamster.wire.adapter import Message
from teamster.wire.fields import count, maybe_text, number, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal
from teamster_adapters import generation
from teamster_adapters.acp import mcp
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.decode import Decoder

_CHANGING = frozenset({ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE, ToolKind.EXECUTE, ToolKind.MCP})


class _ScriptMissing(Exception):
    pass


class PreloadDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.preloaded = False
        self.routine: set[str] = set()
        """The calls that the agent would have made unasked."""

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "_teamster/loaded":
            self.preloaded = True
        elif method == "_teamster/routine":
            self.routine.add(text(params, "toolCallId"))
        elif method == "_teamster/usage":
            input, output, read, written = (
                count(params, key) for key in ("input", "output", "cacheRead", "cacheWrite")
            )
            usage = Usage(input, output, read, written, number(params, "cost") or None)
            yield signals.Used(usage, maybe_text(params, "model"))
        elif method == "_teamster/retry":
            yield from self.retrying(params)
        else:
            yield from super().notification(method, params, frame)

    def retrying(self, failure: Frame) -> Iterator[Signal]:
        error = TurnError.from_status(count(failure, "status"), text(failure, "message"))
        yield signals.MessageDone(discarded=True)
        yield Retrying(error, count(failure, "attempt"), count(failure, "attempts"), number(failure, "seconds"))

    def is_routine(self, request: Request) -> bool:
        return request.tool is not None and request.tool.id in self.routine


class PreloadAdapter(AcpAdapter):
    decoder: PreloadDecoder
    honours = frozenset({"generate", "project_settings", "inherit_mcp", "mcp_timeout"})
    checks_folder = True
    expands_mentions: ClassVar = True
    """Whether the agent reads the file that `@path` names in a prompt."""

    never_gated: ClassVar[frozenset[ToolKind]] = frozenset()
    """The kinds of tool that can run unasked even in a guarded session."""
    _script_is_missing = False

    @property
    def _is_general(self) -> bool:
        return self._script_is_missing

    async def start_session(self, token: str | None, forking: bool) -> SessionInfo:
        try:
            return await super().start_session(token, forking)
        except _ScriptMissing:  # the general client's services must be offered at the start, so begin again
            self._script_is_missing = True
            return await super().start_session(token, forking)

    def script_setup(self) -> Frame:
        """What the script must know of the session."""
        options = self.options
        in_session = options.purpose == Purpose.SESSION
        return {
            "inSession": in_session,
            "systemPrompt": generation.system_prompt(options),
            "guarded": options.guarded,
            "projectSettings": in_session and options.project_settings,
            "hidesProject": options.hides_project,
            "inheritMcp": in_session and options.inherit_mcp,
            "hasProvider": options.provider is not None,
            "timeouts": mcp.timeouts(options.mcp_servers),
        }

    def needs_script(self) -> dict[str, bool]:
        """Each feature that only the script gives, and whether this session uses it."""
        options = self.options
        return {
            "generate": options.purpose == Purpose.GENERATE,
            "project_settings": not options.project_settings,
            "inherit_mcp": not options.inherit_mcp,
            "a timeout for an MCP server": any(server.timeout for server in options.mcp_servers.values()),
        }

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        self.reports_each_call = self.decoder.preloaded
        if not self.decoder.preloaded and self.options.purpose != Purpose.PROBE:
            for feature in (feature for feature, used in self.needs_script().items() if used):
                raise UnsupportedFeature(self.agent.id, feature, "this build did not load teamster's script")
            if not self._script_is_missing:
                raise _ScriptMissing
        return hello

    def prompt_params(self, message: Message) -> Frame:
        if message.literal and self.expands_mentions:
            message = replace(message, text=re.sub(r"(?<!\w)@", "@\u2060", message.text))  # an invisible character
        return super().prompt_params(message)

    def gated_kinds(self) -> frozenset[ToolKind]:
        if not self.decoder.preloaded:
            return super().gated_kinds()
        return frozenset(ToolKind) - self.never_gated if self.options.guarded else _CHANGING
