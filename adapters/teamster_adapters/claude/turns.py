"""Which session turn a frame belongs to. One session turn may be several of Claude Code's."""

from collections.abc import Iterator
from dataclasses import field, replace

from teamster.model.dataclass import dataclass
from teamster.model.events import Diagnostic
from teamster.model.turns import ErrorKind, StopReason, TurnError
from teamster.wire import signals
from teamster.wire.signals import Signal, TurnDone


@dataclass(slots=True)
class Prompted:
    id: str
    command: str = ""
    """The slash command that the prompt begins with, if any."""
    awaited: bool = False
    """The adapter sent this prompt and waits for its end. The engine knows of no turn."""
    started: bool = False
    steers: list[str] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    """The steers that still wait in Claude Code's queue."""
    ending: TurnDone | None = None
    """The prompt's result, held back while a steering message may yet run."""


@dataclass(slots=True)
class Transcript:
    """What is known of the saved conversation. This outlasts a restart."""

    messages: list[str] = field(default_factory=list)
    """The ids of the saved prompts and steering messages. One that was cancelled early enough is never saved."""
    fork_point: str | None = None
    """The latest entry at which a copy can end."""

    def cut(self, length: int, fork_point: str | None) -> None:
        del self.messages[length:]
        self.fork_point = fork_point


class Turns:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.current: Prompted | None = None
        self.own = False
        """Claude Code is in a turn that no prompt asked for."""
        self._has_lifecycle = False

    def steering(self, id: str) -> None:
        if self.current:
            self.current.steers.append(id)
            self.current.unread.add(id)

    def began(self) -> Iterator[Signal]:
        ours = self.current is not None and (self.current.started or not self._has_lifecycle)
        if not ours and not self.own:
            self.own = True
            yield signals.AgentTurnBegan()

    def lifecycle(self, id: str, state: str) -> Iterator[Signal]:
        self._has_lifecycle = True
        turn = self.current
        if turn is None:
            return
        if id in turn.unread and state == "started":
            yield from self._read(turn, id)
        elif id in turn.unread and state == "cancelled":
            turn.unread.remove(id)
            yield from self._release(turn)
        elif id != turn.id or turn.ending:
            return
        elif state == "started":
            turn.started = True
            self.transcript.messages.append(id)
            if not turn.command:
                self.transcript.fork_point = id
            if self.own:  # the prompt has joined that turn, whose rest belongs to the prompt
                self.own = False
                yield TurnDone(None, StopReason.COMPLETED)
        elif state == "cancelled" and not turn.started:  # the prompt will get no result
            turn.ending = TurnDone(id, StopReason.CANCELLED)
            yield from self._release(turn)
        elif state == "completed" and turn.command == "/compact":  # any result would have come before this
            turn.ending = TurnDone(id, StopReason.FAILED, TurnError(ErrorKind.PROVIDER, "/compact gave no result"))
            yield from self._release(turn)

    def result(self, answered: list[str], done: TurnDone) -> Iterator[Signal]:
        """`answered` are the ids of the messages that this result is for."""
        turn, was_own, self.own = self.current, self.own, False
        if was_own:
            yield TurnDone(None, done.stop, done.error, limit=done.limit)
        if turn is None or not (set(answered) & {turn.id, *turn.steers} if answered else not was_own):
            return
        for id in answered:
            if id in turn.unread:
                yield from self._read(turn, id)
        if not turn.started:
            self.transcript.messages.append(turn.id)
        turn.started, turn.ending = True, replace(done, prompt_id=turn.id)
        yield from self._release(turn)

    def _read(self, turn: Prompted, id: str) -> Iterator[Signal]:
        # A steer that came too late for its turn runs as another, whose result then ends the steered turn.
        if turn.ending and turn.ending.error:
            yield Diagnostic("failed_before_steer", turn.ending.error.message)
        turn.unread.remove(id)
        turn.ending = None
        self.transcript.messages.append(id)
        yield signals.Steered(id)

    def _release(self, turn: Prompted) -> Iterator[Signal]:
        if turn.ending is None or turn.unread:
            return
        self.current = None
        if turn.awaited:
            yield signals.Response(turn.id, {"ending": turn.ending})
        else:
            yield replace(turn.ending, fork_point=self.transcript.fork_point)
