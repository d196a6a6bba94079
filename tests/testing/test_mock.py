import subprocess

import pytest

from teamster import Agent, FileDiff, InvalidConfiguration, Runtime, TurnFailed, UnsupportedFeature
from teamster.testing import Delay, RunCommand, Script, WriteFile


async def test_it_answers_to_every_id_and_starts_no_process(monkeypatch):
    monkeypatch.delattr(subprocess.Popen, "__init__")
    async with Runtime.with_mock("hi") as runtime:
        assert runtime.discover().missing == ()
        for agent in (runtime.discover().require("gemini"), "anything", Agent.acp("x", "/no/such/agent")):
            assert await runtime.generate("go", agent) == "hi"


async def test_tools_are_reported_but_touch_nothing_and_the_test_sees_what_was_sent(tmp_path):
    script = Script([[WriteFile("a", "new"), Delay(0.001), RunCommand("touch b", "out")]])
    async with Runtime.with_mock(script) as runtime:
        session = await runtime.open("x", cwd=tmp_path, permissions="allow_all", model="m", instructions="Be brief")
        write, command = (await session.run("go")).tools
    assert (write.diffs, command.output) == ((FileDiff(str(tmp_path / "a"), None, "new"),), "out")
    assert list(tmp_path.iterdir()) == []
    assert [entry.kind for entry in script.received] == ["open", "configure", "prompt", "answer", "answer"]
    assert (script.received[0].value.instructions, session.info.model, script.prompts) == ("Be brief", "m", ["go"])


@pytest.mark.parametrize(("script", "said"), [(["1", "2"], ["1", "2"]), (lambda: ["1", "2"], ["1", "1"])])
async def test_sessions_share_a_script_unless_a_function_makes_it(script, said):
    async with Runtime.with_mock(script) as runtime:
        assert [await runtime.generate("go") for _ in said] == said


async def test_a_json_file_plays_until_it_runs_out(tmp_path):
    (path := tmp_path / "script.json").write_text('["only"]')
    async with Runtime.with_mock(path) as runtime:
        assert await runtime.generate("one") == "only"
        with pytest.raises(TurnFailed, match="no turn for the prompt 'two'"):
            await runtime.generate("two")


async def test_resume_keeps_the_token(tmp_path):
    async with Runtime.with_mock("hi") as runtime:
        token = (await runtime.open("x", cwd=tmp_path)).info.resume_token
        assert token
        assert (await runtime.open("x", cwd=tmp_path, resume=token)).info.resume_token == token


async def test_capabilities_can_be_taken_away(tmp_path):
    async with Runtime.with_mock([RunCommand("ls")], capabilities=[]) as runtime:
        with pytest.raises(UnsupportedFeature, match="resume"):
            await runtime.open("x", cwd=tmp_path, resume="token")
        session = await runtime.open("x", cwd=tmp_path)
        events = session.events
        assert (await session.run("go")).tools[0].status == "completed"
    assert session.info.details.gated == frozenset()
    assert [event.code for event in events.take_ready() if event.type == "diagnostic"] == ["not_gated"]
    with pytest.raises(InvalidConfiguration, match="flying"):
        Runtime.with_mock("hi", capabilities=["flying"])


async def test_a_tool_outside_builtin_tools_fails(tmp_path):
    async with Runtime.with_mock([[WriteFile("a", "new"), RunCommand("ls")]]) as runtime:
        session = await runtime.open("x", cwd=tmp_path, permissions="allow_all", builtin_tools=["execute"])
        assert [tool.status for tool in (await session.run("go")).tools] == ["failed", "completed"]
