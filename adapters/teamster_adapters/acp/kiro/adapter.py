"""The commands of a Kiro session."""

from collections.abc import Iterable

import anyio

from teamster.model.agents import Capability
from teamster.model.errors import TurnFailed
from teamster.model.turns import StopReason
from teamster.wire.adapter import Message
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal, TurnDone
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.kiro.decode import COMPACTION_STATUS, KiroDecoder
from teamster_adapters.acp.prompts import Captured

_COMPACTION_START_SECONDS = 5.0


class KiroAdapter(AcpAdapter):
    """Holds a prompt back during a compaction, which can outlast its turn. Kiro would never answer the prompt."""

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
        """The only hidden prompt is the command to compact, so this returns when the compaction has ended."""
        decoder = self.decoder
        await self._compaction_ended()
        decoder.compaction = ""
        captured = await super().hidden_prompt(words)
        if not decoder.compaction:
            with anyio.move_on_after(_COMPACTION_START_SECONDS):
                await self.link.expect(COMPACTION_STATUS)
        await self._compaction_ended()
        if decoder.compaction != "completed":
            reason = decoder.compaction_error if decoder.compaction == "failed" else captured.text
            raise TurnFailed(f"{self.agent.id} did not compact: {reason or 'it gave no reason'}")
        return captured

    async def _compaction_ended(self) -> None:
        while self.decoder.compaction == "started":
            await self.link.expect(COMPACTION_STATUS)
