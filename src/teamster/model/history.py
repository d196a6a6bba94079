"""A conversation as messages, in the same form whichever agents took part."""

from datetime import datetime
from enum import StrEnum

from teamster.model.dataclass import dataclass
from teamster.model.tools import ToolCall


class Role(StrEnum):
    """Who or what a `HistoryMessage` came from."""

    USER = "user"
    """A prompt."""
    ASSISTANT = "assistant"
    """The agent's text."""
    TOOL = "tool"
    """A tool call and its result."""
    SUMMARY = "summary"
    """The summary from a compaction. For the agent, it replaces all earlier messages."""


@dataclass(frozen=True, slots=True)
class HistoryMessage:
    """One message of a conversation, in the same form for every agent."""

    role: Role
    """Who or what the message came from."""
    text: str = ""
    """The message's text. For a tool call, the call's title."""
    turn_id: str | None = None
    """The id of the turn that the message belongs to."""
    tool: ToolCall | None = None
    """The call, if the role is `tool`."""


@dataclass(frozen=True, slots=True)
class SavedConversation:
    """A conversation that an agent has saved itself, whoever started it."""

    agent: str
    """The agent's id."""
    resume_token: str
    """The token for `open(resume=...)` and `Runtime.read_conversation`."""
    title: str
    """The agent's name for the conversation, or else the start of its first prompt, on one line."""
    cwd: str
    """The folder in which the agent worked. Empty if the agent does not say."""
    updated_at: datetime
    """When the conversation last changed, in UTC."""
