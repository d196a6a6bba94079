"""Takes a turn through its messages.

A plain turn is one message, sent at once. With features it has a task of its own, and may be none or several: a slash
command is none, and a repair or a fallback adds one. To the application it is one turn all the same.
"""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import anyio
import anyio.lowlevel

from teamster.engine import attachments
from teamster.engine.feature import Draft, Feature, Halt
from teamster.engine.turn import Turn, new_id
from teamster.engine.waiting import Outcome
from teamster.model.agents import Capability
from teamster.model.errors import InvalidOutput, TeamsterError
from teamster.model.events import Diagnostic, UserMessage
from teamster.model.turns import ErrorKind, Prompt, StopReason, TurnError
from teamster.wire.adapter import Message, PastTurn
from teamster.wire.signals import TurnDone

if TYPE_CHECKING:
    from teamster.engine.driver import Driver

conducting: ContextVar[Turn | None] = ContextVar("conducting", default=None)


@dataclass(slots=True)
class _Run:
    turn: Turn
    done: TurnDone
    """The latest word on how the turn ended."""
    scope: anyio.CancelScope | None = None
    message_id: str | None = None
    """Of the message that the agent is answering."""
    led: bool = False
    output_before: int = 0
    answered: Outcome[None] = field(default_factory=Outcome)
    repaired: bool = False


class Conductor:
    def __init__(self, driver: Driver) -> None:
        self.drafts: dict[str, Draft] = {}
        self._driver = driver
        self._run: _Run | None = None
        self._screening: anyio.Lock | None = None

    @property
    def _features(self) -> list[Feature]:
        return [feature for feature in self._driver.features if feature.conducts]

    def is_command(self, prompt: Prompt) -> bool:
        name = "".join(prompt.text.split(maxsplit=1)[:1])  # a prompt with attachments may have no text
        return not prompt.literal and any(name == f"/{each.name}" for each in self._driver.info.details.commands)

    def begin(self, turn: Turn) -> None:
        draft = self.drafts[turn.id]
        run = self._run = _Run(turn, TurnDone(turn.id, StopReason.COMPLETED))
        turn.with_agent, turn.local = False, True
        if self._features or draft.shape:
            run.scope = anyio.CancelScope()
            self._driver.spawn(partial(self._conduct, run, draft))
            return
        try:
            self._send(run, draft)
        except TeamsterError as error:
            _halt(run, error)
            self._driver.rules.receive(run.done)

    def interrupt(self) -> None:
        run, turn = self._run, self._driver.rules.turn
        if run and run.scope and not run.turn.with_agent:
            if run.turn.stopping:
                run.scope.cancel()
        elif turn:
            self._driver.adapter.interrupt()

    def finished(self, turn: Turn) -> None:
        self.drafts.pop(turn.id, None)
        if (run := self._run) and run.turn is turn:
            self._run = None
            if run.message_id:  # the agent was lost in mid-turn
                self._driver.conversation.answered(turn.id, PastTurn(run.message_id, None))
            if run.scope:
                run.scope.cancel()

    def intercept(self, done: TurnDone) -> TurnDone | None:
        """What the turn rules are to hear of it."""
        run, driver = self._run, self._driver
        if run is None or done.prompt_id is None:
            return done
        if done.prompt_id != run.message_id:
            return None
        turn, conversation = run.turn, driver.conversation
        conversation.answered(turn.id, PastTurn(done.prompt_id, done.fork_point))
        if run.led and (done.stop == StopReason.COMPLETED or _output(turn) > run.output_before):
            conversation.briefed(turn.id)
            driver.refresh_info()
        run.message_id, run.done = None, replace(done, prompt_id=turn.id)
        if run.scope is None:
            return run.done
        if turn.stopping == StopReason.FAILED:  # we only cut its retries short, so a fallback may go on
            run.done = replace(run.done, stop=StopReason.FAILED, error=turn.failure)
            turn.stopping = turn.failure = None
        turn.with_agent = False
        driver.rules.work.end_message(None)
        driver.changed.notify()
        run.answered.succeed(None)
        return None

    def steer(self, prompt: Prompt) -> None:
        draft, turn = self.drafts[prompt.id], self._driver.rules.turn
        if self._features and turn:
            self._driver.spawn(partial(self._screen_and_steer, turn, draft))
        else:
            self._send_steer(draft)

    async def _screen_and_steer(self, turn: Turn, draft: Draft) -> None:
        driver, id = self._driver, draft.prompt.id
        self._screening = self._screening or anyio.Lock()
        async with self._screening:  # in the order given
            try:
                for feature in self._features:
                    draft = await feature.screen(draft)
            except Halt as halt:
                if turn.result is None:
                    del turn.steers[id], self.drafts[id]
                    driver.notify(Diagnostic("prompt_blocked", f"a steering prompt was {halt.raised}"))
                return
        if turn.result is None and turn.with_agent and not turn.stopping:  # or else the turn's end queues it
            turn.steers[id] = draft.prompt  # `drafts` keeps the original, to be screened anew if it becomes a turn
            self._send_steer(draft)

    def _send_steer(self, draft: Draft) -> None:
        message, conversation = self._message(draft), self._driver.conversation
        text, conversation.notes = "\n\n".join([*conversation.notes, message.text]), []
        self._driver.adapter.steer(replace(message, text=text))

    async def _conduct(self, run: _Run, draft: Draft) -> None:
        turn = run.turn
        assert run.scope is not None
        conducting.set(turn)
        with run.scope:
            try:
                await self._exchange(run, await self._prepared(turn, draft))
            except (Halt, TeamsterError) as error:
                _halt(run, error)
        for feature in self._features:
            if turn.result is None:
                try:
                    await feature.finish_turn(turn)
                except TeamsterError as error:
                    _halt(run, error)
        if turn.result is None:
            with self._driver.command() as rules:
                rules.receive(run.done)

    async def _prepared(self, turn: Turn, draft: Draft) -> Draft:
        await anyio.lowlevel.checkpoint_if_cancelled()
        for feature in self._features:
            draft = await feature.screen(draft)
        for feature in self._features:
            draft = await feature.before_turn(turn, draft)
        return draft

    async def _exchange(self, run: _Run, first: Draft) -> None:
        turn = run.turn
        draft: Draft | None = first
        while draft and not turn.stopping:
            while self._driver.rules.held:  # the agent is being restarted
                await self._driver.changed.wait()
            if draft.recorded and draft.prompt != turn.prompt:
                self._driver.receive([UserMessage(draft.prompt)])
            run.answered = Outcome()
            self._send(run, replace(draft, shape=first.shape))
            await run.answered.wait()
            draft = None if turn.stopping else await self._follow_up(run, first)

    async def _follow_up(self, run: _Run, first: Draft) -> Draft | None:
        for feature in self._features:
            if draft := await feature.after_answer(run.turn, run.done):
                return draft
        if first.shape is None or run.done.stop != StopReason.COMPLETED:
            return None
        answer = run.turn.last_message if run.done.output is None else run.done.output
        try:
            run.turn.output = first.shape.read(answer)
        except ValueError as problem:
            if run.repaired:
                invalid = InvalidOutput(str(problem), answer)
                raise Halt(StopReason.FAILED, TurnError(ErrorKind.OUTPUT, str(invalid)), invalid) from None
            run.repaired = True
            return further(f"That answer was not accepted: {problem}. Do not repeat the work; correct the answer.")
        return None

    def _send(self, run: _Run, draft: Draft) -> None:
        driver, turn = self._driver, run.turn
        message = self._message(draft)
        if turn.was_steer:  # an agent may drop, in silence, a message whose id it has seen
            message = replace(message, id=new_id())
        run.led = not self.is_command(draft.prompt)  # a command is one only at the start of the text
        if run.led:
            conversation = driver.conversation
            parts = [*conversation.lead(not turn.local, driver.options.context_limit), *conversation.notes]
            parts += [message.text, draft.postscript]
            conversation.notes = []
            if draft.shape and driver.adapter.takes_schema(draft.shape.schema):
                message = replace(message, schema=draft.shape.schema)
            elif draft.shape:
                parts.append(draft.shape.request)
            message = replace(message, text="\n\n".join(filter(None, parts)))
        run.message_id, run.output_before = message.id, _output(turn)
        was_local, turn.with_agent, turn.local = turn.local, True, False
        driver.last_heard = anyio.current_time()
        try:
            driver.adapter.prompt(message)
        except TeamsterError:  # the adapter refused the message, so the agent has not seen it
            run.message_id, turn.with_agent, turn.local = None, False, was_local
            raise

    def _message(self, draft: Draft) -> Message:
        takes_images = self._driver.info.details.capabilities.supports(Capability.IMAGES)
        return attachments.message_for(draft.prompt, draft.files, takes_images, bool(self._driver.options.launcher))


def further(text: str) -> Draft:
    """A message of ours that keeps a turn going."""
    return Draft(Prompt(new_id(), text, literal=True))


def _output(turn: Turn) -> int:
    return len(turn.messages) + len(turn.tools)


def _halt(run: _Run, why: Halt | TeamsterError) -> None:
    halt = why if isinstance(why, Halt) else Halt(StopReason.FAILED, TurnError(ErrorKind.HOST, str(why)), why)
    run.done, run.turn.raised = replace(run.done, stop=halt.stop, error=halt.error), halt.raised
