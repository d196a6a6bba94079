"""Small steps on a project's files. Paths are relative to the project, with forward slashes."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from teamster.model.errors import TeamsterError


class Damaged(TeamsterError):
    """One of teamster's own files cannot be parsed."""


def parents(path: str) -> Iterator[str]:
    """The folders above a path, the nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def within(path: str, names: Collection[str]) -> bool:
    return path in names or any(parent in names for parent in parents(path))


def status_of(path: str | Path) -> os.stat_result | None:
    """Of the path itself, even if it is a link. None if nothing can be seen there."""
    with suppress(OSError, ValueError):
        return os.lstat(path)
    return None


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def behind_link(root: Path, path: str) -> bool:
    return any(os.path.islink(root / parent) for parent in parents(path))


def leaves(root: Path, path: str) -> Iterator[str]:
    """The path itself, or for a folder all that it holds apart from folders."""
    if is_folder(root / path):
        for name in os.listdir(root / path):
            yield from leaves(root, f"{path}/{name}" if path else name)
    elif os.path.lexists(root / path):
        yield path


def in_the_way(root: Path, path: str) -> list[str]:
    """What must be removed before a file can be made at `path`."""
    for parent in reversed(list(parents(path))):
        if not is_folder(root / parent):
            return list(leaves(root, parent))
    return list(leaves(root, path))


def make_room(path: Path) -> None:
    """Makes the folders above `path`, and removes empty folders in its place."""
    if is_folder(path):
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a name to write to, which then replaces `path`. That never goes through a link or leaves half a file."""
    make_room(path)
    # The name is the same each time, so that a second attempt clears up after one that was killed.
    draft = path.with_name(f".teamster-{digest(path.name)}")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(*values: object) -> str:
    """A file name that stands for these values."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


# The standard json, because file names that are not UTF-8 hold surrogates.
def write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_bytes(json.dumps(value).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Damaged(f"the checkpoint file {path} is damaged: {error}") from error


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Raises an error of the operating system as one of teamster's."""
    try:
        yield
    except OSError as error:
        raise TeamsterError(f"{what} failed: {error}") from error
