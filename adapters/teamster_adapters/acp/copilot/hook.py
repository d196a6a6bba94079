"""Installs a plugin whose one hook asks the session before each tool runs.

Copilot's own requests are skipped by the user's saved approvals and hooks. Nor can a hook hand the question to the ACP
client: over ACP, the verdict "ask" is a denial.
"""

import json
from pathlib import Path

from teamster.wire import jsonrpc
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters.gating import listener

PLUGIN = "teamster"


class Hook(listener.HookListener):
    def __init__(self, link: Link, max_bytes: int) -> None:
        super().__init__(link, max_bytes, self._hung_up)

    async def install(self) -> Path:
        """Listen, and return the plugin's folder."""
        python, *args = await self.command("copilot")
        # With no shell, whose start-up files could print before the verdict and so void it (1.0.102).
        handler = {"type": "command", "exec": python, "args": args, "timeoutSec": listener.TIMEOUT_SECONDS}
        self._link.private_file("plugin/hooks.json", json.dumps({"version": 1, "hooks": {"preToolUse": [handler]}}))
        return self._link.private_file("plugin/plugin.json", json.dumps({"name": PLUGIN, "hooks": "hooks.json"})).parent

    def reply(self, id: str, verdict: Frame) -> None:
        # Copilot ignores this. It puts the verdict into the recording of the wire, whose replay waits for it.
        self._link.send(jsonrpc.notification("_teamster/verdict", {"id": id, **verdict}))
        super().reply(id, verdict)

    def _hung_up(self, id: str) -> None:
        self._link.overhear(jsonrpc.notification("$/cancel_request", {"requestId": id}))
