"""Writes the agents' settings files in a scratch home."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from teamster.testing.scripted_model.request import Json


def write(path: Path, content: str | Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")


def create(path: Path, content: str | Json) -> None:
    """Writes the file unless it exists, so that later changes by the agent or the test stay."""
    if not path.exists():
        write(path, content)


def append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def prepend(path: Path, text: str) -> None:
    """For top-level TOML keys, which must come before the first table."""
    write(path, text + path.read_text("utf-8").removeprefix(text))


def merge(path: Path, settings: Json) -> None:
    """Merges `settings` into a JSON file, which need not exist."""
    create(path, {})
    write(path, _merged(json.loads(path.read_bytes()), settings))


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new


def command_hooks(event: str, line: str) -> Json:
    """A hook in Claude Code's format, which several agents have copied."""
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": line}]}]}}


def stdio_server(command: Sequence[str]) -> Json:
    return {"command": command[0], "args": list(command[1:])}


def toml_server(name: str, command: Sequence[str]) -> str:
    pairs = "".join(f"{key} = {json.dumps(value)}\n" for key, value in stdio_server(command).items())
    return f"\n[mcp_servers.{name}]\n{pairs}"


def js_plugin(export: str, line: str) -> str:
    """A plugin's source. In `export`, `run` is a function that runs the shell line and logs its output."""
    run = f"const run = async () => console.log(execSync({json.dumps(line)}).toString())"
    return f'import {{ execSync }} from "node:child_process"\n{run}\n{export}\n'
