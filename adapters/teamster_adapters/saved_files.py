"""Reads the files in which agents save their conversations. All but the first three functions belong in a thread."""

import logging
import os
import stat
from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from teamster.model.errors import ResumeFailed, UnsupportedFeature
from teamster.model.history import SavedConversation
from teamster.wire.adapter import Adapter
from teamster.wire.framing import Frame, parse

ONLY_AN_IMAGE = "[Image]"
"""The text of a prompt that has a picture and no words."""

_log = logging.getLogger("teamster")
_GLANCE_BYTES = 64 * 1024
_HEAD_BYTES = 16 * 1024 * 1024  # a first prompt may hold pictures


def environment(adapter: Adapter) -> dict[str, str]:
    """The variables that the agent would get. Raises `UnsupportedFeature` if its files are on another machine."""
    if adapter.options.launcher:
        raise UnsupportedFeature(adapter.agent.id, "conversations", "its files cannot be read behind a launcher")
    merged = {**adapter.link.env, **adapter.environment()}
    return {name: value for name, value in merged.items() if value is not None}


def user_home(env: Mapping[str, str | None]) -> Path:
    """Agents on Windows ignore `HOME`, though Git Bash sets it."""
    return Path(env.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())


def agent_home(adapter: Adapter, variable: str, default: str) -> Path:
    """The folder that `variable` names, or else `default` in the user's home. Raises as `environment` does."""
    env = environment(adapter)
    return adapter.options.cwd / env[variable] if env.get(variable) else user_home(env) / default


def _open(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):  # to open a pipe would block the thread for good
        raise OSError(f"{path} is not a regular file")
    return path.open("rb")


def contents(path: Path) -> bytes:
    """The whole of a small file. Raises `OSError`."""
    with _open(path) as file:
        return file.read()


def records(path: Path) -> Iterator[Frame]:
    """Each JSON object on a line of its own. A damaged or unfinished line is left out. Raises `OSError`."""
    with _open(path) as file:
        yield from filter(None, map(parse, file))


def head(path: Path, size: int = _HEAD_BYTES) -> Iterator[Frame]:
    """The `records` within the first `size` bytes. It reads only as far as the caller iterates."""
    with _open(path) as file:
        while size > 0 and (line := file.readline(size)):
            size -= len(line)
            if record := parse(line):
                yield record


def tail(path: Path, size: int = _GLANCE_BYTES) -> list[Frame]:
    """The `records` within the last `size` bytes, in the file's order."""
    with _open(path) as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - size - 1, 0))
        lines = file.read(size + 1).split(b"\n")
    return list(filter(None, map(parse, lines[1:] if start else lines)))


def newest_first(paths: Iterable[Path]) -> list[tuple[Path, datetime]]:
    """The regular files among `paths`, each with the time of its last change."""
    found = []
    for path in paths:
        try:
            status = path.stat()
        except OSError:  # removed meanwhile, or a link to nothing
            continue
        if stat.S_ISREG(status.st_mode):
            found.append((status.st_mtime, path))
    return [(path, datetime.fromtimestamp(changed, UTC)) for changed, path in sorted(found, reverse=True)]


def latest(
    paths: Iterable[Path], describe: Callable[[Path, datetime], SavedConversation | None], limit: int
) -> list[SavedConversation]:
    """Describes the newest files until it has the `limit` latest conversations.

    `describe` gives None for one to leave out. It may date one before its file's last change, but not after.
    """
    found: dict[str, SavedConversation] = {}
    times: list[datetime] = []
    for path, changed in newest_first(paths):
        if len(times) >= limit and changed <= times[-limit]:
            break
        try:
            if (conversation := describe(path, changed)) and conversation.resume_token not in found:
                found[conversation.resume_token] = conversation
                insort(times, conversation.updated_at)
        except OSError as error:
            _log.warning("a conversation is left out: %s", error)
    return sorted(found.values(), key=lambda each: each.updated_at, reverse=True)[:limit]


def newest_records(agent: str, token: str, paths: Iterable[Path]) -> list[Frame]:
    """The `records` of the newest of the files that may hold the conversation `token`. Raises `ResumeFailed`."""
    try:
        for path, _ in newest_first(paths):
            return list(records(path))
    except OSError as error:
        raise ResumeFailed(agent, token, f"its file cannot be read: {error}") from error
    raise ResumeFailed(agent, token, "it has saved no such conversation")


def same_folder(saved: str, cwd: Path | None) -> bool:
    """Whether a conversation that ran in `saved` belongs in the list for `cwd`, where None stands for any folder."""
    return cwd is None or type(cwd)(saved.removeprefix("\\\\?\\")) == cwd  # as Rust resolves a path on Windows
