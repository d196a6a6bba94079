"""A conversation's messages, gathered from its events."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from teamster.model import events
from teamster.model.events import Event, HistoryChange, TextDelta
from teamster.model.history import HistoryMessage, Role
from teamster.model.tools import PlanStep, ToolCall
from teamster.model.turns import Prompt

ATTACHED_FILE = "\n\nAttached file: "
"""Precedes each attachment's path in a user's message."""


class Transcript:
    """Builds the messages from events. Leaves out reasoning, subagents' work, and prompts that reached no agent."""

    def __init__(self) -> None:
        self.partial = False
        """True if the conversation began before these messages, and only its agent knows the earlier part."""
        self.fork_points: dict[str, str] = {}
        """The id of the turn that ends at each fork point."""
        self.plan: tuple[PlanStep, ...] = ()
        self.read_earlier: Callable[[], Awaitable[None]] | None = None
        """Set while the earlier messages are only in the store. Await `load` before anything that needs them."""
        self._ended: list[HistoryMessage] = []
        self._running: dict[tuple[Role, str], HistoryMessage] = {}
        self._turn_id: str | None = None
        self._parts: dict[str, list[str]] = {}
        self._background_tools: set[str] = set()
        self._sizes = [0]
        """Item `n` is `characters` as it would be with the first `n` ended messages. Filled in on demand."""

    @property
    def has_ended_turns(self) -> bool:
        return bool(self._ended)

    async def load(self) -> None:
        if self.read_earlier:
            await self.read_earlier()

    def unload(self, read_earlier: Callable[[], Awaitable[None]]) -> None:
        self.read_earlier, self._ended, self.fork_points, self._sizes = read_earlier, [], {}, [0]

    def take_over(self, other: "Transcript") -> None:
        """In place, since others refer to this object."""
        vars(self).update(vars(other))

    def messages(self, running: bool = True) -> list[HistoryMessage]:
        """The messages of the ended turns and, with `running`, of the turn in progress."""
        return self._ended + (self._running_messages() if running else [])

    def _running_messages(self) -> list[HistoryMessage]:
        return [
            replace(message, text="".join(self._parts[id])) if role == Role.ASSISTANT and id in self._parts else message
            for (role, id), message in self._running.items()
        ]

    def characters(self) -> int:
        """The length of the ended turns' messages, from the latest summary on."""
        sizes = self._sizes
        for message in self._ended[len(sizes) - 1 :]:
            tool, before = message.tool, 0 if message.role == Role.SUMMARY else sizes[-1]
            sizes.append(before + len(message.text) + (len(tool.output or "") + len(str(tool.input)) if tool else 0))
        return sizes[-1]

    def turn_ids(self) -> list[str]:
        """The ids of the ended turns that began with a prompt, oldest first."""
        return list(dict.fromkeys(each.turn_id for each in self._ended if each.role == Role.USER and each.turn_id))

    def until(self, fork_point: str | None) -> list[HistoryMessage] | None:
        """The messages up to a fork point or the end of a turn. None if there is no such point or turn."""
        if fork_point is None:
            return list(self._ended)
        turn_id = self.fork_points.get(fork_point, fork_point)
        ends = [index for index, message in enumerate(self._ended, 1) if message.turn_id == turn_id]
        return self._ended[: ends[-1]] if ends else None

    def observe(self, batch: Iterable[Event]) -> None:
        parts = self._parts
        for event in batch:
            if type(event) is TextDelta and (known := parts.get(event.message_id)):
                known.append(event.text)
            elif event.parent_tool_id is None:
                self._observe(event)

    def _observe(self, event: Event) -> None:
        in_turn = event.turn_id is not None and event.turn_id == self._turn_id
        match event:
            case TextDelta(text, id) if in_turn:
                self._parts[id] = [text]
                self._running[Role.ASSISTANT, id] = HistoryMessage(Role.ASSISTANT, "", event.turn_id)
            case events.MessageEnded(id, discarded) if id in self._parts:
                text, key = "".join(self._parts.pop(id)), (Role.ASSISTANT, id)
                self._running[key] = replace(self._running[key], text=text)
                if discarded:
                    del self._running[key]
            case events.ToolUpdated(tool) if in_turn:
                self._running[Role.TOOL, tool.id] = HistoryMessage(Role.TOOL, tool.title, event.turn_id, tool)
            case events.ToolUpdated(tool) if tool.id in self._background_tools and tool.status.final:
                self._background_ended(tool, event.turn_id)
            case events.TurnStarted(prompt):
                self._turn_id = event.turn_id
                if prompt:
                    self._add_prompt(prompt)
            case events.UserMessage(prompt) if in_turn:
                self._add_prompt(prompt)
            case events.TurnEnded():
                self._turn_ended(event)
            case events.ContextCompacted(summary=str(summary)):
                self._ended.append(
                    HistoryMessage(Role.SUMMARY, summary, self._ended[-1].turn_id if self._ended else None)
                )
            case events.PlanUpdated(steps):
                self.plan = steps
            case events.HistoryChanged():
                self._changed(event)

    def _background_ended(self, tool: ToolCall, turn_id: str | None) -> None:
        self._background_tools.remove(tool.id)
        for index in reversed(range(len(self._ended))):
            message = self._ended[index]
            if message.tool and (message.tool.id, message.turn_id) == (tool.id, turn_id):
                self._ended[index] = replace(message, tool=tool)
                del self._sizes[index + 1 :]
                return

    def _add_prompt(self, prompt: Prompt) -> None:
        text = prompt.text + "".join(f"{ATTACHED_FILE}{path}" for path in prompt.attachments)
        self._running[Role.USER, prompt.id] = HistoryMessage(Role.USER, text, self._turn_id)

    def _turn_ended(self, ended: events.TurnEnded) -> None:
        if not ended.local:
            self._ended += self._running_messages()
            tools = (each.tool for each in self._running.values() if each.tool)
            self._background_tools.update(tool.id for tool in tools if not tool.status.final)
            if ended.fork_point and ended.turn_id:
                self.fork_points[ended.fork_point] = ended.turn_id
        self._running.clear()
        self._parts.clear()
        self._turn_id = None

    def _changed(self, changed: events.HistoryChanged) -> None:
        self._sizes = [0]
        if changed.change in (HistoryChange.CLEAR, HistoryChange.LOADED):
            self._ended, self.partial, self.plan = list(changed.messages), changed.partial, ()
            self.read_earlier = None
        elif changed.change == HistoryChange.HANDOFF:
            self.partial = False  # the new agent knows only this transcript
            self._running = {  # in mid-turn, the new agent may reuse the previous agent's tool ids
                (role, f"{changed.sequence}/{id}" if role == Role.TOOL else id): message
                for (role, id), message in self._running.items()
            }
        elif changed.change == HistoryChange.ROLLBACK:
            removed = set(changed.removed_turn_ids)
            cuts = (index for index, message in enumerate(self._ended) if message.turn_id in removed)
            del self._ended[next(cuts, len(self._ended)) :]
