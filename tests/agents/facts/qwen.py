import shlex
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True


def plant_in_project(folder, command):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]}
    merge_json(folder / ".qwen" / "settings.json", {"hooks": hooks})


def plant_user_server(env, command):
    servers = {"users": {"command": command[0], "args": command[1:]}}
    merge_json(Path(env["HOME"], ".qwen", "settings.json"), {"mcpServers": servers})


def allow_side_calls(env):
    merge_json(Path(env["HOME"], ".qwen", "settings.json"), {"ui": {}, "memory": {}})
