"""What passes through the relay, and what does not."""

import gzip
import json
import logging
import ssl
import threading

import anyio
import httpx
import pytest
import trustme

from teamster import InvalidConfiguration, Provider, TurnFailed
from teamster.relay import downstream, upstream
from tests.ports import open_ports
from tests.provider.servers import ANSWER, KEY
from tests.provider.stand_in import CHAT

GEMINI = "/v1beta/models/acme/m:7b:streamGenerateContent"
BEARER = {"authorization": f"Bearer {KEY}"}


async def wait_for(event):
    assert await anyio.to_thread.run_sync(event.wait, 60)


async def raw(client, request):
    """The status line's code, for a request that no HTTP client would send."""
    async with await anyio.connect_tcp("127.0.0.1", client.base_url.port) as stream:
        await stream.send(request.replace("TOKEN", f"Authorization: {client.headers['authorization']}").encode())
        return int((await stream.receive()).split()[1])


@pytest.mark.parametrize(
    ("path", "token_in", "expected"),
    [
        ("/v1/messages?beta=true", "x-api-key", {"x-api-key": KEY, **BEARER}),
        (CHAT, "authorization", BEARER),
        ("/v1/responses", "authorization", BEARER),
        (f"{GEMINI}?alt=sse", "x-goog-api-key", {"x-goog-api-key": KEY}),
        (f"{GEMINI}?alt=sse", None, {"x-goog-api-key": KEY}),
    ],
)
async def test_the_token_is_swapped_for_the_key(serve, relay_to, path, token_in, expected):
    server = serve()
    client = await relay_to(Provider(f"{server.url}/team/v1", KEY, headers={"X-Team": "blue"}))
    token = client.headers.pop("authorization").split()[1]
    headers = {"x-team": "red", "anthropic-beta": "b", **({token_in: token} if token_in else {})}
    response = await client.post(path if token_in else f"{path}&key={token}", headers=headers, content=b"{ }")
    [(_, sent_path, sent, body)] = server.calls
    assert (response.json(), sent_path, body) == (ANSWER, f"/team{path}", b"{ }")
    assert {name: value for name, value in sent.items() if KEY in value} == expected
    assert (sent.get_all("x-team"), sent["anthropic-beta"], sent["host"]) == (["blue"], "b", server.url[7:])
    assert token not in str(sent)


async def test_with_no_key_none_is_sent(serve, relay_to):
    server = serve()
    await (await relay_to(Provider(server.url))).post(CHAT, json={})
    assert "authorization" not in server.calls[0][2]


@pytest.mark.parametrize("root", ["/api/paas/v4", "/v1beta/openai"])
async def test_a_root_with_a_version_of_its_own(serve, relay_to, root):
    server = serve()
    await (await relay_to(server.url + root)).post(CHAT, json={})
    assert server.calls[0][1] == f"{root}/chat/completions"


async def test_only_this_session_and_only_the_model_api_are_served(serve, relay_to):
    server = serve()
    client, other = await relay_to(Provider(server.url, KEY, ["gemini", "openai_chat"])), await relay_to(server.url)
    for token in ("", "Bearer", f"Bearer {KEY}", other.headers["authorization"], client.headers["authorization"][:-1]):
        assert (await client.post(CHAT, headers={"authorization": token}, json={})).status_code == 401
    for line in (
        "GET /key/info",
        "POST /v1/files",
        "POST /v1/messages",
        "DELETE /v1/models/m",
        "HEAD /v1/models",
        "GET /v1/models/../../key/info",
        "GET /v1/models/%2e%2e/%2E%2E%2fkey/info",
        "GET /v1/models/%252e%252e/key",
        "GET /v1/models/..;/key",
        "GET /v1/models/..\\..\\key",
        "GET //v1/models",
        "POST /v1beta/models/../../key/generate#:generateContent",
        f"GET {server.url}/v1/models",
        f"CONNECT {server.url[7:]}",
    ):
        assert await raw(client, f"{line} HTTP/1.1\r\nHost: x\r\nTOKEN\r\n\r\n") == 404, line
    assert await raw(client, "nonsense\r\n\r\n") == 400
    assert server.calls == []
    assert (await client.get("/v1/models")).status_code == 200


async def test_heads_and_bodies_are_bounded(serve, relay_to, monkeypatch):
    monkeypatch.setattr(downstream, "MAX_BODY_BYTES", 1000)
    server = serve(lambda call: call.rfile.read(), reads_bodies=False)
    client, head = await relay_to(server.url), f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nTOKEN\r\n"
    assert await raw(client, f"{head}X: {'x' * 66_000}") == 431
    assert await raw(client, f"{head}Content-Length: 1001\r\n\r\n") == 413
    assert server.calls == []
    assert await raw(client, f"{head}Transfer-Encoding: chunked\r\n\r\n3e9\r\n{'x' * 1001}\r\n") == 413


async def test_a_status_and_its_retry_after_are_passed_on(serve, relay_to):
    server = serve(lambda call: call.reply(429, {"error": "slow down"}, {"Retry-After": "7"}))
    client = await relay_to(server.url)
    for _ in range(2):  # the second on the same connections
        response = await client.post(CHAT, json={})
        assert (response.status_code, response.headers["retry-after"]) == (429, "7")
        assert response.json() == {"error": "slow down"}


async def test_a_redirect_is_followed_by_nobody(serve, relay_to):
    elsewhere = serve()
    client = await relay_to(serve(lambda call: call.reply(307, {}, {"Location": elsewhere.url + CHAT})).url)
    assert (await client.post(CHAT, json={}, follow_redirects=True)).status_code == 307
    assert elsewhere.calls == []


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize("zipped", [False, True])
async def test_an_echo_of_a_secret_is_masked(serve, relay_to, status, zipped, caplog):
    secret = "gateway-secret-value"
    said = json.dumps({"error": f"{KEY} {secret}", "php": KEY}).replace("/", "\\/", 1).encode()

    def echo(call):
        call.begin(
            status, {"X-Seen": call.headers["authorization"], **({"Content-Encoding": "gzip"} if zipped else {})}
        )
        for byte in gzip.compress(said) if zipped else said:
            call.write(bytes([byte]))
        call.write(b"")

    caplog.set_level(logging.DEBUG)
    client = await relay_to(Provider(serve(echo).url, KEY, headers={"X-Gateway-Auth": f"Bearer {secret}"}))
    response = await client.post(CHAT, json={})
    assert response.json() == {"error": f"{'*' * (len(KEY) + 1)} {'*' * len(secret)}", "php": "*" * len(KEY)}
    assert response.headers["x-seen"] == f"Bearer {'*' * len(KEY)}"
    assert KEY not in caplog.text


@pytest.mark.parametrize(("key", "asked"), [("ollama", ""), ("x", ""), (KEY, KEY)])
async def test_an_answer_keeps_a_dummy_key_and_what_the_agent_sent(serve, relay_to, key, asked):
    client = await relay_to(Provider(serve(lambda call: call.reply(200, f"run {key}".encode())).url, key))
    assert (await client.post(CHAT, json={"file": asked})).text == f"run {key}"


@pytest.mark.parametrize("key", ["sk-no-key-required", "not-needed-here", "token-abc123", "stream"])
@pytest.mark.parametrize("form", ['{"content": "%s"}', 'data: {"content": "%s"}\n\n'])
async def test_what_the_model_wrote_is_never_changed(serve, relay_to, key, form):
    content, kind = form % f'{key} billing-service {{\\"error\\": {{}}}} {key}', "text/event-stream"
    server = serve(lambda call: call.reply(200, content.encode(), {"Content-Type": kind}))
    client = await relay_to(Provider(server.url, key, headers={"X-Project": "billing-service"}))
    response = await client.post(CHAT, json={})
    assert (response.text, response.headers["content-type"]) == (content, kind)


@pytest.mark.parametrize("form", ['data: {}\n\ndata: {"error": {"message": "%s"}}\n\n', "<p>%s</p>", "bad key %s"])
async def test_the_servers_own_words_in_a_200_are_masked(serve, relay_to, form):
    client = await relay_to(serve(lambda call: call.reply(200, (form % KEY).encode())).url)
    assert (await client.post(CHAT, json={})).text == form % ("*" * len(KEY))


async def test_both_ways_are_streamed(serve, relay_to):
    began, heard = threading.Event(), threading.Event()

    def answer(call):
        began.set()
        body = call.read_body()
        call.begin()
        call.write(body)
        heard.wait(60)
        call.write(b"three")
        call.write(b"")

    async def request():
        yield b"one "
        await wait_for(began)
        yield b"two\n"

    client, received = await relay_to(serve(answer, reads_bodies=False).url), []
    async with client.stream("POST", CHAT, content=request()) as response:
        async for chunk in response.aiter_bytes():
            received.append((chunk, heard.is_set()))
            heard.set()
    assert received == [(b"one two\n", False), (b"three", True)]


async def test_a_slow_agent_holds_the_provider_back_and_its_hangup_is_passed_on(serve, relay_to):
    blocked, hung_up = threading.Event(), threading.Event()

    def flood(call):
        call.begin()
        call.connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(2000):
                call.write(b"x" * 65536)
        blocked.set()
        call.connection.settimeout(60)
        with pytest.raises(ConnectionError):
            while True:
                call.write(b"x" * 65536)
        hung_up.set()

    async with (await relay_to(serve(flood).url)).stream("POST", CHAT, json={}):
        await wait_for(blocked)
    await wait_for(hung_up)


@pytest.mark.parametrize("by", ["agent", "session"])
async def test_a_silent_provider_is_hung_up_on(serve, open_on, first, by):
    called, hung_up = threading.Event(), threading.Event()

    def silent(call):
        called.set()
        call.rfile.read()
        hung_up.set()

    session = await open_on(serve(silent).url)
    await session.prompt("hi")
    await wait_for(called)
    await (session.cancel() if by == "agent" else session.aclose())
    await wait_for(hung_up)
    await session.aclose()
    port = httpx.URL(first.opened[0].options.provider.url).port
    assert port not in open_ports()


async def test_a_broken_answer_does_not_look_whole(serve, relay_to):
    def break_off(call):
        call.begin()
        call.write(b"data: half\n\n")
        call.drop()

    with pytest.raises(httpx.RemoteProtocolError):
        await (await relay_to(serve(break_off).url)).post(CHAT, json={})


async def test_the_hosts_proxy_is_used_except_on_loopback(serve, open_on, monkeypatch):
    proxy, local = serve(lambda call: call.reply(407 if call.command == "CONNECT" else 200)), serve()
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    for url in ("http://models.invalid", local.url, local.url.replace("127.0.0.1", "localhost")):
        await (await open_on(url)).run("hi")
    with pytest.raises(TurnFailed, match=r"https://models\.invalid cannot be reached: the proxy says 407"):
        await (await open_on("https://models.invalid")).run("hi")
    assert [call[1] for call in proxy.calls] == [f"http://models.invalid{CHAT}", "models.invalid:443"]
    assert KEY not in str(proxy.calls[1][2])
    assert len(local.calls) == 2
    monkeypatch.setenv("NO_PROXY", "other.invalid,.models.invalid")
    assert upstream._proxy_for(httpx.URL("https://eu.models.invalid")) is None


async def test_the_hosts_certificates_are_used(serve, open_on, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = serve(tls=context)
    with pytest.raises(TurnFailed, match=r"cannot be reached: .*certificate verify failed"):
        await (await open_on(server.url)).run("hi")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with pytest.raises(InvalidConfiguration, match="certificate settings"):
        await open_on(server.url)
    assert server.calls == []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    await (await open_on(server.url)).run("hi")
    assert len(server.calls) == 1
