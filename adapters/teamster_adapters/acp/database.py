"""Reads the SQLite database in which an agent saves its conversations."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import anyio

from teamster.model.errors import ProtocolFailed
from teamster.model.sqlite_uri import sqlite_uri

_Value = TypeVar("_Value")


async def read_database(agent: str, path: Path, read: Callable[[sqlite3.Connection], _Value]) -> _Value | None:
    """Runs `read` in a thread, on one snapshot. None if there is no database yet. Raises `ProtocolFailed`."""

    def run() -> _Value | None:
        if not path.is_file():
            return None
        with closing(sqlite3.connect(f"{sqlite_uri(path)}?mode=ro", uri=True)) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            database.execute("BEGIN")
            return read(database)

    try:
        return await anyio.to_thread.run_sync(run)
    except (OSError, sqlite3.Error, TypeError, ValueError, OverflowError) as error:  # a column may hold any value
        raise ProtocolFailed(agent, f"keeps its conversations in {path}, which cannot be read: {error}") from error
