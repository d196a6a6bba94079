"""What the runtime gives an engine."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from teamster.model.agents import Agent
from teamster.model.options import Options, Purpose
from teamster.process.watchdog import Watchdog
from teamster.store.transcript import Transcript
from teamster.wire.adapter import Profile


@dataclass(frozen=True, slots=True)
class Binding:
    """One agent, found and ready to launch."""

    profile: Profile
    agent: Agent
    options: Options
    env: Mapping[str, str] = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    """The keywords as the caller gave them, from which the next agent's are made."""


class Surroundings(Protocol):
    watchdog: Watchdog

    @property
    def transcripts(self) -> MutableMapping[str, Transcript]:
        """Of the sessions that the application still holds, by resume token."""

    def bind(self, agent: Agent | str, purpose: Purpose, cwd: object, given: Mapping[str, Any]) -> Binding: ...
