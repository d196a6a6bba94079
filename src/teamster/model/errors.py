"""Every error that teamster raises.

TeamsterError
    the caller's mistake: InvalidConfiguration, InvalidRequest, UnsupportedFeature, SessionBusy, SessionClosed,
                          ReaderLagged, RollbackConflict, HookBlocked
    missing set-up:       NotInstalled, SpawnFailed, AuthRequired, MissingExtra
    the store's failure:  StoreFailed
    the agent's failure:  HandshakeTimeout, ResumeFailed, ProtocolFailed (GuardFailed), ProcessExited,
                          TurnFailed (RateLimited, InvalidOutput)
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from teamster.model.tools import ToolCall
    from teamster.model.turns import TurnResult


class TeamsterError(Exception):
    """The base of all of teamster's errors."""

    result: TurnResult | None = None
    """What the turn had produced, when the error ended one."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call __init__ with the finished message, so copies and pickles would fail.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InvalidConfiguration(TeamsterError):
    """An option is unknown, or its value cannot be used."""

    def __init__(self, message: str, *, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class InvalidRequest(TeamsterError):
    """A call's arguments cannot be used, such as an empty prompt or an answer that was not offered."""


class UnsupportedFeature(TeamsterError):
    """This agent cannot do what was asked."""

    def __init__(self, agent: str, feature: str, reason: str = "") -> None:
        super().__init__(f"{agent} does not support {feature}" + (f": {reason}" if reason else ""))
        self.agent = agent
        self.feature = feature


class SessionBusy(TeamsterError):
    """The call needs an idle session, or a stream that nobody else is reading."""


class SessionClosed(TeamsterError):
    """The session, or its runtime, has been closed."""


class ReaderLagged(TeamsterError):
    """A stream went unread past its hard limit while other calls kept the agent going."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"this event stream was dropped after about {limit >> 20} MiB of events went unread")
        self.limit = limit


class StoreFailed(TeamsterError):
    """The store could not be opened, read or written."""


class RollbackConflict(TeamsterError):
    """A rollback would take someone else's edits, or what may be an only copy. `paths` are relative to the project."""

    def __init__(self, paths: Sequence[str]) -> None:
        reason = f"someone else has changed {', '.join(map(repr, paths))}, or no other copy is known"
        super().__init__(f"nothing was rolled back, because {reason}; force=True makes a backup and goes ahead")
        self.paths = tuple(paths)


class HookBlocked(TeamsterError):
    """A hook refused to let the session open or the prompt through, or failed while deciding."""

    def __init__(self, hook: str, reason: str) -> None:
        super().__init__(f"blocked by the {hook} hook: {reason}")
        self.hook = hook
        self.reason = reason


class MissingExtra(TeamsterError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str, needed_for: str) -> None:
        super().__init__(f'for {needed_for}, install the extra: pip install "teamster[{extra}]"')
        self.extra = extra


@contextmanager
def needs_extra(extra: str, needed_for: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra(extra, needed_for) from error


class NotInstalled(TeamsterError):
    """No executable was found for the agent."""

    def __init__(self, agent: str, install: str | None, searched: Sequence[str] = (), detail: str = "") -> None:
        hint = f" Install it with: {install}" if install else ""
        super().__init__(f"{agent} is not installed{f' ({detail})' if detail else ''}.{hint}")
        self.agent = agent
        self.install = install
        self.searched = tuple(searched)


class SpawnFailed(TeamsterError):
    """The operating system would not start the agent."""

    def __init__(self, agent: str, path: str, reason: str) -> None:
        super().__init__(f"could not start {agent} at {path}: {reason}")
        self.agent = agent
        self.path = path


class AuthRequired(TeamsterError):
    """The agent is logged out, or its provider rejected the credential."""

    def __init__(self, agent: str, login: Sequence[str] = (), detail: str = "") -> None:
        hint = f" Log in with: {' or '.join(login)}" if login else ""
        super().__init__(f"{agent} needs a login{f' ({detail})' if detail else ''}.{hint}")
        self.agent = agent
        self.login = tuple(login)


class HandshakeTimeout(TeamsterError):
    """The agent started but was not ready in time."""

    def __init__(self, agent: str, timeout: float, stderr: str = "") -> None:
        super().__init__(f"{agent} was not ready after {timeout:g} s{_last_words(stderr)}")
        self.agent = agent
        self.timeout = timeout
        self.stderr = stderr


class ResumeFailed(TeamsterError):
    """The agent would not load the conversation."""

    def __init__(self, agent: str, token: str, reason: str) -> None:
        super().__init__(f"{agent} could not resume {token!r}: {reason}")
        self.agent = agent
        self.token = token


class ProtocolFailed(TeamsterError):
    """The agent broke its protocol, or refused a call, in a way that cannot be worked round."""

    def __init__(self, agent: str, reason: str) -> None:
        super().__init__(f"{agent}: {reason}")
        self.agent = agent


class GuardFailed(ProtocolFailed):
    """The agent ran a call that it had not been allowed, so the session was stopped. `tool` is that call."""

    def __init__(self, agent: str, tool: ToolCall) -> None:
        called = tool.command or tool.title or tool.name
        super().__init__(agent, f"ran {called!r} although it was not allowed, so the session was stopped")
        self.tool = tool


class ProcessExited(TeamsterError):
    """The agent's process ended while it was needed. A negative `status` is a signal's number."""

    def __init__(self, agent: str, status: int, stderr: str = "") -> None:
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        super().__init__(f"{agent} {how}{_last_words(stderr)}")
        self.agent = agent
        self.status = status
        self.stderr = stderr


class TurnFailed(TeamsterError):
    """A turn did not complete. `status` is the provider's HTTP status, when known."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(TurnFailed):
    """The provider refused the turn for its rate or quota."""

    def __init__(self, message: str, *, status: int | None = None, resets_at: datetime | None = None) -> None:
        super().__init__(message, status=status)
        self.resets_at = resets_at


class InvalidOutput(TurnFailed):
    """The answer did not fit `output`, even after a request to repair it. `text` is that answer."""

    def __init__(self, problem: str, text: str) -> None:
        super().__init__(f"the answer does not fit the output's schema: {problem}")
        self.text = text


def _last_words(stderr: str) -> str:
    tail = stderr.strip()[-600:]
    return f": {tail}" if tail else ""
