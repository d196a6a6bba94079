"""One turn's state, from the queue to its result."""

from __future__ import annotations

from dataclasses import dataclass, field

from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import Prompt, StopReason, TurnError, TurnResult
from teamster.model.usage import Usage


@dataclass(slots=True, eq=False)
class Turn:
    id: str
    prompt: Prompt | None
    attended: bool
    """Whether someone is there to call `answer()`."""
    stopping: StopReason | None = None
    """Set once we have asked the agent to stop; it is then the turn's stop reason, whatever the agent says."""
    messages: list[list[str]] = field(default_factory=list)
    tools: dict[str, ToolCall] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    result: TurnResult | None = None

    def finish(self, stop: StopReason, error: TurnError | None = None) -> None:
        tools = tuple(self.tools.values())
        self.result = TurnResult(
            turn_id=self.id,
            stop=stop,
            text="\n\n".join("".join(parts) for parts in self.messages if parts),
            usage=self.usage,
            tools=tools,
            denied=tuple(tool for tool in tools if tool.status == ToolStatus.DENIED),
            error=error,
        )
        self.messages.clear()
