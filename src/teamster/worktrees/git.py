"""Runs git for worktrees, with the user's configuration but none of the hooks."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from teamster.model.errors import TeamsterError, UnsupportedFeature
from teamster.store.git import APART_FROM_CTRL_C, find_git, without_hooks

_SETTINGS = (
    "core.longpaths=true",  # for Windows, where a worktree's paths are longer than those of the user's checkout
    "core.fsmonitor=",
    "gc.auto=0",
    "core.ignoreStat=false",  # it would hide every edit
    "core.safecrlf=false",  # it would refuse the work for its line ends
)
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|INDEX_FILE|PREFIX|NAMESPACE|\w*OBJECT_DIRECTOR\w+|\w+_PATHSPECS)"
)
_TIMEOUT_SECONDS = 3600


class GitFailed(TeamsterError):
    """Git gave an error, or did not finish."""


def foreign_variables() -> list[str]:
    """Those that are set when the host runs in a git hook. They would lead every git to that hook's repository."""
    return list(filter(_OF_ANOTHER_REPOSITORY.fullmatch, os.environ))


def start_git(folder: Path, *args: str, env: Mapping[str, str] | None = None) -> "subprocess.Popen[bytes]":
    # Most commands run in a git folder. Only the search for one is left to the user's `safe.bareRepository`.
    settings = _SETTINGS if "--git-common-dir" in args else (*_SETTINGS, "safe.bareRepository=all")
    if (program := find_git(str(folder))) is None:
        raise UnsupportedFeature("this machine", "worktrees", "they need git, which is not on PATH")
    no_hooks = without_hooks(program)  # a project may keep its hooks among its files, where an agent can edit them
    kept = {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)}
    try:
        return subprocess.Popen(
            [program, *(word for each in (no_hooks, *settings) for word in ("-c", each)), *args],
            cwd=folder,
            env={**kept, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not cut short the saving of work
            creationflags=APART_FROM_CTRL_C,
        )
    except OSError as error:
        raise GitFailed(f"could not run git in {folder}: {error}") from error


def git(folder: Path, *args: str, feed: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """The command's output. Raises `GitFailed`."""
    with start_git(folder, *args, env=env) as process:
        try:
            output, errors = process.communicate(feed, _TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise GitFailed(f"git {args[0]} did not finish within an hour") from None
    if process.returncode:
        raise GitFailed(f"git {args[0]} failed: {errors.decode(errors='replace').strip()}")
    return output


def git_text(folder: Path, *args: str, feed: bytes = b"", env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(git(folder, *args, feed=feed, env=env)).removesuffix("\n")


def as_paths(listing: bytes) -> list[str]:
    """The output of a command with `-z`."""
    return os.fsdecode(listing).split("\0")[:-1]


def as_listing(paths: list[str]) -> bytes:
    """The input of a command with `-z`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))
