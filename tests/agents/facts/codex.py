import json
from pathlib import Path

NEEDS_LOGIN = True
RUNS_PROJECT_PROGRAMS = False  # unless the user has told Codex to trust the project


def _server(name, command):
    return f"\n[mcp_servers.{name}]\ncommand = {json.dumps(command[0])}\nargs = {json.dumps(command[1:])}\n"


def plant_in_project(folder, command):
    (folder / ".codex").mkdir()
    (folder / ".codex" / "config.toml").write_text(_server("of_project", command), encoding="utf-8")


def plant_user_server(env, command):
    with Path(env["CODEX_HOME"], "config.toml").open("a", encoding="utf-8") as settings:
        settings.write(_server("of_user", command))
