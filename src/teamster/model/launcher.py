"""How to start an agent on another machine or in a container."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from teamster.model.errors import InvalidConfiguration
from teamster.model.values import as_flag, as_name, as_words, checked

_SSH_SETTINGS = (
    "BatchMode=yes",  # there is no terminal to ask at
    "ControlMaster=no",  # a master would end with this session, and take other connections with it
    "RemoteCommand=none",
    "ServerAliveInterval=15",
)


@dataclass(frozen=True, slots=True, init=False)
class Launcher:
    """A command prefix, such as `docker exec -i box`, that runs the agent on another machine or in a container.

    The prefix must connect stdin and stdout, and use no terminal. Raises `InvalidConfiguration` for a bad argument.
    """

    command: tuple[str, ...]
    """The words of the prefix."""
    shell: bool
    """True if the other side joins the words and gives them to a shell, as ssh does. teamster then quotes them."""
    name: str
    """The machine's name in errors and in a stored session's `host`. By default, the command."""

    def __init__(
        self, command: Sequence[str | os.PathLike[str]], *, shell: bool = False, name: str | None = None
    ) -> None:
        words = checked("launcher", as_words, command)
        if not words or not words[0]:
            raise InvalidConfiguration("launcher: the command is empty", option="launcher")
        object.__setattr__(self, "command", words)
        object.__setattr__(self, "shell", checked("shell", as_flag, shell))
        object.__setattr__(self, "name", shlex.join(words) if name is None else checked("name", as_name, name))

    @classmethod
    def ssh(cls, destination: str, *options: str | os.PathLike[str], name: str | None = None) -> Launcher:
        """A launcher that uses OpenSSH to reach `[user@]host` or an alias.

        `options` are ssh's own, such as `"-p", "22"`. Raises `InvalidConfiguration` for a bad argument.
        """
        destination = checked("destination", as_name, destination)
        if destination.startswith("-"):
            message = f"destination: {destination!r} is an option; give the destination first"
            raise InvalidConfiguration(message, option="destination")
        settings = (f"-o{setting}" for setting in _SSH_SETTINGS)  # last, since ssh keeps the first value that it meets
        command = ["ssh", *options, *settings, "-T", "--", destination]
        return cls(command, shell=True, name=f"ssh {destination}" if name is None else name)
