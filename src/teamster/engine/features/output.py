"""`output=`: reads the answer as the type that was asked for, and asks once for a repair if it does not fit."""

from teamster.engine.feature import Draft, EndTurn, Feature, follow_up
from teamster.engine.state.turn import FollowUp, Phase, Turn
from teamster.model.errors import InvalidOutput
from teamster.model.turns import ErrorKind, StopReason, TurnError


class StructuredOutput(Feature):
    def has_work(self, turn: Turn, draft: Draft) -> bool:
        return turn.phase is Phase.REVIEWING and draft.output_schema is not None

    async def after_answer(self, turn: Turn, draft: Draft) -> Draft | None:
        if draft.output_schema is None or turn.outcome.stop != StopReason.COMPLETED:
            return None
        answer = turn.last_message if turn.outcome.output is None else turn.outcome.output
        try:
            self.context.set_output(turn, draft.output_schema.read(answer))
        except ValueError as problem:
            if not turn.may_follow_up(FollowUp.REPAIR):
                invalid = InvalidOutput(str(problem), answer)
                raise EndTurn(StopReason.FAILED, TurnError(ErrorKind.OUTPUT, str(invalid)), invalid) from None
            request = f"That answer was not accepted: {problem}. Do not repeat the work; correct the answer."
            return follow_up(FollowUp.REPAIR, request)
        return None
