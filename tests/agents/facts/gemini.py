import shlex
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True


def plant_in_project(folder, command):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]}
    servers = {"planted": {"command": command[0], "args": command[1:]}}
    merge_json(folder / ".gemini" / "settings.json", {"hooks": hooks, "mcpServers": servers})


def plant_user_server(env, command):
    servers = {"users": {"command": command[0], "args": command[1:]}}
    merge_json(Path(env["HOME"], ".gemini", "settings.json"), {"mcpServers": servers})


def allow_side_calls(env):
    merge_json(Path(env["HOME"], ".gemini", "settings.json"), {"model": {"name": "auto"}})
