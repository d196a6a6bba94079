"""Gemini starts MCP servers only in a folder that it trusts, and there it also loads the project's own settings."""

from __future__ import annotations

from pathlib import Path


def project_settings_in(cwd: Path, home: str) -> Path | None:
    """A file or folder that trust would bring into force. Those in `home` are the user's own."""
    users = Path(home).resolve()
    for folder in (cwd, *cwd.parents):
        names = (".gemini" if folder == cwd else ".gemini/.env", ".env")
        if folder != users and (found := [folder / name for name in names if (folder / name).exists()]):
            return found[0]
    return None
