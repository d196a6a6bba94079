"""For each pinned agent, a module of what only the tests need to know about it.

NEEDS_LOGIN               whether it refuses to open when it has no credential
REWRITES                  the settings files that it changes by itself, if any, which its page must name
plant_in_project(folder, command)   writes the project settings by which a repository would start `command`
plant_user_server(env, command)     adds an MCP server that runs `command` to the user's settings in that scratch home
"""

import json
from importlib import import_module


def facts_of(agent):
    return import_module(f"tests.agents.facts.{agent}")


def merge_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    before = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    path.write_text(json.dumps(before | content), encoding="utf-8")
