"""Runs what a session does between turns, such as a rollback or a handoff, and changes its settings.

Each operation returns once it has happened, and raises if it has not.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeVar

import anyio

from teamster.control.permissions import Gate
from teamster.engine import support
from teamster.engine.agent import AgentManager
from teamster.engine.conversation import Conversation
from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.link import remote_support
from teamster.engine.runner import step_of
from teamster.engine.tasks import SessionTasks
from teamster.model.agents import Agent
from teamster.model.errors import ProtocolFailed, SessionBusy
from teamster.model.options import Permissions

_Value = TypeVar("_Value")


class Operations:
    def __init__(
        self,
        dispatcher: Dispatcher,
        tasks: SessionTasks,
        agent: CurrentAgent,
        manager: AgentManager,
        gate: Gate,
        conversation: Conversation,
    ) -> None:
        self._dispatcher = dispatcher
        self._tasks = tasks
        self._agent = agent
        self._manager = manager
        self._gate = gate
        self._conversation = conversation

    @cached_property
    def _configuring(self) -> anyio.Lock:
        return anyio.Lock()

    @property
    def called_before_prompt(self) -> bool:
        """Whether the caller is a slash command or a hook of the running turn, and the agent has been sent nothing."""
        turn = step_of.get()
        return turn is not None and turn is self._dispatcher.rules.turn and turn.local

    async def when_idle(self, operation: Callable[[], Awaitable[_Value]], wakes: bool = True) -> _Value:
        """Run `operation` with no turn starting meanwhile. Raises `SessionBusy` if a turn or another one is running.

        The turn of a slash command does not count as running for that command's own calls. Without
        `wakes`, the operation must do with a sleeping agent.
        """
        rules, own_turn = self._dispatcher.rules, self.called_before_prompt

        async def exclusively() -> _Value:
            await self._manager.wait_while_falling_asleep()
            if rules.held or (not own_turn and (rules.turn or rules.queue)):
                raise SessionBusy("the session is busy: wait for it, or cancel its turn")
            with self._dispatcher.holding_turns():
                await self._conversation.transcript.load()
                if wakes:
                    await self._manager.wake()
                return await operation()

        await self.wait_for_stopping_turn()
        result = await self._tasks.perform(exclusively)
        await self._dispatcher.publisher.drained()
        return result

    async def wait_for_stopping_turn(self) -> None:
        """A cancelled `run` returns at once, a little before its turn has ended."""
        turn = self._dispatcher.rules.turn
        while turn and turn.stopping and turn.result is None and not self._tasks.called_from_inside:
            await self._dispatcher.changed.wait()

    async def with_timeout(self, doing: str, step: Callable[[], Awaitable[None]], seconds: float | None = None) -> None:
        """Wait for a call to the agent. On a timeout the agent is restarted, so it cannot finish the call unseen."""
        seconds = seconds or self._agent.options.handshake_timeout
        with anyio.move_on_after(seconds), self._dispatcher.hub.waiting():
            return await step()
        await self._manager.restart()
        raise ProtocolFailed(self._agent.id, f"was still {doing} after {seconds:g} s, and was restarted")

    async def configure(self, id: str, value: str) -> None:
        async def change() -> None:
            async with self._configuring:
                await self._dispatcher.wait_until_not_held()
                with self._dispatcher.holding_turns():
                    await self._manager.wake()
                    await self.with_timeout(f"setting {id}", partial(self._manager.starter.apply_setting, id, value))

        await self._tasks.perform(change)
        await self._dispatcher.publisher.drained()

    async def set_permissions(self, mode: Permissions) -> None:
        agent = self._agent
        if agent.options.launcher:
            remote_support.check_mode(agent.id, mode)
        needs_other_sandbox = agent.options.sandbox and agent.options.has_read_only_sandbox != (
            mode == Permissions.READ_ONLY
        )
        if needs_other_sandbox or (mode.forbids_changes and not agent.options.guarded):
            await self.when_idle(partial(self._manager.relaunch_in_mode, mode), wakes=False)
        if mode.forbids_changes:
            support.check_guards(agent.info, agent.options, mode)
        with self._dispatcher.update() as rules:
            self._gate.mode = mode
            rules.requests.reconsider()

    async def hand_off(self, agent: Agent | str, options: Mapping[str, Any]) -> None:
        await self.when_idle(partial(self._manager.hand_off, [self._manager.bind(agent, options)]), wakes=False)
