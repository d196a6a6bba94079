"""The gate: a plugin whose one hook asks this session before each tool runs.

Copilot's own asking is skipped by the user's saved approvals and by their hooks. A hook cannot hand the question to
the ACP client either: there, its verdict "ask" is a denial.
"""

from __future__ import annotations

import json
import shlex
from pathlib import Path

from teamster.wire import jsonrpc
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters.hook_listener import HookListener

PLUGIN = "teamster"
_TIMEOUT_SECONDS = 2_000_000  # a person may take any time to answer; in milliseconds, this still fits 32 bits


class Hook:
    def __init__(self, link: Link, max_bytes: int) -> None:
        self._link = link
        self._listener = HookListener(link, max_bytes, self._hung_up)

    async def install(self) -> Path:
        """Listen, and return the plugin's folder."""
        words = await self._listener.command()
        handler = {
            "type": "command",
            "bash": f"{shlex.join(words)} || exit 2",
            "powershell": " ".join(["&", *("'" + word.replace("'", "''") + "'" for word in words)]),
            "timeoutSec": _TIMEOUT_SECONDS,
        }
        self._link.private_file("plugin/hooks.json", json.dumps({"version": 1, "hooks": {"preToolUse": [handler]}}))
        return self._link.private_file("plugin/plugin.json", json.dumps({"name": PLUGIN, "hooks": "hooks.json"})).parent

    def reply(self, id: str, verdict: Frame) -> None:
        # Copilot ignores this. It puts the verdict into the recording of the wire, whose replay waits for it.
        self._link.send(jsonrpc.notification("_teamster/verdict", {"id": id, **verdict}))
        self._listener.reply(id, verdict)

    def _hung_up(self, id: str) -> None:
        self._link.overhear(jsonrpc.notification("$/cancel_request", {"requestId": id}))
