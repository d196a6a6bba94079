"""What the scripted model must know about an agent that calls it."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from teamster.testing.scripted_model.apis.api import Api
from teamster.testing.scripted_model.request import Conversation, Json

TITLE = "Scripted session"
SUMMARY = "Scripted summary of the conversation."

ToolUse = tuple[str, Json]
"""A tool's name and its input."""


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
    session_header = ""
    """The header that names the session, for an agent that keeps a failed prompt in its history."""

    @abstractmethod
    def configure(self, setup: Setup) -> dict[str, str | None]:
        """Write the settings, and return the environment. The home is shared, so the URL and key stay out of it."""

    @abstractmethod
    def run_command(self, command: str) -> ToolUse: ...

    @abstractmethod
    def write_file(self, path: str, content: str) -> ToolUse: ...

    @abstractmethod
    def side_answer(self, conversation: Conversation) -> str | None:
        """The answer to a request that is the agent's own business. None for a real turn."""


def write_settings(path: Path, settings: Json) -> None:
    """Write once, so that what the agent or the test changes later stays."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings, indent=2), encoding="utf-8")
