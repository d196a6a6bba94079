"""Hermes."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from teamster.testing import steps
from teamster.testing.scripted_model.agents import files
from teamster.testing.scripted_model.agents.client import SUMMARY, TITLE, Client, Setup
from teamster.testing.scripted_model.request import Conversation
from teamster.testing.steps import CallTool, Say
from teamster_adapters import generation
from teamster_adapters.acp.hermes import provider

_MODEL = provider.model_settings("${SCRIPTED_MODEL_URL}", "${SCRIPTED_MODEL_KEY}", "openai_chat", "m") | {
    "context_length": 64_000,  # the least that Hermes accepts; it never compacts a fixed share of this
}
_SETTINGS = provider.NO_DOWNLOADS | {
    "security": provider.NO_DOWNLOADS["security"] | {"tirith_enabled": False},
    "memory": {"nudge_interval": 0},
    "skills": {"creation_nudge_interval": 0},
    "auxiliary": {"title_generation": {"enabled": False}},
    "compression": {"protect_first_n": 0, "protect_last_n": 2, "target_ratio": 0.1},
}


class Hermes(Client):
    id = "hermes"
    models = ("custom:m2", "custom:m")
    slash_command = "version"
    # Its request for the rest of a truncated answer counts as a prompt, so that a script can answer it.
    injected = re.compile(
        r"\[System: (?!Your previous response was truncated).*\]"
        r"|You just executed tool calls but returned an empty response\..*",
        re.DOTALL,
    )
    listed_models = ("m", "m2")
    joins_prompts = True

    def configure(self, setup: Setup) -> dict[str, str | None]:
        agent = {"environment_probe": False, "verify_on_stop": False, "api_max_retries": 3 if setup.retries else 1}
        settings = _SETTINGS | {"agent": agent}
        # JSON is YAML too.
        files.create(setup.home / ".hermes" / "config.yaml", settings | ({"model": _MODEL} if setup.key else {}))
        return {"SCRIPTED_MODEL_URL": setup.url, "SCRIPTED_MODEL_KEY": setup.key}

    def allow_everything(self, home: Path) -> None:
        files.merge(home / ".hermes" / "config.yaml", {"approvals": {"mode": "off"}})
        files.write(home / ".hermes" / ".env", "HERMES_YOLO_MODE=1\n")

    def calls(self, step: steps.ToolStep, conversation: Conversation) -> Sequence[Say | CallTool] | None:
        match step:
            case steps.RunCommand(command, background=False):
                return [CallTool("terminal", {"command": command})]
            case steps.ReadFile(path):
                return [CallTool("read_file", {"path": path})]
            case steps.WriteFile(path, content):
                return [CallTool("write_file", {"path": path, "content": content})]
            case steps.EditFile(path, old, new):
                return [CallTool("patch", {"mode": "replace", "path": path, "old_string": old, "new_string": new})]
            case steps.CallMcp(server, tool, input):
                return [CallTool(f"mcp__{server}__{tool}", input)]
            case steps.UpdatePlan(tasks):
                todos = [{"id": task, "content": task, "status": str(status)} for task, status in tasks.items()]
                return [CallTool("todo", {"todos": todos})]
            case steps.Subagent(prompt, background=False):
                return [CallTool("delegate_task", {"goal": prompt})]
        return None

    def search(self, pattern: str) -> CallTool:
        return CallTool("search_files", {"pattern": pattern, "path": "."})

    def add_user_settings(self, env: Mapping[str, str], hook: str, name: str, server: Sequence[str]) -> None:
        hooks = {"pre_tool_call": [{"command": shlex.join(["sh", "-c", hook])}]}
        settings = {"hooks": hooks, "hooks_auto_accept": True, "command_allowlist": ["git status*"]}
        entry = files.stdio_server(server) | {"connect_timeout": 5}
        files.merge(Path(env["HOME"], ".hermes", "config.yaml"), settings | {"mcp_servers": {name: entry}})

    def side_answer(self, conversation: Conversation) -> str | None:
        if conversation.tools or generation.PROMPT in conversation.system:
            return None
        return SUMMARY if "summar" in conversation.last_user_text[:500].lower() else TITLE
