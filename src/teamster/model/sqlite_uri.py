"""Names a database file to SQLite."""

import os
from pathlib import PurePath
from urllib.parse import quote


def sqlite_uri(path: PurePath) -> str:
    """The URI of a full path. SQLite refuses a host, so that of a Windows share stays in the path."""
    name = quote(os.fsencode(path.as_posix()), "/:")
    return f"file://{name}" if name.startswith("/") else f"file:///{name}"
