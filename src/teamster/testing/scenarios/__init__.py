"""One suite of scenarios for every agent: the real CLI, a lived-in scratch home and project, and the scripted model.

The tests run it on the pinned versions, and `teamster doctor` on the installed ones.
"""

from teamster.testing.scenarios import control, extension, history, inputs, mcp, settings, turns, usage, work
from teamster.testing.scenarios.stage import Outcome, Scenario, Verdict, play

SCENARIOS: tuple[Scenario, ...] = tuple(
    each
    for module in (turns, settings, inputs, history, work, mcp, usage, control, extension)
    for each in vars(module).values()
    if isinstance(each, Scenario)
)

__all__ = ["SCENARIOS", "Outcome", "Scenario", "Verdict", "play"]
