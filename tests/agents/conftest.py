import asyncio
import contextlib

import pytest

from teamster import Runtime
from teamster.testing import ScriptedModel
from teamster.testing.scenarios import Scenario, play

PROBED = {}


@pytest.fixture
def anyio_backend():
    # The real CLIs are slow to start, and the rest of the suite runs the same engine on trio.
    return "asyncio"


@pytest.fixture
def scripted():
    """Starts a `ScriptedModel` that lasts as long as the test."""
    with contextlib.ExitStack() as stack:
        yield lambda script, **settings: stack.enter_context(ScriptedModel(script, **settings))


@pytest.fixture
def on_stage(agent):
    """Plays a scenario, or a function of a `Stage`, in the lived-in setting. Returns the details and the outcome.

    The host is started by `asyncio.run`, as an application's is: anyio's test runner hides some faults.
    """

    async def main(scenario):
        async with Runtime() as runtime:
            if agent not in PROBED:
                with ScriptedModel([]) as model:
                    PROBED[agent] = await runtime.probe(agent, **model.options(agent))
            return PROBED[agent], await play(scenario, runtime, runtime.discover().require(agent), PROBED[agent])

    def run(scenario):
        if isinstance(scenario, Scenario):
            return asyncio.run(main(scenario))
        _, outcome = asyncio.run(main(Scenario(scenario.__name__, "", None, scenario)))
        assert outcome.verdict == "works"
        return None

    return run
