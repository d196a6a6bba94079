import contextlib

import pytest

from teamster import InMemoryStore, Runtime


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
async def play(project, anyio_backend):
    """Opens a session in a runtime of its own, as another process would."""
    async with contextlib.AsyncExitStack() as stack:

        async def open(script, agent="claude", capabilities=None, **options):
            runtime = await stack.enter_async_context(Runtime.with_mock(script, capabilities=capabilities))
            return await runtime.open(agent, **{"cwd": project, **options})

        yield open
