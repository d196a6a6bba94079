"""A conversation as messages, in the same form whichever agents took part."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from teamster.model.tools import ToolCall


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SUMMARY = "summary"
    """From a compaction. For the agent it stands in for all the messages before it."""


@dataclass(frozen=True, slots=True)
class HistoryMessage:
    role: Role
    text: str = ""
    """For a tool, its title."""
    turn_id: str | None = None
    tool: ToolCall | None = None
