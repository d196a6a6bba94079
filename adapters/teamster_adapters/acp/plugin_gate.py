"""The session's end of a plugin that asks before each tool runs, for agents whose own asking misses calls.

For each message the plugin connects on loopback, and sends the token and one line of JSON. It gets one line back:
`allow`, with a `reason` or with the `input` to run instead. Without that line it refuses the call.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio

from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, Withdraw
from teamster.model.tools import ToolCall
from teamster.wire import signals
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters.folders import in_folder
from teamster_adapters.hook_listener import HookListener


@dataclass(slots=True)
class Held:
    """A call that the plugin holds back."""

    describe: Callable[[Frame], ToolCall]
    """The call as it is with that input."""
    input: Frame
    rewritten: bool = False
    answer: Answer | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)

    @property
    def tool(self) -> ToolCall:
        return self.describe(self.input)

    @property
    def allowed(self) -> bool:
        return isinstance(self.answer, Allow)

    @property
    def verdict(self) -> Frame:
        if self.allowed:
            return {"allow": True, "input": self.input if self.rewritten else None}
        reason = self.answer.message if isinstance(self.answer, Deny) else ""
        return {"allow": False, "reason": reason or "The user refused."}


class PluginGate(HookListener, ABC):
    def __init__(self, link: Link, max_bytes: int) -> None:
        super().__init__(link, max_bytes, self._hung_up)
        self.loaded = False
        """The plugin has greeted us. An agent goes on without one that fails to load."""
        self._held: dict[str, Held] = {}

    async def place(self, source: Path, name: str) -> Path:
        """Before each launch: copy the plugin to a private folder, beside `address.json`."""
        self.loaded = False
        port, token_file = await self.address()
        self._link.private_file("gate/address.json", json.dumps({"port": port, "token": str(token_file)}))
        return self._link.private_file(f"gate/{name}", await anyio.Path(source).read_text(encoding="utf-8"))

    @abstractmethod
    async def handle(self, id: str, message: Frame) -> Frame:
        """The reply to a message of the plugin's."""

    def called(self, id: str, call: Frame) -> None:
        async def reply() -> None:
            self.reply(id, {} if call.get("hello") else await self.handle(id, call))

        self.loaded = True
        self._link.spawn(reply)

    async def ask(self, id: str, call: Held, parent: str | None, routine: bool) -> None:
        if id in self._waiting:
            self._held[id] = call
            self._link.emit(signals.Asked(PermissionRequest(id, call.tool), parent, routine))
            await call.answered.wait()

    def _hung_up(self, id: str) -> None:
        if self.answer(id, Withdraw()):
            self._link.emit(signals.Retracted(id))

    def answer(self, request_id: str, answer: Answer) -> bool:
        """False if the request is not one of the plugin's."""
        if call := self._held.pop(request_id, None):
            call.answer = answer
            call.answered.set()
        return call is not None

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        if (call := self._held.get(request_id)) is None:
            return None
        call.input, call.rewritten = dict(input), True
        return call.tool


def run_in(tool: ToolCall, folder: str, cwd: Path) -> ToolCall:
    if tool.command and folder and cwd / folder != cwd:
        return replace(tool, command=in_folder(str(cwd / folder), tool.command))
    return tool
