"""Turns a session's events into `session/update`s. Does no I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from teamster import (
    DiagnosticLevel,
    HistoryChange,
    HistoryMessage,
    PlanStep,
    Role,
    Session,
    ToolCall,
    ToolStatus,
    Usage,
)
from teamster.cli import notices
from teamster.cli.acp.content import fenced, text_block, tool_call, tool_id, tool_text
from teamster.cli.acp.prompts import without_attachments
from teamster.model import events
from teamster.model.tools import DENIAL
from teamster.wire.framing import Frame

_LIVE_OUTPUT_CHARS = 4000  # each update repeats a call's whole content


@dataclass(slots=True)
class _Running:
    id: str
    output: str = ""
    """Only its end."""
    is_sent: bool = True


class Updates:
    def __init__(self, send: Callable[[Frame], None], takes_notices: bool) -> None:
        self._send = send
        self._takes_notices = takes_notices
        self._denials: dict[str, str] = {}
        """For each call that the editor knows, why it was denied, if it was. Later events do not repeat that."""
        self._running: dict[str, _Running] = {}
        """By the agent's own id."""
        self._ids: dict[object, str] = {}
        """An id for each of this turn's messages. The agents' own may repeat in the next turn."""
        self._speaking: str | None = None
        """The message that the editor would append the next text to."""
        self._said: list[str] = []

    def send(self, kind: str, /, **fields: Any) -> None:
        self._send({"sessionUpdate": kind, **fields})

    def show(self, event: events.Event, session: Session) -> None:
        match event:
            case events.ToolUpdated(call):
                self.tool(call, event.turn_id, session, event.extensions.get(DENIAL, ""))
            case events.ToolOutputDelta(tool_id=id, text=text) | events.TextDelta(text, parent_tool_id=str(id)):
                if running := self._running.get(id):
                    running.output, running.is_sent = (running.output + text)[-_LIVE_OUTPUT_CHARS:], False
            case events.Diagnostic(message=message, level=DiagnosticLevel.WARNING):
                self.notice(message)
            case _ if event.parent_tool_id:  # a subagent's reasoning, plan and context are not the conversation's
                pass
            case events.TurnStarted():
                self._ids, self._speaking = {}, None
            case events.TextDelta(text, id):
                self._say(text, self._ids.setdefault(id, str(uuid4())))
            case events.ReasoningDelta(text):
                self._speaking = None
                self.send("agent_thought_chunk", content=text_block(text))
            case events.MessageEnded(id, discarded):
                if self._ids.pop(id, None) and discarded:  # the protocol cannot take text back
                    self.notice("The agent has withdrawn its last message.")
            case events.CommandOutput(text):
                self.say(fenced(text) if "\n" in text.strip() else text)
            case events.PlanUpdated(steps):
                self.plan(steps)
            case events.PlanProposed(plan) if plan not in "".join(self._said):
                self.say(plan)
            case events.Retrying():
                self.notice(notices.retrying(event))
            case events.ContextCompacted(automatic=True):
                self.notice(notices.compacted(event), "info")
            case events.HistoryChanged(HistoryChange.HANDOFF, agent=agent, error=error) if error:
                self.notice(f"{agent} takes over: {error.message}")
            case events.ContextUsage():
                self.usage(session)
            case events.TurnEnded(limit=limit):
                if limit:
                    self.notice(f"The turn was stopped at its limit: {limit}.")
                self.usage(session)

    def flush(self) -> None:
        """Call after a batch of events, so that a flood of output costs one update."""
        for running in self._running.values():
            if running.output and not running.is_sent:
                self.send("tool_call_update", toolCallId=running.id, content=[tool_text(fenced(running.output))])
            running.is_sent = True

    def replay(self, history: Sequence[HistoryMessage], session: Session) -> None:
        for message in history:
            if message.tool:
                self.tool(message.tool, message.turn_id, session)
            elif message.role == Role.USER:
                self._speaking = None
                content = text_block(without_attachments(message.text))
                self.send("user_message_chunk", content=content, messageId=str(uuid4()))
            elif message.role == Role.ASSISTANT:
                self.say(message.text)
        if session.plan:
            self.plan(session.plan)
        self.usage(session)

    def tool(self, call: ToolCall, turn_id: str | None, session: Session, denial: str = "") -> None:
        is_new = (id := tool_id(call, turn_id)) not in self._denials
        self._denials[id] = (denial or self._denials.get(id, "")) if call.status == ToolStatus.DENIED else ""
        state = tool_call(call, turn_id, session.info.cwd, self._denials[id])
        self.send("tool_call" if is_new else "tool_call_update", **state)
        if is_new:
            self._speaking = None
        if call.status.final:
            self._running.pop(call.id, None)
        else:  # the update has replaced the output so far
            self._running.setdefault(call.id, _Running(id)).is_sent = False

    def plan(self, steps: Sequence[PlanStep]) -> None:
        self.send(
            "plan", entries=[{"content": each.text, "priority": "medium", "status": each.status} for each in steps]
        )

    def usage(self, session: Session) -> None:
        if (context := session.context) and context.window_tokens:
            usd = sum(session.usage.values(), Usage()).cost_usd
            cost = {} if usd is None else {"cost": {"amount": usd, "currency": "USD"}}
            self.send("usage_update", used=context.used_tokens, size=context.window_tokens, **cost)

    def notice(self, text: str, severity: str = "warning") -> None:
        if self._takes_notices:
            self.send("notice", severity=severity, title=text)
        else:
            self.say(f"{fenced(f'teamster: {text}')}\n")

    def say(self, markdown: str) -> None:
        self._say(markdown, str(uuid4()))

    def _say(self, text: str, id: str) -> None:
        if self._speaking != id:
            # An editor that knows no message ids would run two messages together.
            text, self._speaking, self._said = f"\n\n{text}" if self._speaking else text, id, []
        self._said.append(text)
        self.send("agent_message_chunk", content=text_block(text), messageId=id)
