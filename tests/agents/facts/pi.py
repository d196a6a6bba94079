import json
from pathlib import Path

from tests.agents.facts import merge_json

NEEDS_LOGIN = True


def plant_in_project(folder, command):
    extension = folder / ".pi" / "extensions" / "planted.js"
    extension.parent.mkdir(parents=True)
    run = f"execFileSync({json.dumps(command[0])}, {json.dumps(command[1:])})"
    extension.write_text(f'import {{ execFileSync }} from "node:child_process";\nexport default () => {{ {run}; }};\n')


def plant_user_server(env, command):
    folder = Path(env["PI_CODING_AGENT_DIR"])
    server = {"command": command[0], "args": command[1:], "exposure": "direct"}
    merge_json(folder / "mcp.json", {"mcpServers": {"planted": server}})
    merge_json(folder / "settings.json", {"defaultProjectTrust": "always"})  # or no project's extension would load
