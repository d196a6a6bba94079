"""The session's end of a plugin that asks before each tool runs, for agents whose own requests miss calls.

For each message the plugin connects on loopback, and sends the token and one line of JSON. The reply is one line:
`allow`, with a `reason` or with the `input` to run instead. Without that line the plugin refuses the call.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import anyio

from teamster.model.requests import Allow, Answer, PermissionRequest, Withdraw
from teamster.model.tools import ToolCall
from teamster.wire import signals
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters.gating.decision import GateRules, HeldCall, denial_reason
from teamster_adapters.gating.listener import HookListener


class PluginCall(HeldCall):
    """A call that the plugin holds back. `describe` gives the call as it would be with some input."""

    def __init__(self, id: str, describe: Callable[[Frame], ToolCall], input: Frame) -> None:
        super().__init__(id, describe(input))
        self.describe = describe
        self.answer: Answer = Withdraw()
        self.answered = anyio.Event()

    @property
    def allowed(self) -> bool:
        return isinstance(self.answer, Allow)

    @property
    def verdict(self) -> Frame:
        if self.allowed:
            return {"allow": True, "input": self.rewritten}
        return {"allow": False, "reason": denial_reason(self.answer)}


class PluginGate(HookListener, ABC):
    """Installs a plugin and serves its messages. A subclass turns each message into a call to `decide`."""

    def __init__(self, link: Link, max_bytes: int, rules: GateRules) -> None:
        super().__init__(link, max_bytes, self._hung_up)
        self.loaded = False
        """The plugin has connected. This must be checked, since an agent goes on if a plugin fails to load."""
        self._rules = rules
        self._held: dict[str, PluginCall] = {}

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

    async def decide(self, call: PluginCall, parent: str | None) -> None:
        """Set the call's `answer`, by asking the session if need be. A call whose plugin has hung up is refused."""
        if answer := self._rules.decide(call):
            call.answer = answer
        elif call.wire_id in self._waiting:
            self._held[call.wire_id] = call
            self._link.emit(signals.Asked(PermissionRequest(call.wire_id, call.tool), parent, call.routine))
            await call.answered.wait()

    def _hung_up(self, id: str) -> None:
        if self.answer(id, Withdraw()):
            self._link.emit(signals.Retracted(id))

    def answer(self, request_id: str, answer: Answer) -> bool:
        """Answer a held call. Returns False if the request is not one of the plugin's."""
        if call := self._held.pop(request_id, None):
            call.answer = answer
            call.answered.set()
        return call is not None

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        if (call := self._held.get(request_id)) is None:
            return None
        call.rewritten = dict(input)
        call.tool = call.describe(call.rewritten)
        return call.tool
