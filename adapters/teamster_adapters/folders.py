"""Commands that an agent runs in a folder of their own."""

from __future__ import annotations

import shlex


def in_folder(folder: str, command: str) -> str:
    """The line says so, or rules would resolve its paths against the wrong one. `&&` would not reach past a `&`."""
    return f"cd {shlex.quote(folder)}; {command}"
