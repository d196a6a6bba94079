"""A policy's answer. The rules themselves are in `control`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, runtime_checkable

from teamster.model.tools import ToolCall, ToolKind


class Decision(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision | None
    """None leaves the call to the permission mode."""
    rule: str | None = None
    """None when no rule decided, as when the backstop asks."""
    reason: str = ""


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
        """The kinds that an agent must show us for the deny rules to hold."""

    def check(self, tool: ToolCall, cwd: str | os.PathLike[str] = ".") -> Verdict: ...
