"""What the scripted model must know about an agent that calls it."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from teamster.testing.scripted_model.apis.api import Api
from teamster.testing.scripted_model.request import Conversation, Json
from teamster.testing.steps import CallTool, Say, ToolStep

TITLE = "Scripted session"
SUMMARY = "Scripted summary of the conversation."


@dataclass(frozen=True, slots=True)
class Setup:
    home: Path
    url: str
    key: str | None
    """None when the agent is to be logged out."""
    retries: bool


class Client(ABC):
    id: str
    api: Api
    injected: re.Pattern[str]
    """Matches what the agent itself writes in the user's name."""
    models: tuple[str, str]
    """Two values of its `model` setting. Each holds the name that it sends to the provider."""
    slash_command = ""
    """A harmless one that it always has."""
    has_subscriptions = False
    """Whether it reports quotas when it is logged in to an account."""
    response_headers: tuple[tuple[str, str], ...] = ()
    """Sent with each streamed reply."""
    session_header = ""
    """The header that names the session, for an agent that keeps a failed prompt in its history."""
    listed_models: tuple[str, ...] = ()
    """The answer to `GET /v1/models`, for an agent that offers only what its provider lists."""
    joins_prompts = False
    """Whether it sends a prompt that got no answer again, as the first paragraph of the next one."""

    @abstractmethod
    def configure(self, setup: Setup) -> dict[str, str | None]:
        """Write the settings, and return the environment. The home is shared, so the URL and key stay out of it."""

    @abstractmethod
    def calls(self, step: ToolStep, conversation: Conversation) -> Sequence[Say | CallTool] | None:
        """What the model does to carry out `step` with this agent's tools, or None if it has none for that.

        `conversation` is the request that began the turn. A file's step has its full path by now.
        """

    def structured(self, value: object, conversation: Conversation) -> Sequence[Say | CallTool]:
        """How the model gives `value` as its structured answer."""
        return [Say(json.dumps(value))]

    def allow_everything(self, home: Path) -> None:  # noqa: B027 (optional)
        """Write user settings under which the agent would run any command and edit unasked, if it has such."""

    @abstractmethod
    def add_user_settings(self, env: Mapping[str, str], hook: str, name: str, server: Sequence[str]) -> None:
        """Adds the shell line `hook` as a hook, rules that allow `git status`, and the MCP server `name`."""

    @abstractmethod
    def side_answer(self, conversation: Conversation) -> str | None:
        """The answer to a request that is the agent's own business. None for a real turn."""


def multiple_choice(question: str, choices: Sequence[str]) -> Json:
    """A question in the format that most agents' tools share."""
    return {"question": question, "options": [{"label": choice, "description": choice} for choice in choices]}
