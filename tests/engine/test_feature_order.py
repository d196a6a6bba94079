"""The order in which hooks fire does not depend on what else a session has."""

import contextlib

import pytest

import teamster as t


@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize("at_open", [False, True])
async def test_a_plan_is_put_before_the_stop_hook_fires(tmp_path, anyio_backend, observed, at_open):
    seen = []

    def approve(_):
        seen.append("plan")
        return t.Allow()

    observers = [lambda _: contextlib.nullcontext(lambda event: None)] * observed
    options = {"on_request": approve, "hooks": {"stop": [lambda context: seen.append(context.text)]}}
    async with t.Runtime.with_mock(["<proposed_plan>Edit.</proposed_plan>", "Done."], observers=observers) as runtime:
        session = await runtime.open("claude", cwd=tmp_path, permissions="plan" if at_open else "ask", **options)
        await session.configure("permissions", "plan")
        await session.run("Go")
    assert seen == ["plan", "Done."]
