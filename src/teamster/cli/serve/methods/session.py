from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from teamster import (
    Answer,
    HistoryMessage,
    InvalidRequest,
    Permissions,
    PlanStep,
    Request,
    Session,
    SessionBusy,
    SessionInfo,
    Usage,
    Worktree,
)
from teamster.cli.serve.messages import TaggedEvent
from teamster.cli.serve.options import AgentFile, AgentOptions, agent_of
from teamster.cli.serve.peer import Peer
from teamster.cli.serve.registry import Methods
from teamster.model.turns import Delivery, Prompt, Status, TurnResult

methods = Methods()


@dataclass(frozen=True, slots=True)
class SessionState:
    """The properties of a session, at the time of the reply."""

    session_id: str
    info: SessionInfo
    status: Status
    permissions: Permissions
    requests: tuple[Request, ...]
    queue: tuple[Prompt, ...]
    usage: dict[str, Usage]
    context: TaggedEvent | None
    plan: tuple[PlanStep, ...]
    asleep: bool
    worktree: Worktree | None

    @classmethod
    def of(cls, session: Session) -> Self:
        return cls(session.id, *(getattr(session, each.name) for each in fields(cls)[1:]))


@methods.add("session.get")
async def get(peer: Peer, session_id: str) -> SessionState:
    """The session's status, open requests, queue and totals."""
    return SessionState.of(peer.session(session_id))


@methods.add("session.prompt")
async def prompt(
    peer: Peer,
    session_id: str,
    text: str,
    attachments: Sequence[str] = (),
    when_busy: Literal["steer", "queue"] = "steer",
    literal: bool = False,
) -> Delivery:
    """Hand over a prompt and reply at once. During a turn it steers, or waits in the queue."""
    return await peer.session(session_id).prompt(text, attachments, when_busy=when_busy, literal=literal)


@methods.add("session.run")
async def run(
    peer: Peer,
    session_id: str,
    text: str,
    attachments: Sequence[str] = (),
    output: dict[str, Any] | None = None,
    literal: bool = False,
) -> TurnResult:
    """Run a turn of its own, and reply after the last of its events. `output` is a JSON Schema."""
    feed = peer.feed(session_id)
    if not feed.session.closed and await peer.callbacks.stay_unanswered(lambda id: id == session_id):
        raise SessionBusy("the session is waiting for a hook or tool, so a turn cannot run: call session.prompt")
    # Not `Session.run`, which would keep the agent going however far behind the client is.
    async with feed.session.stream(text, attachments, output=output, literal=literal) as turn:
        async for event in turn:
            await feed.sent(event.sequence)
    return turn.result


@methods.add("session.subscribe")
async def subscribe(peer: Peer, session_id: str, after: Annotated[int, Field(ge=0, lt=2**53)] | None = None) -> str:
    """Gives a subscription's id. The events above `after`, stored and then live, follow as `subscription.event`."""
    session = peer.session(session_id)
    if session.store is None:
        raise InvalidRequest("subscribe needs a store: start teamster serve with --store")
    return peer.subscribe(session.subscribe(after), attached=False)


@methods.add("session.unsubscribe")
async def unsubscribe(peer: Peer, subscription_id: str) -> bool:
    """End a subscription, and reply after its `subscription.ended`. False if it had already ended."""
    return await peer.unsubscribe(subscription_id)


@methods.add("session.answer")
async def answer(
    peer: Peer, session_id: str, request_id: str, answer: Annotated[Answer, Field(discriminator="type")]
) -> bool:
    """Answer a request. False if it had already closed."""
    return await peer.session(session_id).answer(request_id, answer)


@methods.add("session.cancel")
async def cancel(peer: Peer, session_id: str, clear_queue: bool = False, turn_id: str | None = None) -> None:
    """Stop the running turn, or only the turn `turn_id`, and reply once it has ended."""
    await peer.session(session_id).cancel(clear_queue, turn_id)


@methods.add("session.dequeue")
async def dequeue(peer: Peer, session_id: str, prompt_id: str | None = None) -> tuple[Prompt, ...]:
    """Drop one waiting prompt, or all of them. Gives those dropped."""
    return await peer.session(session_id).dequeue(prompt_id)


@methods.add("session.sleep")
async def sleep(peer: Peer, session_id: str) -> None:
    """Give up the agent's process. The next prompt wakes the session."""
    await peer.session(session_id).sleep()


@methods.add("session.history")
async def history(peer: Peer, session_id: str) -> list[HistoryMessage]:
    """The messages so far, oldest first."""
    return await peer.session(session_id).history()


@methods.add("session.diff")
async def diff(peer: Peer, session_id: str) -> str:
    """With `checkpoints`: what the turns in the history did to the files, as one unified diff."""
    return await peer.session(session_id).diff()


@methods.add("session.configure")
async def configure(peer: Peer, session_id: str, id: str, value: str) -> None:
    """Change `permissions`, or a setting from `info.details.config_options`."""
    await peer.session(session_id).configure(id, value)


@methods.add("session.compact")
async def compact(peer: Peer, session_id: str) -> None:
    """Have the conversation summarised, to free its context."""
    await peer.session(session_id).compact()


@methods.add("session.rollback")
async def rollback(
    peer: Peer, session_id: str, turns: int = 1, to: str | None = None, files: bool = False, force: bool = False
) -> Path | None:
    """Forget the latest `turns` prompts, or all after the turn `to`. `files` undoes their edits, and gives a backup."""
    return await peer.session(session_id).rollback(turns, to=to, files=files, force=force)


@methods.add("session.backups")
async def backups(peer: Peer, session_id: str) -> list[Path]:
    """The backups of what rollbacks removed or overwrote in the session's folder, newest first."""
    return await peer.session(session_id).backups()


@methods.add("session.restore_backup")
async def restore_backup(peer: Peer, session_id: str, backup: str | None = None) -> Path | None:
    """Copy back the files of a backup, by default the newest. Gives a backup of those that it replaced."""
    return await peer.session(session_id).restore_backup(backup)


@methods.add("session.clear")
async def clear(peer: Peer, session_id: str, history: Sequence[HistoryMessage] = ()) -> None:
    """Begin a new conversation with the same options, from `history` if that is given."""
    await peer.session(session_id).clear(history)


@methods.add("session.handoff")
async def handoff(peer: Peer, session_id: str, agent: str | AgentFile, options: AgentOptions = AgentOptions()) -> None:
    """Go on with this conversation on another agent."""
    await peer.session(session_id).handoff(agent_of(agent), **options.keywords(peer))


@methods.add("session.close")
async def close(peer: Peer, session_id: str) -> bool:
    """End the agent and all that it started, and reply after `session.closed`. False if it was not open."""
    if feed := peer.feeds.get(session_id):
        peer.tasks.start_soon(feed.session.aclose)
        # The close waits for the session's hooks, and this call may come from one.
        if not await peer.callbacks.stay_unanswered(lambda id: id == session_id):
            await feed.ended.wait()
    return feed is not None
