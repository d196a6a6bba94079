"""Asks the agent for a summary of its conversation. This is no turn, so the application sees none of the answer."""

from collections.abc import Sequence

from teamster.engine.current import CurrentAgent
from teamster.engine.dispatcher import Dispatcher
from teamster.engine.state.turn import new_id
from teamster.engine.waiting import Outcome
from teamster.model.errors import TurnFailed
from teamster.model.events import Diagnostic, PlanUsageUpdated
from teamster.model.requests import Deny
from teamster.model.turns import StopReason
from teamster.wire import signals
from teamster.wire.adapter import Message

SUMMARY_REQUEST = (
    "Write a summary of this conversation for whoever goes on with it, and who will see nothing else. Give the goal, "
    "the decisions, the files that were touched, what is done and what is left. Use no tools."
)


async def ask_for_summary(dispatcher: Dispatcher, agent: CurrentAgent, preamble: Sequence[str]) -> str:
    message = Message(new_id(), "\n\n".join([*preamble, SUMMARY_REQUEST]), literal=True)
    parts: list[str] = []
    answered: Outcome[signals.TurnDone] = Outcome()

    def intercept(signal: signals.Signal) -> bool:
        match signal:
            case signals.Text(text, reasoning=False, parent=None):
                parts.append(text)
            case signals.MessageDone(discarded=True):
                parts.clear()
            case signals.Asked(request):
                agent.adapter.answer(request.id, Deny("Use no tools for this. Answer in text."))
            case signals.TurnDone(message.id):
                answered.succeed(signal)
            case signals.Response() | signals.Send() | signals.InfoChanged() | signals.Used() | signals.Retracted():
                return False
        return not isinstance(signal, Diagnostic | PlanUsageUpdated)

    dispatcher.intercept = intercept
    try:
        agent.adapter.prompt(message)
        done = await answered.get()
    finally:
        dispatcher.intercept = None
    if done.stop == StopReason.FAILED:
        raise agent.exception_for(done.error)
    if done.stop != StopReason.COMPLETED or not (summary := "".join(parts).strip()):
        raise TurnFailed(f"{agent.id} wrote no summary")
    return summary
