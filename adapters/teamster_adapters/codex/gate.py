"""Decides about each run of Codex's hook, and sends the verdict."""

import contextlib
from collections.abc import Mapping
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.errors import TeamsterError
from teamster.model.options import Options
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire import signals
from teamster.wire.adapter import Link
from teamster.wire.fields import mapping, mappings, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster_adapters.codex import hook, tools
from teamster_adapters.codex.decode import Decoder
from teamster_adapters.codex.details import EDITS
from teamster_adapters.codex.rpc import Rpc
from teamster_adapters.codex.threads import Thread
from teamster_adapters.gating.decision import GateRules, HeldCall
from teamster_adapters.gating.listener import HookListener


@dataclass(slots=True, kw_only=True)
class _HookCall(HeldCall):
    thread: Thread
    message: Frame
    """What the hook sent."""
    original: ToolCall
    """The call before any rewrite."""


class Gate:
    """Holds the calls of one process until they are answered."""

    def __init__(self, link: Link, options: Options, rpc: Rpc, listener: HookListener, decoder: Decoder) -> None:
        self.closed = False
        self.can_rewrite = False
        self.held: dict[str, _HookCall] = {}
        self._link = link
        self._options = options
        self._rpc = rpc
        self._listener = listener
        self._decoder = decoder
        # Codex's own settings turn off the other kinds of tool.
        kinds, unchecked = options.builtin_tools, set(ToolKind) - {ToolKind.EXECUTE, *EDITS}
        self._rules = GateRules(builtin_tools=None if kinds is None else kinds | unchecked)
        self._mcp_names: dict[str, str | None] = {}

    async def ask(self, id: str, call: Frame) -> None:
        name = text(call, "tool_name")
        with contextlib.suppress(RpcError, TeamsterError):
            # This stops Codex's clocks while the application decides. The wait for it also lets the pipe catch up
            # with the hook, so that the call comes after the text before it.
            await self._rpc.call("thread/increment_elicitation", threadId=self._decoder.root.id)
            if name.startswith(tools.MCP_PREFIX) and name not in self._mcp_names:
                await self._list_mcp_tools()
        if self.closed:
            return
        thread = self._decoder.in_turn(text(call, "turn_id"))
        shell = thread.tools.get(text(call, "parent_tool_use_id"))
        if name == "apply_patch" and shell and shell.kind == ToolKind.EXECUTE:
            call = call | {"tool_use_id": shell.id}  # the patch's item will have this id, and its own gets none
        tool = tools.from_hook(call, self._options.cwd, self._mcp_names.get(name))
        held = self.held[id] = _HookCall(id, tool, tools.is_routine(tool), thread=thread, message=call, original=tool)
        if answer := self._rules.decide(held, refusal=Deny("The turn is over.") if thread.turn is None else None):
            self.answer(id, answer)
        else:
            self._link.emit(signals.Asked(PermissionRequest(id, tool), thread.parent, held.routine))

    async def _list_mcp_tools(self) -> None:
        """Learn `server/tool` for each name that the hook may be told, since that name cannot be split."""
        names: dict[str, str | None] = {}
        which: Frame = {"threadId": self._decoder.root.id, "detail": "toolsAndAuthOnly"}
        while True:
            page = await self._rpc.call("mcpServerStatus/list", **which)
            for server in mappings(page, "data"):
                for tool in mapping(server, "tools"):
                    hooked = tools.hooked_name(text(server, "name"), tool)
                    names[hooked] = None if hooked in names else f"{text(server, 'name')}/{tool}"
            if not (cursor := text(page, "nextCursor")):
                break
            which["cursor"] = cursor
        self._mcp_names = names

    def rewrite(self, id: str, input: Mapping[str, Any]) -> ToolCall | None:
        held = self.held.get(id)
        if held is None or not self.can_rewrite or (rewritten := tools.hook_input(held.tool, input)) is None:
            return None
        call = held.message | {"tool_input": rewritten}
        if arguments := mapping(call, "arguments"):
            call["arguments"] = arguments | {"cmd": rewritten["command"]}
        held.rewritten, held.tool = rewritten, tools.from_hook(call, self._options.cwd, held.tool.name)
        return held.tool

    def answer(self, id: str, answer: Answer) -> None:
        held = self.held.pop(id)
        if isinstance(answer, Allow):
            self._link.emit(*self._decoder.allowed(held.tool, held.thread))
        if not isinstance(answer, Allow) or held.tool.command != held.original.command:
            self._decoder.refused[held.tool.id] = held.original
        self._rpc.send("thread/decrement_elicitation", threadId=self._decoder.root.id)
        self._listener.reply(id, hook.verdict(answer, held.rewritten))

    def hung_up(self, id: str) -> None:
        if self.held.pop(id, None):
            self._rpc.send("thread/decrement_elicitation", threadId=self._decoder.root.id)
            self._link.emit(signals.Retracted(id))
