"""File helpers for checkpoints and backups. Paths are relative to the project, with forward slashes."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from teamster.model.errors import TeamsterError
from teamster.store.removing import is_link, remove_file, replace_file


class Damaged(TeamsterError):
    """One of teamster's own files cannot be parsed."""


def parents(path: str) -> Iterator[str]:
    """The folders above a path, the nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def within(path: str, names: Collection[str]) -> bool:
    return path in names or any(parent in names for parent in parents(path))


def real_path(path: Path) -> Path:
    """On Windows, `resolve` adds a prefix that git cannot read if another thread makes the folders meanwhile."""
    real = path.resolve()
    return Path(str(real).removeprefix("\\\\?\\")) if real.drive.endswith(":") else real


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_link(path)


def behind_link(root: Path, path: str) -> bool:
    return any(is_link(root / parent) for parent in parents(path))


def is_real_folder(root: Path, path: str) -> bool:
    return is_folder(root / path) and not behind_link(root, path)


def old_spellings(root: Path, paths: Collection[str]) -> set[str]:
    """Where names ignore case, a file renamed from a to A still answers to a. Such names of others among `paths`."""
    counts = Counter(map(str.casefold, paths))
    if len(counts) == len(paths):
        return set()
    # git on macOS composes the accents in a name, and the disk may not.
    listing = cache(lambda folder: {normalize("NFC", name) for name in os.listdir(folder)})
    found = set()
    for path in paths:
        with suppress(OSError):
            if counts[path.casefold()] > 1 and os.path.lexists(root / path):
                places = (root / each for each in (path, *parents(path)))
                if any(normalize("NFC", place.name) not in listing(place.parent) for place in places):
                    found.add(path)
    return found


def leaves(root: Path, path: str) -> Iterator[str]:
    """Every file and link at or below `path`."""
    if is_folder(root / path):
        for name in os.listdir(root / path):
            yield from leaves(root, f"{path}/{name}" if path else name)
    elif os.path.lexists(root / path):
        yield path


def in_the_way(root: Path, path: str) -> list[str]:
    """The files and links that must be removed before a file can be created at `path`."""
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
    """Yields a temporary name that replaces `path` afterwards, so no write follows a link or leaves half a file."""
    make_room(path)
    # The name is the same each time, so that a second attempt clears up after one that was killed.
    draft = path.with_name(f".teamster-{digest(path.name)}")
    remove_file(draft, missing_ok=True)
    try:
        yield draft
        replace_file(draft, path)
    finally:
        remove_file(draft, missing_ok=True)


def digest(*values: object) -> str:
    """A hash of the values, for use as a file name."""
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
def wrap_os_errors(what: str) -> Iterator[None]:
    """Turns an `OSError` into a `TeamsterError` that says `what` failed."""
    try:
        yield
    except OSError as error:
        raise TeamsterError(f"{what} failed: {error}") from error
