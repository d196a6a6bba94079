"""Claude Code."""

from __future__ import annotations

import json
import re

from teamster.testing.scripted_model.agents.client import SUMMARY, TITLE, Client, Setup, ToolUse
from teamster.testing.scripted_model.apis.anthropic import Messages
from teamster.testing.scripted_model.request import Conversation


class Claude(Client):
    id = "claude"
    api = Messages()
    session_header = "X-Claude-Code-Session-Id"
    injected = re.compile(
        r"<(system-reminder|local-command-\w+|command-(?:name|message|args))>.*?</\1>\s*"
        r"|\[Request interrupted by user[^\]]*\]\s*"
        r"|\A\[Image[: ][^\]]*\]\s*\Z",
        re.DOTALL,
    )

    def configure(self, setup: Setup) -> dict[str, str | None]:
        return {
            "ANTHROPIC_BASE_URL": setup.url,
            "ANTHROPIC_API_KEY": setup.key,
            "CLAUDE_CONFIG_DIR": str(setup.home / ".claude"),
            "CLAUDE_CODE_TMPDIR": str(setup.home / "tmp"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": None if setup.retries else "0",
        }

    def run_command(self, command: str) -> ToolUse:
        return "Bash", {"command": command}

    def write_file(self, path: str, content: str) -> ToolUse:
        return "Write", {"file_path": path, "content": content}

    def side_answer(self, conversation: Conversation) -> str | None:
        body = conversation.body
        if body.get("max_tokens") == 1:  # Checks that a model exists.
            return "ok"
        schema = body.get("output_config", {}).get("format", {}).get("schema", {})
        if not conversation.tools and list(schema.get("properties", ())) == ["title"]:
            return json.dumps({"title": TITLE})
        if all(sign in conversation.last_user_text for sign in ("Respond with TEXT ONLY", "<summary>")):
            return f"<summary>{SUMMARY}</summary>"
        return None
