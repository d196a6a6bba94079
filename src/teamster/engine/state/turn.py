"""One turn's state, from the queue to its result, and the phases that it passes through."""

from dataclasses import field
from enum import Enum, auto
from typing import Any
from uuid import uuid4

from teamster.model.dataclass import dataclass
from teamster.model.errors import TeamsterError
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import LimitKind, Prompt, StopReason, TurnError, TurnResult
from teamster.model.usage import Usage
from teamster.wire.signals import TurnDone


class Phase(Enum):
    QUEUED = auto()
    PREPARING = auto()
    """Features check and complete the prompt. The agent has been sent nothing."""
    ANSWERING = auto()
    """The agent is at work on a message."""
    REVIEWING = auto()
    """The agent has answered, and features may ask for a follow-up message."""
    FINISHING = auto()
    """No more messages will be sent. Features complete the result."""
    ENDED = auto()


TRANSITIONS = {
    (Phase.QUEUED, Phase.PREPARING): "No other turn is running, and no operation holds the session",
    (Phase.QUEUED, Phase.ANSWERING): "The agent begins a turn that no prompt asked for",
    (Phase.QUEUED, Phase.ENDED): "The prompt is dropped from the queue",
    (Phase.PREPARING, Phase.ANSWERING): "The prompt is sent",
    (Phase.PREPARING, Phase.FINISHING): "A Python command answers, a hook blocks the prompt, or the turn is stopped",
    (Phase.PREPARING, Phase.ENDED): "The session closes",
    (Phase.ANSWERING, Phase.REVIEWING): "The agent has answered",
    (Phase.ANSWERING, Phase.FINISHING): "The adapter refuses the message",
    (Phase.ANSWERING, Phase.ENDED): "The agent is lost, or ends a turn that it began itself",
    (Phase.REVIEWING, Phase.ANSWERING): "A follow-up is sent: a repair, a blocked stop, a fallback or an approved plan",
    (Phase.REVIEWING, Phase.FINISHING): "There is no follow-up, or the turn is stopped",
    (Phase.REVIEWING, Phase.ENDED): "The session closes",
    (Phase.FINISHING, Phase.ENDED): "The result is complete, or the session closes",
}
"""Every change of phase that is allowed, with its cause."""


class FollowUp(Enum):
    """Why a turn sends the agent a further message."""

    REPAIR = auto()
    BLOCKED_STOP = auto()
    FALLBACK = auto()
    APPROVED_PLAN = auto()


FOLLOW_UP_LIMITS = {FollowUp.REPAIR: 1, FollowUp.BLOCKED_STOP: 8}
"""The most that one turn may send. The other kinds end with the list of agents, or need someone's approval."""


def new_id() -> str:
    return str(uuid4())


@dataclass(slots=True, eq=False)
class Turn:
    """Code outside `state/` only reads a turn, and calls `TurnRules` to change it."""

    id: str
    prompt: Prompt | None
    """None in a turn that the agent began itself."""
    attended: bool
    """Whether someone is there to call `answer()`."""
    was_steer: bool = False
    """The prompt was first sent as a steer, which the agent did not confirm."""
    approved: ToolCall | None = None
    """A call that was allowed after its own turn had ended. It may run once in this turn."""
    is_stored: bool = False
    """A store may hold the prompt as waiting, and would give it to the next holder until it knows of the start."""
    phase: Phase = Phase.QUEUED
    stopping: StopReason | None = None
    """Set once the turn has been told to stop. This is then its stop reason, whatever the agent says."""
    failure: TurnError | None = None
    """The error that goes with `stopping`, if any."""
    limit: LimitKind | None = None
    """The limit that goes with `stopping`, if any."""
    message_id: str | None = None
    """The id of the message that the agent is answering."""
    messages_sent: int = 0
    follow_ups: list[FollowUp] = field(default_factory=list)
    outcome: TurnDone = field(default_factory=lambda: TurnDone(None, StopReason.COMPLETED))
    """How the turn will end unless it is stopped: as the agent's latest answer did, or as a feature has decided."""
    steers: dict[str, Prompt] = field(default_factory=dict)
    """The steering prompts that the agent has not yet confirmed, by id."""
    requeues_steers: bool = True
    messages: list[list[str]] = field(default_factory=list)
    """The agent's messages, each as its deltas."""
    tools: dict[str, ToolCall] = field(default_factory=dict)
    own_calls: set[str] = field(default_factory=set)
    """The ids in `tools` of calls that teamster made, which do not count towards `max_steps`."""
    usage: Usage = field(default_factory=Usage)
    provisional: Usage = field(default_factory=Usage)
    """Early reports of usage, which count only if the agent's final figures never come."""
    output: Any = None
    diff: str | None = None
    raised: TeamsterError | None = None
    """What `run` raises for a failure that is not the agent's."""
    result: TurnResult | None = None

    @property
    def local(self) -> bool:
        """Whether the agent has had no part in the turn, as with a slash command written in Python."""
        return self.prompt is not None and not self.messages_sent

    @property
    def follows_answer(self) -> bool:
        """Whether the turn passes on the answer to a parked request."""
        return self.prompt is not None and self.prompt.request_id is not None

    @property
    def steps(self) -> int:
        """The calls that count towards `max_steps`."""
        return len(self.tools) - sum(id in self.tools for id in self.own_calls)

    @property
    def last_message(self) -> str:
        return next(("".join(parts) for parts in reversed(self.messages) if parts), "")

    def count_provisional_usage(self) -> None:
        self.usage, self.provisional = self.usage + self.provisional, Usage()

    def may_follow_up(self, kind: FollowUp) -> bool:
        return kind not in FOLLOW_UP_LIMITS or self.follow_ups.count(kind) < FOLLOW_UP_LIMITS[kind]

    def move_to(self, phase: Phase) -> None:
        if (self.phase, phase) not in TRANSITIONS:
            raise RuntimeError(f"a turn cannot go from {self.phase.name} to {phase.name}")
        self.phase = phase

    def end(
        self,
        stop: StopReason,
        error: TurnError | None = None,
        fork_point: str | None = None,
        limit: LimitKind | None = None,
    ) -> None:
        self.move_to(Phase.ENDED)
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
            limit=limit,
        )
        self.messages.clear()
