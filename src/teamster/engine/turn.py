"""One turn's state, from the queue to its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from teamster.model.errors import TeamsterError
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import Prompt, StopReason, TurnError, TurnResult
from teamster.model.usage import Usage


def new_id() -> str:
    return str(uuid4())


@dataclass(slots=True, eq=False)
class Turn:
    id: str
    prompt: Prompt | None
    attended: bool
    """Whether someone is there to call `answer()`."""
    stopping: StopReason | None = None
    """Set once we have asked the agent to stop; it is then the turn's stop reason, whatever the agent says."""
    failure: TurnError | None = None
    """Why we asked it to stop, when that is a failure."""
    steers: dict[str, Prompt] = field(default_factory=dict)
    """Sent, but not yet confirmed."""
    keeps_steers: bool = True
    messages: list[list[str]] = field(default_factory=list)
    tools: dict[str, ToolCall] = field(default_factory=dict)
    own_calls: set[str] = field(default_factory=set)
    """Those of `tools` that teamster made, which are no steps of the agent's."""
    usage: Usage = field(default_factory=Usage)
    started: bool = False
    with_agent: bool = True
    """False while teamster itself is at work on it, before, between or after the messages that the agent is sent."""
    local: bool = False
    """The agent has been sent nothing."""
    output: Any = None
    diff: str | None = None
    raised: TeamsterError | None = None
    """What `run` raises, where the failure is not the agent's."""
    result: TurnResult | None = None
    was_steer: bool = False
    """Its prompt was first given as a steer, which the agent did not confirm."""

    @property
    def last_message(self) -> str:
        return next(("".join(parts) for parts in reversed(self.messages) if parts), "")

    def free_tool_ids(self) -> None:
        """The turn goes on with another agent, which may use the same ones."""
        self.tools = {id if id in self.own_calls else new_id(): tool for id, tool in self.tools.items()}

    def finish(self, stop: StopReason, error: TurnError | None = None, fork_point: str | None = None) -> None:
        tools = tuple(self.tools.values())
        self.result = TurnResult(
            turn_id=self.id,
            stop=stop,
            text="\n\n".join("".join(parts) for parts in self.messages if parts),
            usage=self.usage,
            tools=tools,
            denied=tuple(tool for tool in tools if tool.status == ToolStatus.DENIED),
            error=error,
            fork_point=fork_point,
            output=self.output if stop == StopReason.COMPLETED else None,
            diff=self.diff,
        )
        self.messages.clear()
