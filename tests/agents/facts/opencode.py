from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = False  # it has free models


def plant_in_project(folder, command):
    merge_json(folder / "opencode.json", {"mcp": {"projects": {"type": "local", "command": command}}})


def plant_user_server(env, command):
    settings = Path(env["XDG_CONFIG_HOME"], "opencode", "opencode.json")
    merge_json(settings, {"mcp": {"planted": {"type": "local", "command": command}}})
