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
    """`/name args` calls `function(session, args)`, which is plain or async."""

    name: str
    function: Callable[[Session, str], CommandResult | Awaitable[CommandResult]]
    description: str = ""
    argument_hint: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[^\s/]+", self.name):
            raise InvalidConfiguration(
                f"a command's name is one word with no slash, unlike {self.name!r}", option="commands"
            )
        if not callable(self.function):
            raise InvalidConfiguration(f"the function of /{self.name} cannot be called", option="commands")
        checked("description", as_text, self.description)
        checked("argument_hint", as_text, self.argument_hint)
