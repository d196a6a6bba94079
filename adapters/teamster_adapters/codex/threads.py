"""What is known of each thread on the pipe: the session's own, and one for each subagent."""

from dataclasses import field

from teamster.model.dataclass import dataclass
from teamster.model.tools import ToolCall
from teamster.wire.framing import Frame


@dataclass(slots=True)
class Thread:
    id: str
    model: str | None = None
    turn: str | None = None
    """The turn that is running."""
    turns: int = 0
    call: ToolCall | None = None
    """For a subagent, the call that stands for its latest turn."""
    started_by: str | None = None
    """The call of the subagent that started this one."""
    tools: dict[str, ToolCall] = field(default_factory=dict)
    """The calls that have not ended."""
    began: set[str] = field(default_factory=set)
    """The items that this turn has started or streamed, and not completed."""
    ran_commands: bool = False
    total: Frame | None = None
    """The thread's token counts when they were last reported."""
    context: int | None = None
    last_message: str | None = None

    @property
    def parent(self) -> str | None:
        """The id of the call under which this thread's output is nested."""
        return self.call.id if self.call else None
