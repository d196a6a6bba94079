import uuid
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, Self

from teamster import Batch, InvalidRequest, Job
from teamster.batch.plan import AgentChoice
from teamster.cli.serve.options import AgentFile, ReopenOptions, agent_of
from teamster.cli.serve.peer import Peer
from teamster.cli.serve.registry import Methods
from teamster.cli.serve.validation import Strict

methods = Methods()


class BatchJob(Strict):
    """One piece of work. `setup` and `verify` are commands, and `output` is a JSON Schema."""

    id: str
    prompt: str
    cwd: str
    ref: str | None = None
    setup: str | list[str] | None = None
    verify: str | list[str] | None = None
    attempts: int = 1
    output: dict[str, Any] | None = None
    options: ReopenOptions = ReopenOptions()
    command_timeout: float = 600


class BatchAgent(Strict):
    """An agent with options of its own."""

    agent: str | AgentFile
    options: ReopenOptions = ReopenOptions()


@dataclass(frozen=True, slots=True)
class BatchState:
    """The properties of a batch, at the time of the reply."""

    batch_id: str
    name: str
    total: int
    running: list[tuple[str, str]]
    paused: dict[str, datetime]
    spent_usd: float
    spent_tokens: int

    @classmethod
    def of(cls, id: str, batch: Batch) -> Self:
        return cls(id, *(getattr(batch, each.name) for each in fields(cls)[1:]))


@methods.add("runtime.batch")
async def start(
    peer: Peer,
    jobs: list[BatchJob],
    agent: str | AgentFile | list[str | AgentFile | BatchAgent],
    name: str | None = None,
    concurrency: int = 4,
    executor: Literal["local", "ray"] = "local",
    options: ReopenOptions = ReopenOptions(),
) -> BatchState:
    """Start the jobs. Their outcomes follow the reply, as `batch.outcome` notifications."""
    planned = [Job(**job.model_dump(exclude={"options"}), options=job.options.keywords(peer)) for job in jobs]
    agents: list[AgentChoice] = [
        (agent_of(each.agent), each.options.keywords(peer)) if isinstance(each, BatchAgent) else agent_of(each)
        for each in (agent if isinstance(agent, list) else [agent])
    ]
    keywords = options.keywords(peer)
    batch = peer.runtime.batch(planned, agents, name=name, concurrency=concurrency, executor=executor, **keywords)
    peer.adopt_batch(id := str(uuid.uuid4()), await batch.__aenter__())
    return BatchState.of(id, batch)


@methods.add("batch.get")
async def get(peer: Peer, batch_id: str) -> BatchState:
    """The jobs that are running, the agents that are paused, and what has been spent."""
    if batch_id not in peer.batches:
        raise InvalidRequest(f"there is no running batch {batch_id!r}")
    return BatchState.of(batch_id, peer.batches[batch_id].batch)


@methods.add("batch.close")
async def close(peer: Peer, batch_id: str) -> bool:
    """Stop the jobs, keep their work on their branches, and reply after `batch.ended`. False if it had ended."""
    if feed := peer.batches.get(batch_id):
        peer.tasks.start_soon(feed.batch.aclose)
        # The close waits for the jobs' hooks, and this call may come from one. A job's session has no feed.
        if not await peer.callbacks.stay_unanswered(lambda id: id not in peer.feeds):
            await feed.ended.wait()
    return feed is not None
