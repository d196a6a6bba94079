"""What the runtime gives an engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from teamster.model.agents import Agent
from teamster.model.events import Event
from teamster.model.options import Options, Purpose
from teamster.process.watchdog import Watchdog
from teamster.wire.adapter import Profile

if TYPE_CHECKING:
    from teamster.engine.session import Session
    from teamster.engine.transcripts import Transcripts
    from teamster.model.launcher import Launcher

Observer = Callable[["Session"], AbstractContextManager[Callable[[Event], object]]]
"""Entered as a session opens and left as it closes. What it gives is called with each event, and must not block."""


@dataclass(frozen=True, slots=True)
class Binding:
    """One agent, found and ready to launch."""

    profile: Profile
    agent: Agent
    options: Options
    env: Mapping[str, str] = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    """The keywords as the caller gave them, from which the next agent's are made."""
    launcher: Launcher | None = None
    """The option's, unless a mock stands in for the agent. With one, `env` is the launcher's own."""
    markers: frozenset[str] = field(default=frozenset(), repr=False)


class Surroundings(Protocol):
    watchdog: Watchdog
    observers: tuple[Observer, ...]

    @property
    def transcripts(self) -> Transcripts: ...

    def bind(self, agent: Agent | str, purpose: Purpose, cwd: object, given: Mapping[str, Any]) -> Binding: ...
