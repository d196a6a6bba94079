"""The arguments of `Provider` and `Sandbox`, and both on the mock."""

import socket
from pathlib import Path

import pytest

from teamster import Agent, InvalidConfiguration, Launcher, Provider, Runtime, Sandbox, UnsupportedFeature, sync
from teamster.model.provider import MODEL_APIS
from teamster.model.sandbox import HostPattern
from teamster.testing import RunCommand, Script, WriteFile
from tests.platforms import WINDOWS

SECRET = "sk-very-secret"


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("http://localhost:4000", "http://localhost:4000"),
        (" https://example.org/v1/\n", "https://example.org"),
        ("https://example.org/team/v1beta", "https://example.org/team"),
        ("https://example.org/v1/team/", "https://example.org/v1/team"),
        ("http://[::1]:8080/v1", "http://[::1]:8080"),
    ],
)
def test_a_url_is_kept_as_its_root(given, kept):
    assert Provider(given).url == kept


def test_a_provider_trims_its_key_and_never_shows_it():
    provider = Provider("http://a", f"{SECRET}\n", headers={"X-Token": SECRET})
    assert (provider.key, provider.apis, provider.headers) == (SECRET, MODEL_APIS, {"X-Token": SECRET})
    assert SECRET not in repr(provider)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("url", url) for url in ("", 4000, "localhost:4000", "ftp://a", "http://", "http://a:0", "http://a:99999")),
        *(("url", url) for url in (f"http://me:{SECRET}@a", f"http://a?key={SECRET}", f"http://a#{SECRET}", SECRET)),
        ("url", f"http://me:{SECRET}"),
        ("url", f"http://me:{SECRET}/more@a"),
        ("url", f"http://[{SECRET}]"),
        *(("key", key) for key in ("", " ", 1, SECRET.encode(), f"{SECRET}\nX: 1", f"{SECRET}é")),
        *(("apis", apis) for apis in ("anthropic", [], ["openai"], [1])),
        *(("headers", each) for each in ([SECRET], {"A B": SECRET}, {"A": 1}, {"A": f"{SECRET}\r\nB: 1"})),
    ],
)
def test_a_bad_provider_names_the_argument_and_no_secret(name, value):
    with pytest.raises(InvalidConfiguration, match=f"^{name}: ") as caught:
        Provider(**{"url": "http://a", name: value})
    assert SECRET not in str(caught.value)


def test_a_sandbox_keeps_plain_values():
    sandbox = Sandbox(write=[Path("build")], hide=["**/*.pem"], network=False)
    assert (sandbox.write, sandbox.hide, sandbox.read, sandbox.network) == (("build",), ("**/*.pem",), (), ())
    assert Sandbox(network=True).network is True


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, value) for name in ("write", "hide", "read") for value in ("build", Path("a"), [""], [1], ["a\0"])),
        *(("network", value) for value in ("example.org", None, 1)),
        *(("network", [host]) for host in ("", "*", "a.*.org", "https://a.org", "a.org/b", "a:0", "a:65536", "a b")),
        *(("network", [host]) for host in ("localhost", "LOCALHOST.", "127.0.0.2", "[::1]")),
    ],
)
def test_a_bad_sandbox_names_the_argument(name, value):
    with pytest.raises(InvalidConfiguration, match=f"^{name}: "):
        Sandbox(**{name: value})


@pytest.mark.parametrize(
    ("pattern", "host", "port", "matches"),
    [
        ("Example.org", "example.org", 80, True),
        ("example.org", "a.example.org", 443, False),
        ("*.example.org", "a.b.example.org", 443, True),
        ("*.example.org", "example.org", 443, False),
        ("*.example.org", "badexample.org", 443, False),
        ("example.org:443", "example.org", 80, False),
        ("bücher.example", "xn--bcher-kva.example", 443, True),
    ],
)
def test_what_a_host_pattern_covers(pattern, host, port, matches):
    assert HostPattern.parse(pattern).matches(host, port) is matches


async def test_a_sandbox_is_refused_behind_a_launcher():
    async with Runtime.with_mock("hi") as runtime:
        with pytest.raises(InvalidConfiguration, match=r"^sandbox: .*launcher"):
            await runtime.open("claude", cwd="/srv", sandbox=True, launcher=Launcher(["absent"]))


@pytest.mark.parametrize("api", MODEL_APIS)
def test_the_mock_takes_both_and_touches_nothing(api, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (project := tmp_path / "project").mkdir()
    script = Script({"": [WriteFile("../outside", "a"), RunCommand("echo > ../outside"), "Done."]})
    with socket.create_server(("127.0.0.1", 0)) as server, sync.Runtime.with_mock(script) as runtime:
        provider = Provider(f"http://127.0.0.1:{server.getsockname()[1]}", SECRET, [api])
        with runtime.open("claude", cwd=project, permissions="allow_all", provider=provider, sandbox=True) as session:
            assert session.run("Go.").text == "Done."
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (script.received[0].value.provider, script.received[0].value.sandbox) == (provider, Sandbox())
    assert not (tmp_path / "outside").exists()


@pytest.mark.skipif(not WINDOWS, reason="other systems have a sandbox")
def test_windows_refuses_a_sandbox_and_starts_nothing(executable, tmp_path):
    agent = Agent("gemini", executable("open('started', 'w')"))
    with sync.Runtime() as runtime:
        with pytest.raises(UnsupportedFeature, match="on Windows, use WSL 2"):
            runtime.open(agent, cwd=tmp_path, sandbox=True)
        with pytest.raises(UnsupportedFeature, match="on Windows, use WSL 2"):
            runtime.run_command([agent.path], cwd=tmp_path, sandbox=Sandbox(hide=[".env"]))
    assert not (tmp_path / "started").exists()
