"""Text that goes beside a prompt, such as a hook's context, reaches the right conversation and no other."""

import pytest

import teamster as t
from teamster.testing import Fail, Script

PLAN = "<proposed_plan>Edit.</proposed_plan>"


def prompts(script):
    return [entry.value for entry in script.received if entry.kind == "prompt"]


async def test_context_about_a_blocked_prompt_is_never_sent(play):
    script = Script({"": ["ok"]})
    hooks = [
        lambda about: t.AddContext(f"About {about.text}"),
        lambda about: t.Block("no") if "42" in about.text else None,
    ]
    session = await play(script, hooks={"user_prompt_submit": hooks})
    with pytest.raises(t.HookBlocked):
        await session.run("KEY=42")
    await session.run("Hello")
    assert prompts(script) == ["About Hello\n\nHello"]


@pytest.mark.parametrize("approved", [False, True])
async def test_a_fallback_agent_gets_the_turns_context_and_mode(play, approved):
    script = Script([*[PLAN] * approved, [Fail(429)], "Done."])
    hooks = {"user_prompt_submit": [lambda _: t.AddContext("Leave production alone")]}
    session = await play(script, permissions="plan", fallback=["codex"], hooks=hooks, on_request=lambda _: t.Allow())
    assert (await session.run("Go")).stop == "completed"
    assert session.info.agent.id == "codex"
    assert prompts(script)[-1].count("Leave production alone") == 1
    assert ("you may only read" in prompts(script)[-1]) != approved


@pytest.mark.parametrize("forget", ["clear", "rollback"])
async def test_a_note_about_a_forgotten_turn_is_dropped(play, forget):
    script = Script([PLAN, "ok"])
    session = await play(script, permissions="plan", on_request=lambda _: t.Deny("Keep the table."))
    await session.run("Go")
    await getattr(session, forget)()
    await session.run("Hello")
    assert prompts(script)[-1].startswith("Hello")


async def test_context_for_the_session_outlasts_a_clear_before_the_first_prompt(play):
    script = Script(["ok"])
    session = await play(script, hooks={"session_start": [lambda _: t.AddContext("Be brief")]})
    await session.clear()
    await session.run("Hello")
    assert prompts(script) == ["Be brief\n\nHello"]
