"""What an agent sent to the model, in no vendor's shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["user", "assistant", "tool", "system"]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One call that an agent made to the scripted model."""

    agent: str
    model: str
    system: str = field(repr=False)
    messages: list[tuple[str, str]] = field(repr=False)
    """(role, text) for each piece of text. The role is "user", "assistant", "system", or "tool" for a tool result."""
    prompt: str
    """The latest prompt from the user, without what the agent adds to it."""
    tools: list[str] = field(repr=False)
    images: int
    side: bool
    """The agent's own business, such as a title or a token count, which the script does not answer."""
    body: Json = field(repr=False)

    @property
    def text(self) -> str:
        """All the text of `system` and `messages`."""
        return "\n".join([self.system, *(text for _, text in self.messages)])


@dataclass(frozen=True, slots=True)
class Entry:
    """One piece of the conversation."""

    role: Role
    text: str
    call_id: str = ""
    """The call that a tool result answers."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """A request, as a vendor's module reads it."""

    model: str
    system: str
    entries: tuple[Entry, ...]
    tools: list[str]
    images: int
    streamed: bool
    body: Json
    token_count: Json | None = None
    """The whole answer, if the request only counts tokens."""

    @property
    def text(self) -> str:
        return "\n".join(entry.text for entry in self.entries)

    @property
    def last_user_text(self) -> str:
        return next((entry.text for entry in reversed(self.entries) if entry.role == "user"), "")
