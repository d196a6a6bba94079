"""What a newcomer tries first gets an error that says what to do."""

import pytest

from teamster import InvalidConfiguration, Runtime, UnsupportedFeature


def test_a_plain_with_points_to_the_blocking_runtime():
    with pytest.raises(TypeError, match=r"teamster\.sync\.Runtime"), Runtime():
        pass


@pytest.mark.parametrize("entry", [len, "Read"])
async def test_a_function_or_a_name_is_no_tool(anyio_backend, entry):
    async with Runtime.with_mock("Hi.") as runtime:
        with pytest.raises(InvalidConfiguration, match=r"@tool .* builtin_tools"):
            await runtime.open("claude", cwd=".", tools=[entry])


async def test_a_key_is_named_as_the_reason_for_no_quotas(anyio_backend):
    async with Runtime.with_mock("Hi.", capabilities=[]) as runtime:
        with pytest.raises(UnsupportedFeature, match="logged in with a key"):
            await runtime.plan_usage("claude")
