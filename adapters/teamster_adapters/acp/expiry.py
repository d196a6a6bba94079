"""For agents that stop waiting for an answer and do not say so."""

from __future__ import annotations

import anyio

from teamster.model.events import Diagnostic
from teamster.model.requests import Deny
from teamster.wire import signals
from teamster_adapters.acp.adapter import AcpAdapter


def deny_after(seconds: float, adapter: AcpAdapter, request_id: str) -> None:
    """Refuse and close the request if it is still open then."""
    decoder = adapter.decoder

    async def expire() -> None:
        await anyio.sleep(seconds)
        if decoder is adapter.decoder and request_id in decoder.asked:  # after a restart, the ids begin again
            adapter.answer(request_id, Deny("Nobody answered in time."))
            reason = f"{adapter.agent.id} waits only {seconds:g} s for an answer, so the call was refused"
            adapter.link.emit(signals.Retracted(request_id), Diagnostic("request_expired", reason))

    adapter.link.spawn(expire)
