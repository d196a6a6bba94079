"""The server's state for its client: open sessions, subscriptions, batches, budgets, calls and callbacks."""

import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from teamster import Batch, Budget, Event, InvalidRequest, Runtime, Session, SessionClosed, SessionStore
from teamster.cli.serve.callbacks import Callbacks
from teamster.cli.serve.messages import (
    AttachedEnded,
    AttachedEvent,
    BatchEnded,
    BatchOutcome,
    Closed,
    Failure,
    Outcome,
    SubscriptionEnded,
    SubscriptionEvent,
    notification,
)
from teamster.cli.serve.stdio import Output
from teamster.engine.waiting import Wakeup

CallId = str | int | float

_EVENT_BACKLOG = 64 << 10


class Feed:
    """Sends one session's events to the client. If the client reads slowly, the events back up and the agent pauses."""

    def __init__(self, session: Session, output: Output) -> None:
        self.session = session
        self.ended = anyio.Event()
        self._events = session.events
        self._output = output
        self._sent = 0
        self._progress = Wakeup()

    async def run(self) -> None:
        failure = None
        try:
            async for first in self._events:
                for event in (first, *self._events.take_ready()):
                    self._output.put(notification(event))
                await self._output.room(_EVENT_BACKLOG)
                self._sent = event.sequence
                self._progress.notify()
        except SessionClosed:
            pass
        except Exception as error:
            failure = Failure.of(error)
        await self.session.aclose()  # the client cannot follow a session whose events are lost
        self._output.put(notification(Closed(self.session.id, failure, self.session.worktree)))
        self.ended.set()
        self._progress.notify()

    async def sent(self, sequence: int) -> None:
        """Wait until the event `sequence` has been sent, or the session has closed."""
        while self._sent < sequence and not self.ended.is_set():
            await self._progress.wait()


class Subscription:
    """Sends a subscription's events to the client. They come from the store, so a slow client pauses no agent."""

    def __init__(self, events: AsyncIterator[Event], output: Output, attached: bool = True) -> None:
        self.id = str(uuid.uuid4())
        self._events = events
        self._output = output
        self._event_message = AttachedEvent if attached else SubscriptionEvent
        self._end_message = AttachedEnded if attached else SubscriptionEnded
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()

    async def run(self) -> None:
        failure = None
        with self._scope:
            try:
                async for event in self._events:
                    self._output.put(notification(self._event_message(self.id, event)))
                    await self._output.room(_EVENT_BACKLOG)
                    await anyio.lowlevel.checkpoint_if_cancelled()
            except Exception as error:
                failure = Failure.of(error)
        self._output.put(notification(self._end_message(self.id, failure)))
        self._ended.set()

    async def stop(self) -> None:
        self._scope.cancel()
        await self._ended.wait()


class BatchFeed:
    """Sends one batch's outcomes to the client. If the client reads slowly, no more jobs begin."""

    def __init__(self, id: str, batch: Batch, output: Output) -> None:
        self.batch = batch
        self.ended = anyio.Event()
        self._id = id
        self._output = output

    async def run(self) -> None:
        failure, batch = None, self.batch
        try:
            async for outcome in batch:
                self._output.put(notification(BatchOutcome(self._id, Outcome.of(outcome))))
                await self._output.room(_EVENT_BACKLOG)
        except Exception as error:
            failure = Failure.of(error)
        await batch.aclose()
        self._output.put(notification(BatchEnded(self._id, batch.spent_usd, batch.spent_tokens, failure)))
        self.ended.set()


@dataclass
class Peer:
    runtime: Runtime
    given_store: SessionStore | None
    output: Output
    tasks: TaskGroup
    feeds: dict[str, Feed] = field(default_factory=dict)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)
    batches: dict[str, BatchFeed] = field(default_factory=dict)
    budgets: dict[str, Budget] = field(default_factory=dict)
    calls: dict[CallId, anyio.CancelScope] = field(default_factory=dict)
    max_awake: int | None = None

    def __post_init__(self) -> None:
        self.callbacks = Callbacks(self.output)

    @property
    def store(self) -> SessionStore:
        if self.given_store is None:
            raise InvalidRequest("there is no store: start teamster serve with --store")
        return self.given_store

    def feed(self, session_id: str) -> Feed:
        if session_id not in self.feeds:
            raise SessionClosed(f"there is no open session {session_id!r}")
        return self.feeds[session_id]

    def session(self, session_id: str) -> Session:
        return self.feed(session_id).session

    def adopt(self, session: Session) -> None:
        """Register a new session, and start to send its events."""
        feed = self.feeds[session.id] = Feed(session, self.output)

        async def follow() -> None:
            await feed.run()
            if self.feeds.get(session.id) is feed:  # a stored session may have been opened again meanwhile
                del self.feeds[session.id]

        self.tasks.start_soon(follow)

    def adopt_batch(self, id: str, batch: Batch) -> None:
        """Register a batch that has begun, and start to send its outcomes."""
        feed = self.batches[id] = BatchFeed(id, batch, self.output)

        async def follow() -> None:
            await feed.run()
            del self.batches[id]

        self.tasks.start_soon(follow)

    def subscribe(self, events: AsyncIterator[Event], attached: bool = True) -> str:
        """Start to send these events. Returns the subscription's id."""
        subscription = Subscription(events, self.output, attached)
        self.subscriptions[subscription.id] = subscription

        async def follow() -> None:
            await subscription.run()
            del self.subscriptions[subscription.id]

        self.tasks.start_soon(follow)
        return subscription.id

    async def unsubscribe(self, id: str) -> bool:
        if subscription := self.subscriptions.get(id):
            await subscription.stop()
        return subscription is not None
