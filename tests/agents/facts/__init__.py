"""For each pinned agent, a module of what only the tests need to know about it.

NEEDS_LOGIN               whether it refuses to open when it has no credential
REWRITES                  the settings files that it changes by itself, if any, which its page must name
plant_in_project(folder, command)   writes the project settings by which a repository would start `command`
plant_user_server(env, command)     adds an MCP server that runs `command` to the user's settings in that scratch home
allow_side_calls(env)               if the scratch home turns off calls that it makes by default, turns them on again
"""

import json
from importlib import import_module
from pathlib import Path

NOTE = "A standing note of the user's."
_OWN_FOLDERS = {
    "claude": ["{CLAUDE_CONFIG_DIR}"],
    "cline": ["{HOME}/.cline", "{HOME}/Documents/Cline"],
    "codex": ["{CODEX_HOME}"],
    "kimi": ["{HOME}/.kimi-code"],
    "opencode": ["{XDG_CONFIG_HOME}/opencode"],
    "pi": ["{PI_CODING_AGENT_DIR}"],
}
_NOTE_FILES = (
    *("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md", "APPEND_SYSTEM.md", "copilot-instructions.md"),
    *("rules/note.md", "Rules/note.md", "skills/note/SKILL.md", "memories/MEMORY.md", "memories/memory_summary.md"),
)


def facts_of(agent):
    return import_module(f"tests.agents.facts.{agent}")


def merge_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    before = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    path.write_text(json.dumps(before | content), encoding="utf-8")


def plant_notes(agent, env, project):
    """Writes instruction files, rules, skills and memories that have `NOTE`, in the places that agents look in."""
    folders = [*_OWN_FOLDERS.get(agent, [f"{{HOME}}/.{agent}"]), "{HOME}/.agents", "{HOME}/.claude"]
    paths = [Path(folder.format_map(env), name) for folder in folders for name in _NOTE_FILES]
    if agent == "claude":
        slug = "".join(each if each.isalnum() else "-" for each in str(project))
        paths.append(Path(env["CLAUDE_CONFIG_DIR"], "projects", slug, "memory", "MEMORY.md"))
        paths.append(Path(env["CLAUDE_CONFIG_DIR"], "output-styles", "note.md"))
        merge_json(Path(env["CLAUDE_CONFIG_DIR"], "settings.json"), {"outputStyle": "output-styles"})
    if agent == "codex":
        paths.remove(Path(env["CODEX_HOME"], "AGENTS.md"))  # no setting leaves it out
        settings = Path(env["CODEX_HOME"], "config.toml")
        before = settings.read_text(encoding="utf-8").replace("features = {", "features = {memories = true,")
        settings.write_text(f'developer_instructions = "{NOTE}"\n{before}', encoding="utf-8")
    for path in (*paths, project / "AGENTS.md", project / "CLAUDE.md", project / ".agents/skills/own/SKILL.md"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\nname: {path.parent.name}\ndescription: {NOTE}\n---\n{NOTE}\n", encoding="utf-8")
