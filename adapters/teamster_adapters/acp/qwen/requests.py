"""Qwen Code's own permission requests, which also carry its questions."""

from dataclasses import dataclass

from teamster.model.requests import Allow, Answer, Question, Reply
from teamster.model.tools import ToolCall
from teamster.wire.fields import mappings
from teamster.wire.framing import Frame
from teamster_adapters.acp.permissions import OpenPermission
from teamster_adapters.questions import questions_from


@dataclass(frozen=True, slots=True)
class Approval(OpenPermission):
    """Qwen's own request about a call, which the guard is asked about next."""

    tool: ToolCall

    def response(self, answer: Answer) -> Frame:
        # After a plan, the first option would restore whichever mode came before.
        once = [option for option in self.options if option.get("optionId") == "proceed_once"]
        return OpenPermission(self.wire_id, once + self.options).response(answer)


@dataclass(frozen=True, slots=True)
class Questions(Approval):
    meta: Frame | None = None

    @property
    def questions(self) -> tuple[Question, ...]:
        return questions_from(mappings(self.meta, "qwenQuestions"))

    def response(self, answer: Answer) -> Frame:
        if not isinstance(answer, Reply):
            return Approval.response(self, answer)
        frame = Approval.response(self, Allow())
        frame["result"]["answers"] = {str(at): ", ".join(chosen) for at, chosen in enumerate(answer.answers)}
        return frame
