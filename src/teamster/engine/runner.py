"""Takes each turn from its prompt, through its messages, to its result.

Every turn passes through the phases of `state/turn.py`. Before a message, after an answer and before the end, the
features have a step. The turn waits for a step only if a feature has work in it.
"""

import copy
from collections.abc import Callable, Sequence
from contextvars import Context, ContextVar, copy_context
from dataclasses import field, replace
from functools import cached_property, partial

import anyio
import anyio.lowlevel

from teamster.control.permissions import Gate
from teamster.engine import attachments
from teamster.engine.buffer import Buffer
from teamster.engine.conversation import Conversation
from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.feature import Draft, EndTurn, Feature
from teamster.engine.reentry import refuse_deadlock
from teamster.engine.state.turn import FollowUp, Phase, Turn, new_id
from teamster.engine.tasks import SessionTasks
from teamster.engine.waiting import Outcome
from teamster.model.agents import Capability
from teamster.model.dataclass import dataclass
from teamster.model.errors import TeamsterError
from teamster.model.events import Diagnostic, UserMessage
from teamster.model.turns import Delivery, ErrorKind, Prompt, StopReason, TurnError, TurnResult
from teamster.wire.adapter import Image, Message, PastTurn
from teamster.wire.signals import TurnDone

step_of: ContextVar[Turn | None] = ContextVar("step_of", default=None)
"""In a step's task, and so in the commands and hooks that it calls: the turn that the step belongs to."""


@dataclass(slots=True)
class _Run:
    """What the runner needs to remember about the running turn."""

    turn: Turn
    draft: Draft
    """The turn's first message."""
    variables: Context
    """The context variables of the call that submitted the prompt."""
    has_task: bool = False
    step: anyio.CancelScope | None = None
    """Set from when a step is due until it is done."""
    notes: list[str] = field(default_factory=list)
    """The notes sent so far. They are no part of the history, so a fallback agent is sent them again."""
    sent_preamble: bool = False
    output_before: int = 0
    finishing: bool = False

    def cancel_step(self) -> None:
        """The last step is never cancelled, since it may be saving the turn's files."""
        if self.step and not self.finishing:
            self.step.cancel()


class Runner:
    def __init__(
        self,
        dispatcher: Dispatcher,
        tasks: SessionTasks,
        agent: CurrentAgent,
        conversation: Conversation,
        features: Sequence[Feature],
        refresh_info: Callable[[], None],
        gate: Gate,
    ) -> None:
        self._gate = gate
        self._dispatcher = dispatcher
        self._tasks = tasks
        self._agent = agent
        self._conversation = conversation
        self._features = features
        self._refresh_info = refresh_info
        self._drafts: dict[str, tuple[Draft, Context]] = {}
        """The prompts as they were given, until their turn ends or the agent confirms them as steers."""
        self._awaited: dict[str, tuple[Outcome[TurnResult], Buffer | None]] = {}
        """The turns that `run` or `stream` is waiting for."""
        self._run: _Run | None = None

    @cached_property
    def _screening(self) -> anyio.Lock:
        return anyio.Lock()

    # The application's calls

    def load_files(self, paths: object) -> dict[str, Image | None]:
        info, options = self._agent.info, self._agent.options
        files = attachments.load_for_launcher(paths, info) if options.launcher else attachments.load(paths, info.cwd)
        if options.sandbox:
            attachments.check_shown(files, info, self._agent.link.shows)
        return files

    def draft_of(self, stored: Prompt) -> Draft:
        files = self.load_files(stored.attachments)
        return Draft(replace(stored, attachments=tuple(files)), files)

    def remember(self, draft: Draft) -> None:
        self._drafts[draft.prompt.id] = draft, copy_context()

    def submit(self, draft: Draft, steer: bool = False, is_stored: bool = False) -> Delivery:
        prompt = draft.prompt
        self.remember(draft)
        steer = steer and self._agent.supports(Capability.STEER) and not self._is_command(prompt)
        with self._dispatcher.update() as rules:
            return rules.submit(prompt, prompt.id not in self._awaited, steer, is_stored)

    async def check_can_wait(self, draft: Draft) -> None:
        """Raises if the session is closed, or if the caller would deadlock by waiting for this turn."""
        await refuse_deadlock(self._tasks, draft.prompt.text)
        self._tasks.check_open()

    def submit_awaited(self, draft: Draft, outcome: Outcome[TurnResult], buffer: Buffer | None = None) -> None:
        """Submit a turn whose result goes to `outcome`. `buffer` is ended with the turn."""
        self._awaited[draft.prompt.id] = outcome, buffer
        self.submit(draft)

    def cancel(self, turn_id: str) -> None:
        """Stop the turn, whether it is running or still in the queue."""
        with self._dispatcher.update() as rules:
            rules.cancel(turn_id)

    # A turn's phases

    def begin(self, turn: Turn) -> None:
        if turn.prompt and turn.id not in self._drafts:  # the turn rules wrote it, after a late answer
            self.remember(Draft(turn.prompt))
        self._run = _Run(turn, *self._drafts[turn.id])
        self._start_step(self._run)

    def _start_step(self, run: _Run) -> None:
        turn = run.turn
        run.finishing = turn.phase is Phase.FINISHING
        screened = turn.phase is Phase.PREPARING and self._screens_prompts
        has_work = screened or any(feature.has_work(turn, run.draft) for feature in self._features)
        if has_work and (run.finishing or not turn.stopping):
            run.step = anyio.CancelScope()
            if not run.has_task:
                run.has_task = True
                run.variables.run(self._tasks.spawn, partial(self._do_steps, run))
        else:
            self._advance(run, run.draft if turn.phase is Phase.PREPARING else None)

    async def _do_steps(self, run: _Run) -> None:
        """All of a turn's steps share one task, so a context variable that one hook sets lasts until the next."""
        step_of.set(run.turn)
        while run.turn.result is None:
            await (self._do_step(run, run.step) if run.step else self._dispatcher.changed.wait())

    async def _do_step(self, run: _Run, scope: anyio.CancelScope) -> None:
        turn, message = run.turn, None
        with scope:
            try:
                await anyio.lowlevel.checkpoint_if_cancelled()
                message = await self._call_features(run)
            except (EndTurn, TeamsterError) as error:
                self._set_outcome(turn, error)
            if message and not turn.stopping:
                await self._dispatcher.wait_until_not_held()  # the agent may be restarting
                # A fallback's request to go on is left out of the history, where the prompt itself stands.
                if message.prompt != turn.prompt and message.follow_up is not FollowUp.FALLBACK:
                    self._dispatcher.emit(UserMessage(message.prompt))
        run.step = None
        self._advance(run, message)

    async def _call_features(self, run: _Run) -> Draft | None:
        """Do the step of the turn's phase. Returns the message to send next, if any."""
        turn = run.turn
        match turn.phase:
            case Phase.PREPARING:
                run.draft = await self._screened(run.draft)
                for feature in self._features:
                    run.draft = await feature.before_turn(turn, run.draft)
                return run.draft
            case Phase.REVIEWING:
                for feature in self._features:
                    if follow_up := await feature.after_answer(turn, run.draft):
                        return replace(follow_up, output_schema=run.draft.output_schema)
            case Phase.FINISHING:
                for feature in self._features:
                    await feature.finish_turn(turn)
        return None

    def _advance(self, run: _Run, message: Draft | None) -> None:
        """After a step, move the turn to its next phase."""
        turn = run.turn
        with self._dispatcher.update() as rules:
            if turn.phase is Phase.FINISHING:
                rules.finish(turn)
            elif turn.phase is not Phase.ENDED and not (message and self._send(run, message)):
                rules.conclude(turn)
                self._start_step(run)

    def _send(self, run: _Run, draft: Draft) -> bool:
        """False if the turn rules or the adapter refuse the message."""
        turn, agent, conversation = run.turn, self._agent, self._conversation
        message, mid_turn = self._message(draft), not turn.local
        if turn.was_steer:  # an agent may silently drop a message whose id it has seen
            message = replace(message, id=new_id())
        if not self._dispatcher.rules.send(turn, message.id, draft.follow_up):
            return False
        run.sent_preamble = not self._is_command(draft.prompt)  # a command works only at the start of the text
        if run.sent_preamble:
            run.notes += (notes := conversation.take_notes())
            parts = conversation.preamble(mid_turn, agent.options.context_limit)
            parts += run.notes if draft.follow_up is FollowUp.FALLBACK else notes
            parts += [message.text, draft.postscript]
            if draft.output_schema and agent.adapter.takes_schema(draft.output_schema.schema):
                message = replace(message, schema=draft.output_schema.schema)
            elif draft.output_schema:
                parts.append(draft.output_schema.request)
            message = replace(message, text="\n\n".join(filter(None, parts)))
        run.output_before = _output_count(turn)
        self._dispatcher.last_activity = anyio.current_time()
        try:
            agent.adapter.prompt(message)
        except TeamsterError as error:
            self._set_outcome(turn, error)
            return False
        return True

    def turn_done(self, done: TurnDone) -> None:
        """The agent has answered a message, or has ended a turn of its own."""
        run, rules = self._run, self._dispatcher.rules
        if not (run and run.turn is rules.turn and done.prompt_id and done.prompt_id == run.turn.message_id):
            rules.receive(done)
            return
        turn = run.turn
        self._conversation.add_native_turn(turn.id, PastTurn(done.prompt_id, done.fork_point))
        if run.sent_preamble and (done.stop == StopReason.COMPLETED or _output_count(turn) > run.output_before):
            self._conversation.preamble_delivered(turn.id)
            self._refresh_info()
        rules.receive(done)
        self._dispatcher.changed.notify()
        self._start_step(run)

    def interrupt(self, turn: Turn) -> None:
        if turn.phase is Phase.ANSWERING:
            self._agent.adapter.interrupt()
        elif turn.stopping and self._run and self._run.turn is turn:
            self._run.cancel_step()

    def _set_outcome(self, turn: Turn, why: EndTurn | TeamsterError) -> None:
        end = why if isinstance(why, EndTurn) else EndTurn(StopReason.FAILED, TurnError(ErrorKind.HOST, str(why)), why)
        self._dispatcher.rules.set_outcome(turn, end.stop, end.error, end.raised, end.limit)

    def _is_command(self, prompt: Prompt) -> bool:
        name = "".join(prompt.text.split(maxsplit=1)[:1])  # a prompt with attachments may have no text
        return not prompt.literal and any(name == f"/{each.name}" for each in self._agent.info.details.commands)

    def _message(self, draft: Draft) -> Message:
        takes_images, remote = self._agent.supports(Capability.IMAGES), bool(self._agent.options.launcher)
        message = attachments.message_for(draft.prompt, draft.files, takes_images, remote)
        return replace(message, read_only=self._gate.mode.forbids_changes)

    @property
    def _screens_prompts(self) -> bool:
        return any(feature.screens_prompts for feature in self._features)

    async def _screened(self, draft: Draft) -> Draft:
        for feature in self._features:
            draft = await feature.screen(draft)
        return draft

    # Steering

    def steer(self, turn: Turn, prompt: Prompt) -> None:
        draft, _ = self._drafts[prompt.id]
        if self._screens_prompts:
            self._tasks.spawn(partial(self._screen_and_steer, turn, draft))
        else:
            self._send_steer(turn, draft)

    async def _screen_and_steer(self, turn: Turn, draft: Draft) -> None:
        async with self._screening:  # keeps steering prompts in order
            try:
                screened = await self._screened(draft)
            except EndTurn as blocked:
                if self._dispatcher.rules.block_steer(turn, draft.prompt.id):
                    self.steer_settled(draft.prompt.id)
                    self._dispatcher.notify(Diagnostic("prompt_blocked", f"a steering prompt was {blocked.raised}"))
                return
        self._send_steer(turn, screened)

    def _send_steer(self, turn: Turn, draft: Draft) -> None:
        if self._dispatcher.rules.send_steer(turn, draft.prompt):
            message = self._message(draft)
            notes = self._conversation.take_notes()
            if self._run:
                self._run.notes += notes
            self._agent.adapter.steer(replace(message, text="\n\n".join([*notes, message.text])))

    def steer_settled(self, prompt_id: str) -> None:
        """The steering prompt was confirmed or blocked, so it will not become a turn of its own."""
        self._drafts.pop(prompt_id, None)

    # The result

    def deliver_result(self, turn: Turn) -> None:
        self._drafts.pop(turn.id, None)
        if (run := self._run) and run.turn is turn:
            self._run = None
            if turn.message_id:  # the agent was lost while it answered
                self._conversation.add_native_turn(turn.id, PastTurn(turn.message_id, None))
            run.cancel_step()
        if awaited := self._awaited.pop(turn.id, None):
            assert turn.result is not None
            wake = partial(self._wake_caller, *awaited, turn.result, self._error_for(turn, turn.result))
            self._dispatcher.publisher.after_events(wake)

    def _wake_caller(
        self, outcome: Outcome[TurnResult], buffer: Buffer | None, result: TurnResult, error: TeamsterError | None
    ) -> None:
        if error := copy.copy(self._dispatcher.publisher.failure) or error:
            error.result = result
            outcome.fail(error)
        else:
            outcome.succeed(result)
        if buffer:
            self._dispatcher.hub.end(buffer, error)

    def _error_for(self, turn: Turn, result: TurnResult) -> TeamsterError | None:
        """What `run` raises for this turn, if anything."""
        ended_by_close = result.error.kind == ErrorKind.AGENT if result.error else result.stop == StopReason.CANCELLED
        if self._tasks.ending and ended_by_close:
            return copy.copy(self._tasks.ending)
        return turn.raised or self._agent.exception_for(result.error) if result.stop == StopReason.FAILED else None


def _output_count(turn: Turn) -> int:
    return len(turn.messages) + len(turn.tools)
