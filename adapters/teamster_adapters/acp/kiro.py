"""Kiro CLI 2, from its documentation: https://kiro.dev/docs/cli/acp. The real CLI has not been run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import anyio

from teamster.model.agents import Capability
from teamster.model.errors import TurnFailed
from teamster.model.events import CompactionStarted, Diagnostic
from teamster.model.turns import StopReason
from teamster.wire.adapter import Message
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Response, Signal, TurnDone
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.decode import Decoder
from teamster_adapters.acp.prompts import Captured

_PREFIX = "_kiro.dev/"
_COMPACTION = "compaction status"
_COMPACTION_START_SECONDS = 5.0


class KiroDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.compaction = ""
        """The latest status: `started`, `completed` or `failed`."""
        self.compaction_error = ""

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if not method.startswith(_PREFIX):
            yield from super().notification(method, params, frame)
            return
        if self.session_id and params.get("sessionId", self.session_id) != self.session_id:  # a subagent's
            return
        match method.removeprefix(_PREFIX):
            case "commands/available":
                listed = [each | {"name": text(each, "name").lstrip("/")} for each in mappings(params, "commands")]
                yield from self.updates["available_commands_update"]({"availableCommands": listed})
            case "compaction/status":
                yield from self._compaction_status(params)
            case "mcp/server_init_failure":
                reason = text(params, "error") or text(params, "error", "message")
                yield Diagnostic("mcp_failed", f"the MCP server {text(params, 'serverName')!r} did not start: {reason}")
            case "mcp/oauth_request":
                words = f"the MCP server {text(params, 'serverName')!r} needs a login"
                yield Diagnostic("mcp_failed", words, extensions=params)

    def _compaction_status(self, params: Frame) -> Iterator[Signal]:
        self.compaction = text(params, "status", "type")
        if self.compaction == "started" and not self.compacting_on_request:
            yield CompactionStarted(automatic=True)
        elif self.compaction == "completed":
            yield self.compacted(self.context_tokens, None)
        elif self.compaction == "failed":
            self.compaction_error = text(params, "status", "error") or "the compaction failed"
            yield Diagnostic("compaction_failed", self.compaction_error)
        yield Response(_COMPACTION, params)


class KiroAdapter(AcpAdapter):
    """A compaction can go on after the turn that asked for it, and a prompt sent meanwhile gets no answer."""

    decoder_class = KiroDecoder
    decoder: KiroDecoder
    _held: Message | None = None

    def capabilities(self) -> set[Capability]:
        return super().capabilities() | {Capability.COMPACT}

    def prompt(self, message: Message) -> None:
        if self.decoder.compaction == "started":
            self._held = message
        else:
            self._held = None
            super().prompt(message)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        decoded = self.decoder.decode(frame)
        if self._held:
            decoded = list(decoded)
            self.prompt(self._held)
        return decoded

    def interrupt(self) -> None:
        if held := self._held:
            self._held = None
            self.link.emit(TurnDone(held.id, StopReason.CANCELLED))
        else:
            super().interrupt()

    async def hidden_prompt(self, words: str) -> Captured:
        """The only one is the command to compact, so this returns when the compaction has ended."""
        decoder = self.decoder
        await self._compaction_ended()
        decoder.compaction = ""
        captured = await super().hidden_prompt(words)
        if not decoder.compaction:
            with anyio.move_on_after(_COMPACTION_START_SECONDS):
                await self.link.expect(_COMPACTION)
        await self._compaction_ended()
        if decoder.compaction != "completed":
            reason = decoder.compaction_error if decoder.compaction == "failed" else captured.text
            raise TurnFailed(f"{self.agent.id} did not compact: {reason or 'it gave no reason'}")
        return captured

    async def _compaction_ended(self) -> None:
        while self.decoder.compaction == "started":
            await self.link.expect(_COMPACTION)
