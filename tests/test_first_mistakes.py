"""What a newcomer tries first gets an error that says what to do."""

import pytest

from teamster import (
    Allow,
    HistoryMessage,
    InMemoryStore,
    InvalidConfiguration,
    InvalidRequest,
    Price,
    Runtime,
    UnsupportedFeature,
)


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


@pytest.mark.parametrize("settings", [{"profiles": "claude"}, {"observers": print}, {"login_shell": "no"}], ids=str)
def test_a_wrong_setting_of_the_runtime_is_named(settings):
    with pytest.raises(InvalidConfiguration, match=next(iter(settings))):
        Runtime(**settings)


@pytest.mark.parametrize("price", [Price("3", 15), Price(None, None), Price(1, -1), Price(1, 1, float("nan"))], ids=str)
async def test_a_price_that_is_no_amount_is_refused(price):
    async with Runtime.with_mock("Hi.") as runtime:
        with pytest.raises(InvalidConfiguration, match="must be a number"):
            await runtime.open("claude", cwd=".", prices={"mock": price})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda session: session.clear([HistoryMessage("system", "a")]), "'system' is not one of user"),
        (lambda session: session.clear([HistoryMessage("user", [{"text": "a"}])]), "history: expected a string"),
        (lambda session: session.clear([HistoryMessage("tool", "a", tool={})]), "must be a ToolCall"),
        (lambda session: session.answer({}, Allow()), "request_id"),
        (lambda session: session.dequeue(object()), "prompt_id"),
        (lambda session: session.cancel("a-turn"), "clear_queue"),
        (lambda session: session.cancel(turn_id=1), "turn_id"),
        (lambda session: session.rollback(files="no"), "files"),
        (lambda session: session.run("go", literal="no"), "literal"),
        (lambda session: session.run("go", output={"items": {"$ref": "#/$defs/a"}}), "does not hold"),
    ],
)
async def test_a_wrong_argument_is_named_and_changes_nothing(call, words):
    async with Runtime.with_mock({"": "Hi."}, store=InMemoryStore()) as runtime:
        session = await runtime.open("claude", cwd=".")
        await session.run("first")
        with pytest.raises(InvalidRequest, match=words):
            await call(session)
        assert [message.text for message in await session.store.history(session.id)] == ["first", "Hi."]
