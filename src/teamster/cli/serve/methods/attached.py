from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from teamster import Answer, AttachedSession, Delivery, Request, Status
from teamster.cli.serve.peer import Peer
from teamster.cli.serve.registry import Methods

methods = Methods()


@dataclass(frozen=True, slots=True)
class AttachedState:
    """A stored session, as the store has it at the time of the reply."""

    session_id: str
    status: Status
    requests: tuple[Request, ...]


async def _attached(peer: Peer, session_id: str) -> AttachedSession:
    return await peer.runtime.attach(session_id, store=peer.store)


@methods.add("runtime.attach")
async def attach(peer: Peer, session_id: str) -> AttachedState:
    """A stored session's status and open requests, whoever holds it. The `attached` methods work without this call."""
    session = await _attached(peer, session_id)
    return AttachedState(session.id, await session.status(), await session.requests())


@methods.add("attached.status")
async def status(peer: Peer, session_id: str) -> Status:
    """Whether the stored session is idle, working, or waiting for an answer."""
    return await (await _attached(peer, session_id)).status()


@methods.add("attached.requests")
async def requests(peer: Peer, session_id: str) -> tuple[Request, ...]:
    """The stored session's open requests, oldest first."""
    return await (await _attached(peer, session_id)).requests()


@methods.add("attached.answer")
async def answer(
    peer: Peer, session_id: str, request_id: str, answer: Annotated[Answer, Field(discriminator="type")]
) -> bool:
    """Answer a request through the store. False if it had already closed, or if another answer came first."""
    return await (await _attached(peer, session_id)).answer(request_id, answer)


@methods.add("attached.prompt")
async def prompt(
    peer: Peer,
    session_id: str,
    text: str,
    attachments: Sequence[str] = (),
    when_busy: Literal["steer", "queue"] = "steer",
    literal: bool = False,
) -> Delivery:
    """Give a prompt to the session's holder. With no holder, it waits in the store."""
    return await (await _attached(peer, session_id)).prompt(text, attachments, when_busy=when_busy, literal=literal)


@methods.add("attached.cancel")
async def cancel(peer: Peer, session_id: str, clear_queue: bool = False, turn_id: str | None = None) -> None:
    """Have the holder stop the running turn, or only the turn `turn_id`, and reply once it has ended."""
    await (await _attached(peer, session_id)).cancel(clear_queue, turn_id)


@methods.add("attached.subscribe")
async def subscribe(peer: Peer, session_id: str, after: Annotated[int, Field(ge=0, lt=2**53)] | None = None) -> str:
    """Gives a subscription's id. The events above `after`, stored and then live, follow as `attached.event`."""
    return peer.subscribe((await _attached(peer, session_id)).subscribe(after))


@methods.add("attached.unsubscribe")
async def unsubscribe(peer: Peer, subscription_id: str) -> bool:
    """End a subscription, and reply after its `attached.ended`. False if it had already ended."""
    return await peer.unsubscribe(subscription_id)
