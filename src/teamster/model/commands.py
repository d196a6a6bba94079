"""Slash commands that the application carries out."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from teamster.model.errors import InvalidConfiguration
from teamster.model.hooks import Rewrite
from teamster.model.values import as_text, checked

if TYPE_CHECKING:
    from teamster.engine.session import Session

CommandResult = str | Rewrite | None
"""Text to show as `CommandOutput`, or a prompt to send to the agent in the command's place."""


@dataclass(frozen=True, slots=True)
class Command:
    """A slash command that the application carries out. Raises `InvalidConfiguration` for a bad field."""

    name: str
    """One word, without the slash."""
    function: Callable[[Session, str], CommandResult | Awaitable[CommandResult]]
    """A plain or async function of the session and the text after the name.

    It returns text to show, a `Rewrite` with a prompt to send to the agent instead, or None.
    """
    description: str = ""
    """What the command does, for `/help`."""
    argument_hint: str = ""
    """The arguments to display after the name, such as `[file]`."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[^\s/]+", self.name):
            raise InvalidConfiguration(
                f"a command's name is one word with no slash, unlike {self.name!r}", option="commands"
            )
        if not callable(self.function):
            raise InvalidConfiguration(f"the function of /{self.name} cannot be called", option="commands")
        checked("description", as_text, self.description)
        checked("argument_hint", as_text, self.argument_hint)
