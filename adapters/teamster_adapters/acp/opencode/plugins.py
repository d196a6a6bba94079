"""Keeping plugins out. At the first prompt opencode imports those of its settings folder and of the session's folder,
whatever `OPENCODE_PURE` and `OPENCODE_DISABLE_PROJECT_CONFIG` say."""

from __future__ import annotations

import re
from pathlib import Path

from teamster.wire.adapter import Link

_INSTALLED = '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}'
_NAMES_PLUGINS = re.compile(rb'"plugins?"|\\u00[67]')  # an escape could spell the key too


def empty_folder(link: Link) -> Path:
    """To stand for both folders. It looks as if opencode had already installed its package there."""
    link.private_file("empty/node_modules/.keep", "")
    return link.private_file("empty/package-lock.json", _INSTALLED).parent


def in_project(cwd: Path, home: str | None) -> Path | None:
    """A file of the project's that is, or may name, a plugin."""
    for folder in (cwd, *cwd.parents):
        places = [folder] if home and folder == Path(home) else [folder, folder / ".opencode"]
        for file in (place / name for place in places for name in ("opencode.json", "opencode.jsonc")):
            if file.is_file() and _NAMES_PLUGINS.search(file.read_bytes()):
                return file
        for place in places[1:]:
            for file in (*place.glob("plugin/*.[jt]s"), *place.glob("plugins/*.[jt]s")):
                return file
        if (folder / ".git").exists():
            break
    return None
