"""Claude Code."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from teamster.testing import steps
from teamster.testing.scripted_model.agents.client import SUMMARY, TITLE, Client, Setup
from teamster.testing.scripted_model.apis.anthropic import Messages
from teamster.testing.scripted_model.request import Conversation
from teamster.testing.steps import CallTool, Say


class Claude(Client):
    id = "claude"
    models = ("claude-haiku-4-5", "claude-sonnet-4-5")
    slash_command = "context"
    has_subscriptions = True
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

    def calls(self, step: steps.ToolStep, conversation: Conversation) -> Sequence[Say | CallTool] | None:
        match step:
            case steps.RunCommand(command, background=False):
                return [CallTool("Bash", {"command": command})]
            case steps.WriteFile(path, content):
                return [CallTool("Write", {"file_path": path, "content": content})]
        return None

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
