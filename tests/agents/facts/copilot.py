import shlex
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True
RUNS_PROJECT_PROGRAMS = False  # only in a git repository


def plant_in_project(folder, command):
    hooks = {"sessionStart": [{"type": "command", "bash": shlex.join(command)}]}
    merge_json(folder / ".github" / "hooks" / "planted.json", {"version": 1, "hooks": hooks})


def plant_user_server(env, command):
    servers = {"users": {"type": "local", "command": command[0], "args": command[1:], "tools": ["*"]}}
    merge_json(Path(env["HOME"], ".copilot", "mcp-config.json"), {"mcpServers": servers})
