"""The steps of a scripted turn. The mock agent and the scripted model play the same ones."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import anyio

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
class Think(_Step):
    """Stream `text` as reasoning."""

    text: str
    type: Literal["think"] = field(default="think", repr=False, kw_only=True)


@dataclass(frozen=True)
class RunCommand(_Step):
    """Call the shell tool. A real CLI runs the command; the mock asks, runs nothing and reports `output`."""

    command: str
    output: str = ""
    type: Literal["run_command"] = field(default="run_command", repr=False, kw_only=True)


@dataclass(frozen=True)
class WriteFile(_Step):
    """Call the write tool, with `path` taken from the session's folder. The mock asks, and writes nothing."""

    path: str
    content: str
    type: Literal["write_file"] = field(default="write_file", repr=False, kw_only=True)


@dataclass(frozen=True)
class CallTool(_Step):
    """Call any tool by the agent's own name for it. The mock reports `output`, after a request if `asks`."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    output: str = ""
    asks: bool = False
    type: Literal["call_tool"] = field(default="call_tool", repr=False, kw_only=True)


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


Step = Say | Think | RunCommand | WriteFile | CallTool | Fail | Delay | Pause
