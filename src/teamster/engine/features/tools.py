"""`tools`: offers the host's tools to the agent, and puts each call through the policy and the hooks."""

from __future__ import annotations

import contextvars
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio

from teamster.control.toolbox import Toolbox
from teamster.engine.approvals import Approvals
from teamster.engine.buffer import Hub
from teamster.engine.feature import Context, Feature
from teamster.engine.state.turn import new_id
from teamster.engine.state.work import Call, Work
from teamster.model.agents import Capability
from teamster.model.errors import InvalidConfiguration, UnsupportedFeature
from teamster.model.host_tools import HOST_SERVER
from teamster.model.options import Options
from teamster.model.requests import Allow, Deny, PermissionRequest
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.wire.adapter import ToolResult
from teamster.wire.signals import Asked, ToolSeen

if TYPE_CHECKING:
    from teamster.relay.tool_server import ToolServer

_CANCELLED = ToolResult("The call was cancelled.", failed=True)
_REPORT_SECONDS = 1.0


class HostTools(Feature):
    _toolbox: Toolbox

    def __init__(self, context: Context, approvals: Approvals, work: Work, hub: Hub) -> None:
        super().__init__(context)
        self._approvals, self._work, self._hub = approvals, work, hub
        self._server: ToolServer | None = None
        self._running: set[anyio.CancelScope] = set()
        self._variables_at_open = contextvars.copy_context()
        self._served: set[tuple[str | None, str]] = set()
        self._unreported: set[str] = set()
        """The ids that were made up for calls which the agent did not report."""

    async def start(self) -> None:
        self._variables_at_open = contextvars.copy_context()  # a warm engine was made before anyone opened it

    async def prepare(self, options: Options) -> Options:
        if HOST_SERVER in options.mcp_servers:
            raise InvalidConfiguration(
                f"mcp_servers: {HOST_SERVER!r} is the name of the host's tools", option="mcp_servers"
            )
        self._served.clear()  # this agent may use the previous agent's ids
        toolbox = self._toolbox = Toolbox(options.tools)
        self._approvals.gate.host_tools = {f"{HOST_SERVER}/{name}": tool for name, tool in toolbox.tools.items()}
        self.context.agent.link.host_tools = self.call
        if self.context.agent.binding.profile.hosts_tools:
            return replace(options, tools=toolbox.shown)
        if self._server is None:
            from teamster.relay.tool_server import ToolServer

            self._server = ToolServer(toolbox.shown, self._call_as_opened)
            # An empty context, so that no tool sees the variables of a caller that only woke the session.
            contextvars.Context().run(self.context.spawn, self._server.serve)
        address = self._server.address(await self.context.agent.link.expose(self._server.port))
        return replace(options, tools=(), mcp_servers={**options.mcp_servers, HOST_SERVER: address})

    def check(self) -> None:
        if not self.context.agent.supports(Capability.HOST_TOOLS):
            raise UnsupportedFeature(self.context.agent.id, Capability.HOST_TOOLS)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        scope = anyio.CancelScope()
        self._running.add(scope)
        try:
            with scope:
                return await self._call(name, arguments)
            return _CANCELLED
        finally:
            self._running.remove(scope)

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        context = self.context
        tool, meant = self._toolbox.resolve(name, arguments)
        if tool is None:
            return ToolResult(f"There is no tool {name}.", failed=True)
        seen = await self._reported(f"{HOST_SERVER}/{name}", arguments)
        called = f"{HOST_SERVER}/{tool.name}"
        call = seen.tool if seen else ToolCall(new_id(), title=called)
        call = replace(call, kind=ToolKind.MCP, name=called, input=dict(meant))
        if seen is None:  # so that it counts as a step
            self._unreported.add(call.id)
            context.emit(ToolSeen(call))
        asked = Asked(PermissionRequest(new_id(), call), seen.parent if seen else None, routine=True)
        try:
            answer, allowed = await self._approvals.ask(asked)
            if not isinstance(answer, Allow) or allowed is None:
                return ToolResult(answer.message or "Denied.", failed=True) if isinstance(answer, Deny) else _CANCELLED
            with self._approvals.calling([tool.function], self._work.call(call.id)):
                result = await self._toolbox.run(tool, allowed.input)
        except anyio.get_cancelled_exc_class():
            if seen is None and (own := self._work.call(call.id)) and not own.tool.status.final:
                context.emit(ToolSeen(replace(own.tool, status=ToolStatus.CANCELLED)))
            raise
        if seen is None:
            status = ToolStatus.FAILED if result.failed else ToolStatus.COMPLETED
            context.emit(ToolSeen(replace(allowed, status=status, output=result.text)))
        return result

    async def _reported(self, name: str, arguments: Mapping[str, Any]) -> Call | None:
        """The agent's own report of this call. The report comes by another pipe, so it may be a little late."""
        with anyio.move_on_after(_REPORT_SECONDS), self._hub.waiting():
            # A report may not have its input yet.
            while not (call := self._claim(name, arguments) or self._claim(name, {})):
                await anyio.sleep(0.01)
            return call
        # Equal calls may arrive in any order, so another may have claimed this one's report, and ended its own.
        twins = (call for call in self._reports(name) if call.tool.input == arguments)
        return next(twins, None) or self._claim(name, None)

    def _reports(self, name: str) -> list[Call]:
        return [call for call in self._work.unfinished(name) if call.tool.id not in self._unreported]

    def _claim(self, name: str, input: Mapping[str, Any] | None) -> Call | None:
        """Take the oldest unclaimed report that has this input. None matches any input."""
        for call in self._reports(name):
            key = call.turn.id if call.turn else None, call.tool.id
            if key not in self._served and input in (None, call.tool.input):
                self._served.add(key)
                return call
        return None

    async def _call_as_opened(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        for variable, value in self._variables_at_open.items():
            variable.set(value)
        return await self.call(name, arguments)

    def interrupted(self) -> None:
        for scope in self._running:
            scope.cancel()

    async def slept(self) -> None:
        await self.close()

    async def close(self) -> None:
        self.interrupted()
        if server := self._server:
            self._server = None
            await server.aclose()
