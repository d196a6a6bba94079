"""A policy's answer. The rules themselves are in `control`."""

import os
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, runtime_checkable

from teamster.model.tools import ToolCall, ToolKind


class Decision(StrEnum):
    """What a policy decides about a tool call."""

    ALLOW = "allow"
    """The call runs without a request."""
    ASK = "ask"
    """The application is asked, even if the permission mode would allow the call."""
    DENY = "deny"
    """The call is refused."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The result of `Policy.check`."""

    decision: Decision | None
    """The decision. None leaves the call to the permission mode."""
    rule: str | None = None
    """The rule that decided. None if no rule did, as when the backstop asks about a destructive command."""
    reason: str = ""
    """An explanation to show to a person or to the model."""


@runtime_checkable
class PolicyLike(Protocol):
    """What a session needs of a `Policy`."""

    @property
    def allow(self) -> tuple[str, ...]: ...

    @property
    def ask(self) -> tuple[str, ...]: ...

    @property
    def deny(self) -> tuple[str, ...]: ...

    @property
    def best_effort(self) -> bool: ...

    @property
    def denied_kinds(self) -> frozenset[ToolKind]:
        """The tool kinds that teamster must be able to check for the deny rules to hold."""

    def check(self, tool: ToolCall, cwd: str | os.PathLike[str] = ".") -> Verdict: ...
