import contextlib

import pytest

from teamster.testing import ScriptedModel


@pytest.fixture
def anyio_backend():
    # The real CLIs are slow to start, and the rest of the suite runs the same engine on trio.
    return "asyncio"


@pytest.fixture
def scripted():
    """Starts a `ScriptedModel` that lasts as long as the test."""
    with contextlib.ExitStack() as stack:
        yield lambda script, **settings: stack.enter_context(ScriptedModel(script, **settings))
