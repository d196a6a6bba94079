"""A message to the agent that is no turn: its answer comes to us, and the application sees nothing of it."""

from __future__ import annotations

from teamster.engine.waiting import Outcome
from teamster.model.events import Diagnostic, PlanUsageUpdated
from teamster.model.requests import Deny
from teamster.wire import signals
from teamster.wire.adapter import Adapter


class Aside:
    def __init__(self, adapter: Adapter, message_id: str) -> None:
        self.parts: list[str] = []
        self.done: Outcome[signals.TurnDone] = Outcome()
        self._adapter = adapter
        self._message_id = message_id

    def takes(self, signal: signals.Signal) -> bool:
        """False for what concerns the session all the same."""
        match signal:
            case signals.Text(text, reasoning=False, parent=None):
                self.parts.append(text)
            case signals.MessageDone(discarded=True):
                self.parts.clear()
            case signals.Asked(request):
                self._adapter.answer(request.id, Deny("Use no tools for this. Answer in text."))
            case signals.TurnDone(self._message_id):
                self.done.succeed(signal)
            case signals.Response() | signals.Send() | signals.InfoChanged() | signals.Used() | signals.Retracted():
                return False
        return not isinstance(signal, Diagnostic | PlanUsageUpdated)
