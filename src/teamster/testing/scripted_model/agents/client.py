"""What the scripted model must know about an agent that calls it."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    def personalise(self, env: Mapping[str, str], hook: str) -> None:
        """Add to the user's settings: the shell line `hook` as a hook, and rules that allow `git status`."""

    @abstractmethod
    def add_server(self, env: Mapping[str, str], name: str, command: Sequence[str]) -> None:
        """Add an MCP server that runs `command` to the user's settings."""

    @abstractmethod
    def side_answer(self, conversation: Conversation) -> str | None:
        """The answer to a request that is the agent's own business. None for a real turn."""


def write_settings(path: Path, settings: Json) -> None:
    """Write once, so that what the agent or the test changes later stays."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings, indent=2), encoding="utf-8")


def add_settings(path: Path, settings: Json) -> None:
    """Merge `settings` into a JSON file, which need not exist."""
    write_settings(path, {})
    path.write_text(json.dumps(_merged(json.loads(path.read_bytes()), settings), indent=2), encoding="utf-8")


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new


def command_hooks(event: str, line: str) -> Json:
    """Claude Code's form of a hook, which several agents have copied."""
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": line}]}]}}


def stdio_server(command: Sequence[str]) -> Json:
    return {"command": command[0], "args": list(command[1:])}


def add_toml_server(path: Path, name: str, command: Sequence[str]) -> None:
    pairs = "".join(f"{key} = {json.dumps(value)}\n" for key, value in stdio_server(command).items())
    with path.open("a", encoding="utf-8") as settings:
        settings.write(f"\n[mcp_servers.{name}]\n{pairs}")


def write_script(path: Path, export: str, line: str) -> None:
    """A JavaScript plugin. In `export`, `run` is a function that runs the shell line and logs what it prints."""
    run = f"const run = async () => console.log(execSync({json.dumps(line)}).toString())"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'import {{ execSync }} from "node:child_process"\n{run}\n{export}\n', encoding="utf-8")
