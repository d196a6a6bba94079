from pathlib import Path

import pytest

import teamster as t
from teamster import Agent, Runtime
from teamster.testing import Fail, Pause, RunCommand, Script, WriteFile

SYNTHETIC = Path(__file__).with_name("synthetic_agent.py")


@pytest.fixture
def synthetic(executable):
    return executable(SYNTHETIC)


@pytest.fixture
def logged_out(executable):
    source = SYNTHETIC.read_text().replace('{"apiKeySource": "ANTHROPIC_API_KEY"}', '{"tokenSource": "none"}')
    source = source.replace('True, "authMethod": "api_key"', 'False, "authMethod": "none"')
    return Agent.at("claude", executable(source, "logged-out"))


@pytest.mark.parametrize("make", [Agent.at, Agent.acp])
async def test_turns_run_on_a_process(make, runtime, synthetic, tmp_path):
    async with runtime.open(make("claude", synthetic), cwd=tmp_path) as session:
        assert [(await session.run("hi")).text for _ in range(2)] == ["t001 ok", "t002 ok"]
        assert session.info.cwd == tmp_path
    assert session.closed


async def test_probe_sends_no_prompt(runtime, synthetic, tmp_path):
    agent = Agent.at("claude", synthetic)
    details = await runtime.probe(agent, record_wire=tmp_path / "wire")
    assert (details.version, details.auth.logged_in, details.auth.kind) == ("2.1.300", True, "key")
    assert details.capabilities.supports("resume")
    assert '"type":"user"' not in (tmp_path / "wire").read_text()
    assert await runtime.probe_auth(agent) == details.auth


async def test_a_logged_out_agent_names_its_login_command(runtime, logged_out, tmp_path):
    assert await runtime.probe_auth(logged_out) == t.AuthStatus(False, None, ("claude auth login",))
    assert (await runtime.probe(logged_out)).auth.logged_in is False
    with pytest.raises(t.AuthRequired, match="claude auth login"):
        await runtime.open(logged_out, cwd=tmp_path)


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ("claude", t.NotInstalled, "npm install -g @anthropic-ai/claude-code"),
        (Agent.at("claude", "/no/such/claude"), t.NotInstalled, "no.such.claude.*npm install"),
        (Agent.acp("x", "no-such-agent"), t.NotInstalled, "no-such-agent"),
        (Agent.acp("x", Path(__file__).parent), t.SpawnFailed, "Permission denied|not a file that ends in .exe"),
        ("cluade", t.InvalidConfiguration, "did you mean 'claude'"),
        ("zzz", t.InvalidConfiguration, "the known ones are claude"),
        (None, t.InvalidConfiguration, "expected an Agent"),
    ],
)
async def test_an_agent_that_cannot_start_names_the_cause(given, kind, words, runtime, tmp_path):
    with pytest.raises(kind, match=words):
        await runtime.open(given, cwd=tmp_path)


async def test_closing_the_runtime_closes_its_sessions(tmp_path):
    async with Runtime.with_mock("hi") as runtime:
        session = await runtime.open("claude", cwd=tmp_path)
    assert session.closed
    with pytest.raises(t.SessionClosed, match="runtime"):
        await runtime.open("claude", cwd=tmp_path)


async def test_generate_declines_tools_in_a_scratch_folder_that_it_removes():
    script = Script([[RunCommand("ls"), WriteFile("a", ""), " the answer\n"]])
    async with Runtime.with_mock(script) as runtime:
        assert await runtime.generate("go") == "the answer"
        options, _, *answers = (entry.value for entry in script.received)
        assert [answer.kind for answer in answers] == ["deny", "deny"]
        assert not options.project_settings
        assert not options.cwd.exists()


async def test_generate_takes_teamster_agent_or_else_the_first_usable(runtime, synthetic, monkeypatch):
    with pytest.raises(t.NotInstalled, match="npm install"):
        await runtime.generate("hi")
    monkeypatch.setenv("TEAMSTER_MINE_BIN", str(synthetic))
    async with Runtime(profiles=[t.Profile("mine", "Mine", "teamster_adapters.acp.adapter:AcpAdapter")]) as runtime:
        monkeypatch.setenv("TEAMSTER_AGENT", "gemini")
        with pytest.raises(t.NotInstalled, match="gemini"):
            await runtime.generate("hi")
        monkeypatch.delenv("TEAMSTER_AGENT")
        monkeypatch.setenv("TEAMSTER_CLAUDE_BIN", str(synthetic))
        assert await runtime.generate("hi") == "t001 ok"


async def test_generate_tries_a_list_in_order(runtime, synthetic, logged_out):
    assert await runtime.generate("hi", ["gemini", logged_out, Agent.at("claude", synthetic)]) == "t001 ok"
    with pytest.raises(t.AuthRequired) as caught:
        await runtime.generate("hi", ["gemini", logged_out])
    assert "gemini is not installed" in caught.value.__notes__[0]


async def test_a_failed_prompt_goes_to_another_agent_only_if_both_were_listed():
    async with Runtime.with_mock([Fail(500), "second", Fail(500), "unasked"]) as runtime:
        assert await runtime.generate("go", ["claude", "gemini"]) == "second"
        with pytest.raises(t.TurnFailed):
            await runtime.generate("go")


async def test_a_prompt_that_crashed_one_agent_goes_to_no_unlisted_other(runtime, synthetic, executable, monkeypatch):
    other = executable("open(__file__ + '.started', 'w').close()", "other")
    monkeypatch.setenv("TEAMSTER_CLAUDE_BIN", str(synthetic))
    monkeypatch.setenv("TEAMSTER_GEMINI_BIN", str(other))
    with pytest.raises(t.ProcessExited, match="synthetic crash reason"):
        await runtime.generate("fault exit")
    assert list(other.parent.glob("*.started")) == []


async def test_generate_times_out():
    async with Runtime.with_mock({"": Pause()}) as runtime:
        with pytest.raises(t.TurnFailed, match=r"claude gave no answer within 0\.02 s"):
            await runtime.generate("go", timeout=0.02)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"prompt": " "}, "prompt is empty"),
        ({"agent": []}, "list of agents is empty"),
        ({"agent": 5}, "expected an Agent"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "5"}, "timeout"),
    ],
)
async def test_generate_refuses_bad_arguments(given, words, runtime):
    with pytest.raises((t.InvalidRequest, t.InvalidConfiguration), match=words):
        await runtime.generate(**{"prompt": "hi"} | given)


async def test_a_wrong_teamster_agent_is_named(runtime, monkeypatch):
    monkeypatch.setenv("TEAMSTER_AGENT", "cluade")
    with pytest.raises(t.InvalidConfiguration, match=r"TEAMSTER_AGENT.*did you mean 'claude'"):
        await runtime.generate("hi")
