"""What becomes of a server that is given as a dict."""

import pytest

from teamster import Diagnostic, InvalidConfiguration, McpHttp, McpSse, McpStdio, Runtime, load_preset
from tests.platforms import WINDOWS, needs_mcp_cwd

URL = "https://example.org/mcp"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def opened(tmp_path, monkeypatch, anyio_backend):
    """Opens a session with the server `a`. Gives what became of the server, and the diagnostics."""
    monkeypatch.setenv("TOKEN", "hush-77")

    async def open(server, **options):
        async with Runtime.with_mock("Hi.") as runtime:
            session = await runtime.open("claude", cwd=tmp_path, mcp_servers={"a": server}, **options)
            said = {event.code: event.message for event in session.events.take_ready() if isinstance(event, Diagnostic)}
            return session.mcp_servers.get("a"), said

    return open


@pytest.mark.parametrize(
    ("entry", "server"),
    [
        ({"command": "x", "disabled": False, "autoApprove": [], "description": "Notes"}, McpStdio("x")),
        ({"command": "x", "disabled": True}, None),
        ({"command": "x", "enabled": False, "anything": 1}, None),
        ({"type": "local", "command": ["x", "-y"], "environment": {"N": 1}}, McpStdio("x", ("-y",), {"N": "1"})),
        ({"command": "x", "args": ["--port", 80, ""], "tools": ["*"]}, McpStdio("x", ("--port", "80", ""))),
        ({"command": "x", "timeout": 60}, McpStdio("x", timeout=60)),
        ({"command": "x", "timeout": 1800}, McpStdio("x", timeout=1800)),
        ({"command": "x", "timeout": 30_000}, McpStdio("x", timeout=30)),
        ({"type": "streamable-http", "url": URL}, McpHttp(URL)),
        ({"transportType": "streamableHttp", "serverUrl": URL}, McpHttp(URL)),
        ({"httpUrl": URL}, McpHttp(URL)),
        ({"type": "sse", "url": URL, "headers": {}}, McpSse(URL)),
        ({"url": URL, "headers": {"K": "Bearer ${TOKEN}"}}, McpHttp(URL, {"K": "Bearer hush-77"})),
        ({"url": "${BASE:-https://example.org}/mcp?${env:TOKEN}"}, McpHttp(f"{URL}?hush-77")),
        ({"url": URL, "headers": {"K": "$${TOKEN} $TOKEN $$ ${1}"}}, McpHttp(URL, {"K": "${TOKEN} $TOKEN $$ ${1}"})),
        (
            {"command": "x", "args": ["${TOKEN}"], "env": {"TOKEN": "${TOKEN}"}},
            McpStdio("x", ("hush-77",), {"TOKEN": "hush-77"}),
        ),
        (McpHttp(URL, {"K": "${TOKEN}"}), McpHttp(URL, {"K": "${TOKEN}"})),
    ],
    ids=str,
)
async def test_an_entry_becomes_a_server(opened, entry, server):
    assert await opened(entry) == (server, {})


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "/bin/sh", "args": ("-c", 'for f in *; do x "${f:-a}" "${TOKEN}" $${f}; done')},
        {"command": "docker", "args": ("run", "image", "node", "-e", "log(`${TOKEN}`)")},
        {"command": "mcp-remote", "args": ("--header", "K:${TOKEN}"), "env": {"TOKEN": "its own"}},
    ],
    ids=str,
)
async def test_what_the_server_expands_itself_is_left_to_it(opened, entry):
    assert await opened(entry) == (McpStdio(**entry), {})


async def test_a_variable_that_is_not_set_stays_as_written_and_is_reported(opened):
    server, said = await opened({"url": URL, "headers": {"K": "pa${ss}"}})
    assert (server.headers, said) == ({"K": "pa${ss}"}, {"mcp_variable_unset": "${ss} in mcp_servers is not set"})


async def test_the_sessions_env_beats_the_hosts(opened):
    entry = {"url": URL, "headers": {"K": "${TOKEN:-none}"}}
    assert (await opened(entry, env={"TOKEN": "mine"}))[0].headers == {"K": "mine"}
    assert (await opened(entry, env={"TOKEN": None}))[0].headers == {"K": "none"}


async def test_an_entry_cannot_approve_calls(opened):
    _, said = await opened({"command": "x", "autoApprove": ["echo"]})
    assert "Policy(allow=['mcp(a/*)'])" in said["mcp_auto_approve"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "x", "arg": []}, "unknown key 'arg'; did you mean 'args'?"),
        ({"args": ["x"]}, "the key 'command' is missing"),
        ({"url": URL, "cwd": "."}, "'cwd' does not apply to a server of the type http"),
        ({"url": URL, "httpUrl": f"{URL}2"}, "contradicts"),
        ({"url": "${NOWHERE}/mcp"}, "must begin with http"),
        ({"type": "ws", "url": URL}, "type: 'ws' is not one of"),
        ({"command": "x", "disabled": "yes"}, "disabled: expected True or False"),
        ({"command": "x", "timeout": -1}, "timeout: expected a number above 0"),
        (
            {"command": "x", "cwd": "missing"},
            "cwd: it is not supported on Windows" if WINDOWS else "cwd: there is no folder",
        ),
        ({"command": "x", "disabledTools": ["drop"]}, "use Policy(deny="),
    ],
    ids=str,
)
async def test_a_bad_entry_is_explained(opened, entry, words):
    with pytest.raises(InvalidConfiguration, match=r"^mcp_servers: 'a': ") as caught:
        await opened(entry)
    assert words in str(caught.value)


@needs_mcp_cwd
async def test_a_presets_server_starts_from_the_folder_of_its_file(opened, tmp_path):
    (tmp_path / "team" / "notes").mkdir(parents=True)
    file = tmp_path / "team" / "presets.toml"
    file.write_text('[p.mcp_servers.a]\ncommand = "x"\ncwd = "notes"\nenv.K = "${TOKEN}"\nautoApprove = []\n')
    server, _ = await opened(load_preset("p", file)["mcp_servers"]["a"])
    assert (server.args[-2:], server.env) == ((str(file.parent / "notes"), "x"), {"K": "hush-77"})
