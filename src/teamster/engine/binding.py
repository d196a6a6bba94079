"""What the runtime gives an engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from teamster.engine.awake import AwakeLimit
from teamster.model.agents import Agent
from teamster.model.dataclass import dataclass
from teamster.model.errors import NotInstalled
from teamster.model.history import HistoryMessage
from teamster.model.options import Options, Purpose, StrPath
from teamster.process.watchdog import Watchdog
from teamster.wire.adapter import Adapter, Profile, Setup

if TYPE_CHECKING:
    from teamster.control.users_checkout import UsersCheckout
    from teamster.engine.transcripts import Transcripts
    from teamster.model.launcher import Launcher
    from teamster.store.values import StoredSession
    from teamster.wire.footprint import Footprint
    from teamster.worktrees.sessions import SessionWorktree

SETTINGS = ("model", "effort", "config")
NOT_HANDED_OVER = (*SETTINGS, "args", "config_home", "resume", "fork_from", "fork_at")
"""The options that would mean nothing, or something else, to another agent."""


def is_plain_fallback(fallback: Sequence[tuple[object, Mapping[str, Any]]]) -> bool:
    """Whether the entries are agents' ids with nothing but settings, which a store can keep."""
    return all(isinstance(agent, str) and own.keys() <= {*SETTINGS} for agent, own in fallback)


@dataclass(frozen=True, slots=True)
class Binding:
    """An agent that has been found, with the checked options and the environment for its launch."""

    profile: Profile
    agent: Agent
    options: Options
    env: Mapping[str, str] = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    """The keywords as the caller gave them, from which the next agent's options are made."""
    launcher: Launcher | None = None
    """`options.launcher`, except on the mock. With a launcher, `env` is the launcher's own environment."""
    markers: frozenset[str] = field(default=frozenset(), repr=False)
    missing: NotInstalled | None = None
    """Set for an agent that was not found and has a `fallback`. Loading the agent raises this."""
    footprints: tuple[Footprint, ...] = field(default=(), repr=False)
    """For a sandbox: the agent's own, and then those of the other agents. Empty on the mock, which has no process."""
    other_homes: frozenset[Path] = frozenset()
    """For a sandbox: the `config_home` of each agent that has had the session, or may fall back to it."""
    reopens: StoredSession | None = field(default=None, repr=False)
    """For `Runtime.reopen`: the record from which the options were taken."""
    worktree: SessionWorktree | None = field(default=None, repr=False)
    """The worktree that `options.cwd` is in. It passes from each agent of the session to the next."""

    @property
    def users_checkout(self) -> UsersCheckout | None:
        """For an agent in the worktree of a session or a job, the checkout that it must leave alone."""
        if self.options.launcher or "worktrees" not in self.options.cwd.parts:  # which spares most sessions the import
            return None
        from teamster.worktrees.checkout import users_checkout_for

        return users_checkout_for(self.options.cwd)

    @property
    def adapter_factory(self) -> Callable[[Setup], Adapter]:
        """The adapter's class, or the function that builds the adapter."""
        if not isinstance(self.profile.adapter, str):
            return self.profile.adapter
        module, _, name = self.profile.adapter.partition(":")
        factory: Callable[[Setup], Adapter] = getattr(import_module(module), name)
        return factory


class RuntimeServices(Protocol):
    """What all sessions of a runtime share."""

    watchdog: Watchdog
    awake: AwakeLimit
    mock: Callable[[Profile], Profile] | None

    @property
    def transcripts(self) -> Transcripts: ...

    def bind(self, agent: Agent | str, purpose: Purpose, cwd: object, given: Mapping[str, Any]) -> Binding: ...

    async def read_conversation(
        self, agent: Agent | str, token: str, cwd: StrPath | None, given: Mapping[str, Any]
    ) -> list[HistoryMessage]: ...
