"""A provider's errors are the relay's to tell, whatever the agent makes of them."""

import contextlib
from functools import partial

import httpx
import pytest

from teamster import AuthRequired, Provider, SqliteStore, TurnFailed
from teamster.relay import upstream
from tests.provider.servers import KEY, Call, nothing_listening
from tests.provider.stand_in import OWN_CALL, one_call, retry_for_ever

NO_MODEL = {"error": {"message": "model 'm' not found"}}


def wrong_key(call):
    call.reply(401, {"error": {"message": f"Incorrect API key: {KEY}"}})


FAILURES = {
    "down": (None, TurnFailed, "unreachable", "cannot be reached: the connection was refused"),
    "drops": (Call.drop, TurnFailed, "unreachable", "cannot be reached: it broke off the call"),
    "key": (wrong_key, AuthRequired, "auth", f"rejected the key (HTTP 401: Incorrect API key: {'*' * len(KEY)})"),
    "model": (
        lambda call: call.reply(404, NO_MODEL),
        TurnFailed,
        "unknown_model",
        "has no model 'm' (HTTP 404: model 'm' not found)",
    ),
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(upstream, "_RECONNECT_SECONDS", (0,))


@pytest.fixture
def url_for(serve):
    with nothing_listening() as down:
        yield lambda answer: serve(answer).url if answer else down


async def passes_it_off(agent):
    await agent.post()


@pytest.mark.parametrize("work", [one_call, retry_for_ever, passes_it_off])
@pytest.mark.parametrize("failure", FAILURES)
async def test_each_failure_has_its_own_error(url_for, open_on, failure, work):
    answer, raised, kind, words = FAILURES[failure]
    session = await open_on(url := url_for(answer), work)
    with pytest.raises(raised) as caught:
        await session.run("hi")
    assert (str(caught.value), caught.value.result.error.kind) == (f"first: the provider at {url} {words}", kind)


@pytest.mark.parametrize("failure", FAILURES)
async def test_generate_has_the_same_errors(url_for, runtime, first, failure):
    answer, raised, _, words = FAILURES[failure]
    first.work = staticmethod(partial(retry_for_ever, request={"model": "m"}))
    with pytest.raises(raised) as caught:
        await runtime.generate("hi", first.as_agent, provider=Provider(url := url_for(answer), KEY), model="m")
    assert str(caught.value) == f"first: the provider at {url} {words}"


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (404, {"error": {"type": "not_found_error", "message": "model: m"}}, "unknown_model", "has no model"),
        (404, {"message": "The model `m` does not exist."}, "unknown_model", "has no model"),
        (404, {"error": {"message": 'model "m" not found, try pulling it first'}}, "unknown_model", "has no model"),
        (404, {"error": {"message": "models/m is not found for API version v1beta"}}, "unknown_model", "has no model"),
        (400, {"error": {"message": "Invalid model name passed in model=m"}}, "unknown_model", "has no model"),
        (400, {"error": {"message": "m is not a valid model ID"}}, "unknown_model", "has no model"),
        (403, {"error": {"message": "No access", "code": "model_not_found"}}, "unknown_model", "has no model"),
        (400, {"error": {"message": "API key not valid."}}, "auth", "rejected the key"),
        (404, {"detail": "Not Found"}, "provider", "does not serve openai_chat"),
        (404, {"error": {"message": "Invalid URL (POST /v1/chat/completions)"}}, "provider", "does not serve"),
        (404, {"error": {"message": "No endpoints found that support image input"}}, "provider", "refused the call"),
        (404, {"error": {"code": "DeploymentNotFound", "message": "None."}}, "unknown_model", "has no model"),
        (503, {"error": {"code": "model_not_found", "message": "No channel"}}, "unknown_model", "has no model"),
        (403, {"error": {"message": "key not allowed to access model."}}, "unknown_model", "has no model"),
        (403, {"detail": "Not authenticated"}, "auth", "rejected the key"),
        (403, [{"error": {"message": "Your API key was reported as leaked."}}], "auth", r"key \(HTTP 403: Your"),
        (403, {"error": {"message": "Flagged", "input": "invalid api key"}}, "provider", r"call \(HTTP 403: Flagged"),
        (
            403,
            b"<html><style>a{color:red}</style><p>Blocked</p>",
            "provider",
            r"refused the call \(HTTP 403: Blocked\)",
        ),
        (308, b"Moved", "provider", "redirects"),
        (502, b"Bad Gateway", "unreachable", "cannot be reached: HTTP 502: Bad Gateway"),
        (400, {"error": {"message": "invalid temperature for this model"}}, "provider", "own words"),
        (500, {"error": {"message": "oops"}}, "provider", "own words"),
    ],
)
async def test_what_servers_say(serve, open_on, first, status, body, kind, words):
    server = serve(lambda call: call.reply(status, body))
    with pytest.raises((TurnFailed, AuthRequired), match=words) as caught:
        await (await open_on(server.url)).run("hi")
    assert caught.value.result.error.kind == kind
    assert server.url in str(caught.value) and first.opened[0].options.provider.url not in str(caught.value)


def half(ending):
    def answer(call):
        call.begin()
        call.write(b'data: {"choices": [{"finish_reason": null}]}\n\n')
        ending(call)

    return answer


NOT_ANSWERS = {
    "page": (lambda call: call.reply(200, b"\n<!doctype html><p>Sign in"), "does not serve .*HTTP 200: Sign in"),
    "json": (Call.reply, "does not serve .*HTTP 200 with JSON, where a stream was asked for"),
    "error": (lambda call: call.reply(200, {"error": "No route"}), "does not serve .*HTTP 200: No route"),
    "empty": (lambda call: (call.begin(), call.write(b"")), "does not serve .*HTTP 200: no body"),
    "broken": (half(Call.drop), "cannot be reached: it broke off the call"),
    "unfinished": (half(lambda call: call.write(b"")), "cannot be reached: it broke off the call"),
}


@pytest.mark.parametrize("call", [OWN_CALL, {"model": "m"}], ids=["tools", "no tools"])
@pytest.mark.parametrize("what", NOT_ANSWERS)
async def test_calls_that_get_no_answer_are_not_repeated_for_ever(serve, open_on, what, call):
    async def work(agent):
        for number in range(10):
            with contextlib.suppress(httpx.HTTPError):
                await agent.post({**call, "stream": True, "messages": ["Go on."] * number})

    answer, words = NOT_ANSWERS[what]
    server = serve(answer)
    with pytest.raises(TurnFailed, match=f"the provider at {server.url} {words}"):
        await (await open_on(server.url, work)).run("hi")
    assert len(server.calls) <= 3


@pytest.mark.parametrize("what", ["json", "broken", "unfinished"])
async def test_an_agent_that_can_use_an_odd_answer_is_left_alone(serve, open_on, what):
    async def work(agent):
        for number in range(6):
            with contextlib.suppress(httpx.HTTPError):
                await agent.post({**OWN_CALL, "stream": True, "messages": [{"role": "tool"}] * number})

    assert (await (await open_on(serve(NOT_ANSWERS[what][0]).url, work)).run("hi")).stop == "completed"


@pytest.mark.parametrize("kind", ["text/html", "application/json"])
async def test_a_stream_with_the_wrong_content_type_is_an_answer(serve, open_on, kind):
    async def work(agent):
        for _ in range(4):
            await agent.post({**OWN_CALL, "stream": True})

    server = serve(lambda call: call.reply(200, b": wait\n\ndata: {}\n\ndata: [DONE]\n\n", {"Content-Type": kind}))
    assert (await (await open_on(server.url, work)).run("hi")).stop == "completed"


@pytest.mark.parametrize("failure", ["drops", "key", "model"])
async def test_failed_side_calls_do_not_fail_a_good_turn(serve, open_on, failure):
    async def work(agent):
        for _ in range(4):
            await agent.post({"model": "small"})
            await agent.post(path="/v1/messages/count_tokens")
            async with agent.client() as client:
                await client.get("/v1/models")
        await agent.post({"model": "m"})
        await agent.post({**OWN_CALL, "good": True})
        for _ in range(4):
            await agent.post({"model": "m"})
            await agent.post({**OWN_CALL, "model": "of-a-subagent"})

    server = serve(lambda call: call.reply() if "good" in call.json else FAILURES[failure][0](call))
    assert (await (await open_on(server.url, work)).run("hi")).stop == "completed"


async def test_the_agent_retries_what_may_pass_and_the_session_outlives_a_failure(serve, open_on):
    def break_off(call):
        call.begin()
        call.write(b"data: half\n\n")
        call.drop()

    overloaded = [lambda call: call.reply(503)] * 5
    answers = iter([wrong_key, Call.drop, break_off, *overloaded, Call.drop, Call.reply])
    session = await open_on(serve(lambda call: next(answers)(call)).url, retry_for_ever)
    with pytest.raises(AuthRequired):
        await session.run("one")
    assert (await session.run("two")).stop == "completed"
    assert next(answers, None) is None


@pytest.mark.parametrize("model", ["m", None], ids=["in a turn", "at open"])
@pytest.mark.parametrize("failure", ["down", "key"])
async def test_a_fallback_takes_over(url_for, serve, open_on, second, failure, model):
    spare = serve()
    fallback = [(second.as_agent, {"provider": Provider(spare.url), "model": "n"})]
    session = await open_on(url_for(FAILURES[failure][0]), retry_for_ever, fallback=fallback, model=model)
    assert (await session.run("hi")).text == "second is done."
    assert len(spare.calls) == 1


async def test_the_key_is_not_stored(serve, open_on, first, tmp_path):
    async with SqliteStore(tmp_path / "store.db") as store:
        session = await open_on(serve(wrong_key).url, store=store)
        with contextlib.suppress(AuthRequired):
            await session.run("hi")
        await session.aclose()
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*") if path.is_file())
    assert b"rejected the key" in stored and KEY.encode() not in stored
    assert KEY not in repr([session, session.info, vars(first.opened[0])])
