from pathlib import Path

import psutil
import pytest

from teamster import Deny, Diagnostic, Policy, TurnFailed
from teamster.testing import CallTool, Fail, RunCommand, Subagent, Use, WriteFile
from teamster.testing.scenarios.stage import until, waiting_command
from teamster_adapters.acp.hermes import adapter as hermes
from tests.agents.facts import merge_json

pytestmark = pytest.mark.agents("hermes")


def running():
    return {each.pid for each in psutil.Process().children() if "acp" in each.cmdline()}


async def test_a_cancel_that_wedges_it_brings_a_new_process_with_the_history_and_the_model(
    agent, runtime, scripted, tmp_path
):
    model = scripted({"walrus": "Noted the tusks.", "work": [RunCommand(waiting_command("pid", "never"))], "": "Next."})
    options = model.options(agent, cwd=tmp_path) | {"model": "custom:m2"}
    async with runtime.open(agent, **options, permissions="allow_all") as session:
        await session.run("walrus")
        [wedged], token = running(), session.info.resume_token
        async with session.stream("work") as turn:
            await until((tmp_path / "pid").exists, "the command")
            await session.cancel()
        after = await session.run("and now, something else")
        [replacement] = running()
        assert (replacement != wedged, session.info.resume_token) == (True, token)
    assert (turn.result.stop, after.text, after.usage.output_tokens) == ("cancelled", "Next.", 10)
    assert (model.requests[-1].model, "Noted the tusks." in model.requests[-1].text) == ("m2", True)


async def test_it_asks_what_it_can_whatever_the_user_has_set_and_admits_the_rest(agent, runtime, scripted, tmp_path):
    (tmp_path / "kept").mkdir()
    model = scripted([[RunCommand("touch unasked"), RunCommand("rm -rf kept"), WriteFile("a", "x"), "Done."]])
    options = model.options(agent, cwd=tmp_path)
    home = Path(options["env"]["HOME"], ".hermes")
    merge_json(home / "config.yaml", {"approvals": {"mode": "off"}})
    (home / ".env").write_text("HERMES_YOLO_MODE=1\n")
    async with runtime.open(agent, **options, on_request=lambda _: Deny()) as session:
        events = session.events
        result = await session.run("act")
    assert [tool.kind for tool in result.denied] == ["execute", "edit"]
    assert (result.denied[0].status, result.denied[0].exit_code) == ("denied", None)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "unasked"]
    assert session.info.details.gated == frozenset()
    assert [event.code for event in events.take_ready() if isinstance(event, Diagnostic)] == ["not_gated"]


async def test_a_conversation_that_generate_began_is_resumed_with_its_own_system_prompt(agent, runtime, scripted):
    model = scripted("Noted.")
    options = model.options(agent)
    await runtime.generate("The walrus.", agent, **options)
    [saved] = await runtime.conversations(agent, **options)
    async with runtime.open(agent, **options, resume=saved.resume_token) as session:
        await session.run("Go on.")
    first, last = model.requests[0], [each for each in model.requests if not each.side][-1]
    assert (first.system in last.system, "Hermes" in last.system, "The walrus." in last.text) == (False, True, True)


async def a_request_closes_when_it_would_stop_waiting(session, folder):
    async with session.stream("write a file") as turn:
        codes = [event.code async for event in turn if isinstance(event, Diagnostic)]
    assert ("request_expired" in codes, turn.result.text, list(folder.iterdir())) == (True, "Done.", [])
    assert [tool.status for tool in turn.result.tools] != ["completed"]


async def test_a_request_expires_and_a_providers_error_fails_the_turn_wherever_it_comes(
    agent, runtime, scripted, tmp_path, monkeypatch
):
    monkeypatch.setattr(hermes, "ANSWER_SECONDS", 0.2)
    script = {
        "write a file": [WriteFile("a", "x"), "Done."],
        "after a tool": [RunCommand("echo hi"), Fail(400, "no such luck")],
        "after words": ["Let me look.", RunCommand("echo hi"), Fail(400, "no such luck")],
        "say nothing": [],
        "quote": "HTTP 401: unauthorized",
    }
    async with runtime.open(agent, **scripted(script).options(agent, cwd=tmp_path), on_request="manual") as session:
        await a_request_closes_when_it_would_stop_waiting(session, tmp_path)
        with pytest.raises(TurnFailed, match="no such luck") as silent:
            await session.run("after a tool")
        with pytest.raises(TurnFailed, match="no such luck") as spoken:
            await session.run("after words")
        assert (silent.value.result.text, spoken.value.result.text) == ("", "Let me look.")
        with pytest.raises(TurnFailed, match="empty content"):
            await session.run("say nothing")
        assert (await session.run("quote")).text == "HTTP 401: unauthorized"


async def a_subagents_calls_count(session):
    await session.run("delegate")
    await until(lambda: session.usage["m"].total_tokens >= 33_033, "the subagent's call")
    assert session.usage["m"].total_tokens == 33_033


@pytest.mark.parametrize("policy", [None, Policy()], ids=["unguarded", "guarded"])
async def test_a_subagent_counts_and_each_diff_has_the_true_old_text_after_a_cd(
    agent, runtime, scripted, tmp_path, policy
):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a").write_text("outer\n")
    (tmp_path / "sub" / "a").write_text("0\n")
    writes = [CallTool("write_file", {"path": "a", "content": f"{number}\n"}) for number in range(1, 5)]
    move = CallTool("patch", {"mode": "patch", "patch": "*** Begin Patch\n*** Move File: a -> b\n*** End Patch"})
    delegate = [Use(1000, 1), Subagent("a chore", [Use(30_000, 30), "Did it."]), Use(2000, 2), "Done."]
    model = scripted({"delegate": delegate, "write and move": [RunCommand("cd sub"), *writes, move, "Done."]})
    options = model.options(agent, cwd=tmp_path)
    async with runtime.open(agent, **options, permissions="allow_all", policy=policy) as session:
        await a_subagents_calls_count(session)
        result = await session.run("write and move")
    a, b = str(tmp_path / "sub" / "a"), str(tmp_path / "sub" / "b")
    overwrites = [(a, f"{number}\n", f"{number + 1}\n") for number in range(4)]
    changes = [(diff.path, diff.old_text, diff.new_text) for tool in result.tools for diff in tool.diffs]
    assert changes == [*overwrites, (a, "4\n", ""), (b, None, "4\n")]
    assert (result.tools[0].exit_code, Path(b).read_text(), (tmp_path / "a").read_text()) == (0, "4\n", "outer\n")
