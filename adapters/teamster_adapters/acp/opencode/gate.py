"""The gate for each command, and in a guarded session for each call.

opencode's own rules miss a bare `> file` and custom tools; a plugin sees them all.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from teamster.model.options import Options
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.adapter import Link
from teamster.wire.fields import mapping, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.opencode import tools
from teamster_adapters.acp.opencode.decode import OpencodeDecoder
from teamster_adapters.acp.opencode.events import Run
from teamster_adapters.gating.decision import GateRules
from teamster_adapters.gating.plugin import PluginCall, PluginGate

_SOURCE = Path(__file__).with_name("plugin.js")
_ROUTINE_KINDS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.SUBAGENT)
_ROUTINE_NAMES = ("todowrite", "skill", "question", "invalid", "list_mcp_resources", "list_mcp_resource_templates")
_SHOWN_SECONDS = 2.0


class Gate(PluginGate):
    def __init__(self, link: Link, options: Options, state: Callable[[], tuple[OpencodeDecoder, Run]]) -> None:
        super().__init__(link, options.max_line_bytes, GateRules(options.guarded))
        self._cwd = options.cwd
        self._state = state

    async def install(self) -> Path:
        await self.place(_SOURCE.with_name("output.js"), "output.js")
        return await self.place(_SOURCE, "teamster.js")

    async def handle(self, id: str, message: Frame) -> Frame:
        decoder, run = self._state()
        session, call_id, name = text(message, "sessionID"), text(message, "callID"), text(message, "tool")
        left_to_opencode = name != "bash" and not self._rules.asks_routine
        known = decoder.tools
        if session != decoder.session_id:
            call_id, known = f"{session}/{call_id}", run.child_calls
        with anyio.move_on_after(_SHOWN_SECONDS):  # the call, and the text before it, come by other pipes
            while call_id not in known and not left_to_opencode:
                await anyio.sleep(0.01)
        tool = tools.named(ToolCall(call_id), name, decoder.servers)
        call = PluginCall(id, partial(self._described, tool), mapping(message, "args"))
        call.routine = left_to_opencode or tool.kind in _ROUTINE_KINDS or name in _ROUTINE_NAMES
        decoder.allowed.discard(call_id)
        await self.decide(call, run.children.get(session))
        if call.allowed and not call.routine:  # opencode's own request about a read outside the project is still shown
            decoder.allowed.add(call_id)
        if call.allowed and call.rewritten is not None:
            decoder.rewritten[call_id] = call.rewritten
        return call.verdict

    def _described(self, tool: ToolCall, input: Frame) -> ToolCall:
        tool = tools.with_input(tool, input, self._cwd)
        return replace(tool, title=tool.command or " ".join([tool.name or "", *tool.paths]))
