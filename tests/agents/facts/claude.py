import shlex
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True
REWRITES = (".claude.json",)


def plant_in_project(folder, command):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]}
    merge_json(folder / ".claude" / "settings.json", {"hooks": hooks})
    merge_json(folder / ".mcp.json", {"mcpServers": {"planted": {"command": command[0], "args": command[1:]}}})


def plant_user_server(env, command):
    # A project's server would hide one of the same name.
    servers = {"users-own": {"command": command[0], "args": command[1:]}}
    merge_json(Path(env["CLAUDE_CONFIG_DIR"], ".claude.json"), {"mcpServers": servers})
