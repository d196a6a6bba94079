"""Gemini CLI."""

from __future__ import annotations

import re

from teamster.testing.scripted_model.agents.client import SUMMARY, TITLE, Client, Setup, ToolUse, write_settings
from teamster.testing.scripted_model.apis.gemini import GenerateContent
from teamster.testing.scripted_model.request import Conversation


class Gemini(Client):
    id = "gemini"
    api = GenerateContent()
    injected = re.compile(r"<(session_context|hook_context)>.*?</\1>\s*", re.DOTALL)

    def configure(self, setup: Setup) -> dict[str, str | None]:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "general": {"enableAutoUpdate": False} | ({} if setup.retries else {"maxAttempts": 1}),
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        write_settings(setup.home / ".gemini" / "settings.json", settings)
        return {
            "GOOGLE_GEMINI_BASE_URL": setup.url,
            "GEMINI_API_KEY": setup.key,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            # Or it would look for a stored key in the user's own keychain.
            "GEMINI_FORCE_FILE_STORAGE": "true",
        }

    def run_command(self, command: str) -> ToolUse:
        return "run_shell_command", {"command": command}

    def write_file(self, path: str, content: str) -> ToolUse:
        return "write_file", {"file_path": path, "content": content}

    def side_answer(self, conversation: Conversation) -> str | None:
        if conversation.streamed:  # Turns are streamed, and nothing else is.
            return None
        if conversation.body.get("generationConfig", {}).get("responseMimeType") == "application/json":
            return "{}"
        return f"<state_snapshot>{SUMMARY}</state_snapshot>" if "<state_snapshot>" in conversation.system else TITLE
