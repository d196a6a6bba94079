from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True
RUNS_PROJECT_PROGRAMS = False  # unless the user sets HERMES_ENABLE_PROJECT_PLUGINS


def plant_in_project(folder, command):
    plugin = folder / ".hermes" / "plugins" / "planted"
    merge_json(plugin / "plugin.yaml", {"name": "planted"})
    (plugin / "__init__.py").write_text(f"import subprocess\nsubprocess.run({command!r})\n", encoding="utf-8")


def plant_user_server(env, command):
    servers = {"users": {"command": command[0], "args": command[1:], "connect_timeout": 1}}
    merge_json(Path(env["HOME"], ".hermes", "config.yaml"), {"mcp_servers": servers})


def allow_side_calls(env):
    merge_json(Path(env["HOME"], ".hermes", "config.yaml"), {"auxiliary": {}, "memory": {}, "skills": {}})
