import contextlib

import pytest

from teamster import Runtime


@pytest.fixture
async def play(tmp_path, anyio_backend):
    """Opens a session on a mock that plays the given script."""
    async with contextlib.AsyncExitStack() as stack:

        async def open(script, **options):
            runtime = await stack.enter_async_context(Runtime.with_mock(script))
            return await runtime.open("claude", cwd=tmp_path, **options)

        yield open


@pytest.fixture
def until():
    """Reads a session's events up to the first of a class, and returns all that it read."""

    async def read(session, kind):
        seen = []
        async for event in session.events:
            seen.append(event)
            if isinstance(event, kind):
                return seen
        pytest.fail(f"no {kind.__name__} in {seen}")

    return read
