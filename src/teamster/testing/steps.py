"""The steps of a scripted turn. The mock agent and the scripted model play the same ones."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import anyio

from teamster.model.tools import StepStatus

_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class _Step:
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}


@dataclass(frozen=True)
class Say(_Step):
    """Stream `text` as the answer, a word at a time."""

    text: str
    type: Literal["say"] = field(default="say", repr=False, kw_only=True)


@dataclass(frozen=True)
class SayJson(_Step):
    """Answer with `value` as structured output, in whichever way the agent has asked for it."""

    value: Any
    type: Literal["say_json"] = field(default="say_json", repr=False, kw_only=True)


@dataclass(frozen=True)
class Think(_Step):
    """Stream `text` as reasoning."""

    text: str
    type: Literal["think"] = field(default="think", repr=False, kw_only=True)


@dataclass(frozen=True)
class RunCommand(_Step):
    """Call the shell tool. A real CLI runs the command; the mock asks, runs nothing and reports `output`."""

    command: str
    output: str = ""
    background: bool = False
    """On the mock, it ends after its turn, and the agent then begins the script's next turn itself, if there is one."""
    type: Literal["run_command"] = field(default="run_command", repr=False, kw_only=True)


@dataclass(frozen=True)
class WriteFile(_Step):
    """Call the write tool, with `path` taken from the session's folder. The mock asks, and writes nothing."""

    path: str
    content: str
    type: Literal["write_file"] = field(default="write_file", repr=False, kw_only=True)


@dataclass(frozen=True)
class ReadFile(_Step):
    """Call the read tool, with `path` taken from the session's folder. The mock reads nothing and reports `output`."""

    path: str
    output: str = ""
    type: Literal["read_file"] = field(default="read_file", repr=False, kw_only=True)


@dataclass(frozen=True)
class CallTool(_Step):
    """Call any tool by the agent's own name for it. The mock reports `output`, after a request if `asks`."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    asks: bool = False
    type: Literal["call_tool"] = field(default="call_tool", repr=False, kw_only=True)


@dataclass(frozen=True)
class CallMcp(_Step):
    """Call a tool of an MCP server. The mock really calls one of `host`; for others it asks, and reports `output`."""

    server: str
    tool: str
    input: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    type: Literal["call_mcp"] = field(default="call_mcp", repr=False, kw_only=True)


@dataclass(frozen=True)
class Ask(_Step):
    """Put a question to the user."""

    question: str
    choices: Sequence[str] = ("Yes", "No")
    type: Literal["ask"] = field(default="ask", repr=False, kw_only=True)


@dataclass(frozen=True)
class UpdatePlan(_Step):
    """Set the task list: each task's text, and `pending`, `in_progress` or `completed`."""

    tasks: Mapping[str, StepStatus | Literal["pending", "in_progress", "completed"]]
    type: Literal["update_plan"] = field(default="update_plan", repr=False, kw_only=True)


@dataclass(frozen=True)
class ProposePlan(_Step):
    """Propose a plan. A real CLI must be in its plan mode."""

    plan: str
    type: Literal["propose_plan"] = field(default="propose_plan", repr=False, kw_only=True)


@dataclass(frozen=True)
class Subagent(_Step):
    """Hand `prompt` to a subagent, which plays `steps`."""

    prompt: str
    steps: Sequence[Any]
    background: bool = False
    type: Literal["subagent"] = field(default="subagent", repr=False, kw_only=True)


@dataclass(frozen=True)
class Use(_Step):
    """Report these figures for the model call that follows. Only the mock can report a cost."""

    input_tokens: int
    output_tokens: int
    cost_usd: float | None = None
    type: Literal["use"] = field(default="use", repr=False, kw_only=True)


@dataclass(frozen=True)
class Emit(_Step):
    """On the mock only: emit any event, given as an `Event` or as its `to_dict()`."""

    event: Any
    type: Literal["emit"] = field(default="emit", repr=False, kw_only=True)


@dataclass(frozen=True)
class Retry(_Step):
    """Fail this model call once, which voids what it has said. The agent's retry goes on with the next step."""

    status: int = 529
    message: str = "scripted failure"
    type: Literal["retry"] = field(default="retry", repr=False, kw_only=True)


@dataclass(frozen=True)
class Fail(_Step):
    """Fail the turn as a provider does, with an HTTP status."""

    status: int = 400
    message: str = "scripted failure"
    type: Literal["fail"] = field(default="fail", repr=False, kw_only=True)


@dataclass(frozen=True)
class Delay(_Step):
    """Stay silent for a while."""

    seconds: float
    type: Literal["delay"] = field(default="delay", repr=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Pause(_Step):
    """Hold the turn until the test calls `release()`. In a JSON script, find it with `script.pause(name)`."""

    name: str = ""
    type: Literal["pause"] = field(default="pause", repr=False, kw_only=True)

    # Thread events: the scripted model waits in its own threads, and the test may use any event loop or none.
    def __post_init__(self) -> None:
        self.__dict__.update(_reached=threading.Event(), _released=threading.Event())

    @property
    def reached(self) -> threading.Event:
        """Set once a turn has arrived here."""
        event: threading.Event = self.__dict__["_reached"]
        return event

    @property
    def released(self) -> threading.Event:
        event: threading.Event = self.__dict__["_released"]
        return event

    def release(self) -> None:
        """Let the turn go on. Safe from any thread, and before the turn has arrived."""
        self.released.set()

    async def wait(self) -> None:
        """Return once a turn has arrived here."""
        await _until(self.reached)

    async def hold(self) -> None:
        """Play this step: arrive, and wait for the release."""
        self.reached.set()
        await _until(self.released)


async def _until(event: threading.Event) -> None:
    while not event.is_set():
        await anyio.sleep(_POLL_SECONDS)


ToolStep = RunCommand | WriteFile | ReadFile | CallTool | CallMcp | Ask | UpdatePlan | ProposePlan | Subagent
Step = Say | SayJson | Think | ToolStep | Use | Emit | Retry | Fail | Delay | Pause
