"""The command line that starts an executable, with no shell."""

from __future__ import annotations

import re
from pathlib import Path


def command_for(path: Path) -> list[str]:
    """The argv that starts `path`. For npm's `.cmd` shim, its target, since cmd.exe would parse the arguments again."""
    if path.suffix.lower() not in (".cmd", ".bat"):
        return [str(path)]
    targets = re.findall(r'"%~?dp0%?\\([^"]+)"\s+%\*', path.read_text(errors="replace"))
    if not targets:
        raise OSError("it is a batch file but not an npm shim; give the program that it starts instead")
    target = path.parent.joinpath(*targets[-1].split("\\"))
    if target.suffix.lower() == ".exe":
        return [str(target)]
    node = path.with_name("node.exe")
    return [str(node) if node.exists() else "node", str(target)]
