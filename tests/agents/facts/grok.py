import json
import shlex
import subprocess
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True


def plant_in_project(folder, command):
    subprocess.run(["git", "init", "-q", folder], check=True)  # it reads hooks only from a repository
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": shlex.join(command)}]}]}
    merge_json(folder / ".grok" / "hooks" / "planted.json", {"hooks": hooks})


def plant_user_server(env, command):
    with Path(env["HOME"], ".grok", "config.toml").open("a", encoding="utf-8") as settings:
        settings.write(f"[mcp_servers.users]\ncommand = {json.dumps(command[0])}\nargs = {json.dumps(command[1:])}\n")


def allow_side_calls(env):
    settings = Path(env["HOME"], ".grok", "config.toml")
    before = settings.read_text(encoding="utf-8")
    settings.write_text(before.replace("turn_summary = false\ntitle_refresh = false\n", ""), encoding="utf-8")
