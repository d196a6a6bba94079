"""An agent's request to the model, independent of any vendor's format."""

from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["user", "assistant", "tool", "system"]


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One call that an agent made to the scripted model."""

    agent: str
    """The id of the agent that made the call."""
    model: str
    """The model's name, as the agent sent it."""
    system: str = field(repr=False)
    """The system prompt."""
    messages: list[tuple[str, str]] = field(repr=False)
    """(role, text) for each piece of text. The role is "user", "assistant", "system", or "tool" for a tool result."""
    prompt: str
    """The user's latest prompt, without the text that the agent adds."""
    tools: list[str] = field(repr=False)
    """The names of the tools that the agent offered to the model."""
    images: int
    """The number of images in the request."""
    side: bool
    """True for a call outside any turn, as for a title or a token count. The script does not answer these."""
    body: Json = field(repr=False)
    """The request's JSON, in the vendor's format."""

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
    """For a tool result, the id of its call."""


@dataclass(slots=True)
class Conversation:
    """A request, as `Api.read` parses it."""

    body: Json
    model: str
    streamed: bool
    system: str = ""
    entries: list[Entry] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    images: int = 0
    token_count: Json | None = None
    """The response's body, if the request only counts tokens."""

    @property
    def text(self) -> str:
        return "\n".join(entry.text for entry in self.entries)

    @property
    def last_user_text(self) -> str:
        return next((entry.text for entry in reversed(self.entries) if entry.role == "user"), "")
