"""The decision that every gate makes about a tool call: deny it, allow it, or ask the session."""

from collections.abc import Collection
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.requests import Allow, Answer, Deny
from teamster.model.tools import ToolCall, ToolKind
from teamster.wire.framing import Frame

TOO_DEEP = Deny("Denied: the input is nested too deeply to be checked.")


@dataclass(slots=True)
class HeldCall:
    """A tool call that a hook or plugin holds back. Each agent's subclass words the verdict for that agent."""

    wire_id: Any
    """The id under which the hook or plugin waits for the verdict."""
    tool: ToolCall
    routine: bool = False
    """The call is harmless, such as a read, and needs the session's approval only if the session is guarded."""
    rewritten: Frame | None = None
    """The input to run in place of the model's."""


@dataclass(frozen=True, slots=True)
class GateRules:
    """What a gate decides without asking. The default asks the session about every call."""

    asks_routine: bool = True
    builtin_tools: Collection[ToolKind] | None = None
    """The kinds of the agent's own tools that may run. None leaves all on. MCP tools are always on."""
    mcp_search_tool: str = ""
    """The name of the agent's tool for finding MCP tools, which stays on as they do."""

    def is_off(self, tool: ToolCall) -> bool:
        if self.builtin_tools is None or (self.mcp_search_tool and tool.name == self.mcp_search_tool):
            return False
        return tool.kind != ToolKind.MCP and tool.kind not in self.builtin_tools

    def decide(self, call: HeldCall, *, approved: bool = False, refusal: Deny | None = None) -> Allow | Deny | None:
        """The gate's own answer, or None if the session must be asked.

        `approved` means that this call needs no request, as when the session has allowed it already. `refusal` is the
        answer to a call that cannot be put to the session, such as one whose input was cut short.
        """
        if self.is_off(call.tool):
            return Deny(f"{call.tool.name} is turned off.")
        if approved or (call.routine and not self.asks_routine):
            return Allow()
        return refusal


def denial_reason(answer: Answer) -> str:
    """What the model is told of a call that was not allowed."""
    return (answer.message if isinstance(answer, Deny) else "") or "The user refused."
