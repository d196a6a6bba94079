"""The way to an agent on another machine, or in a container."""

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
    """A command prefix that runs the rest of its line elsewhere, with stdin and stdout connected and no terminal."""

    command: tuple[str, ...]
    shell: bool
    """The other side joins the words and gives them to a shell, as ssh does, so they must be quoted."""
    name: str
    """What errors and a stored session's `host` call the place. By default it is the command."""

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
        """OpenSSH to `[user@]host`, or to an alias. `options` are its own, such as `"-p", "22"`."""
        destination = checked("destination", as_name, destination)
        if destination.startswith("-"):
            message = f"destination: {destination!r} is an option; give the destination first"
            raise InvalidConfiguration(message, option="destination")
        settings = (f"-o{setting}" for setting in _SSH_SETTINGS)  # last, since ssh keeps the first value that it meets
        command = ["ssh", *options, *settings, "-T", "--", destination]
        return cls(command, shell=True, name=f"ssh {destination}" if name is None else name)
