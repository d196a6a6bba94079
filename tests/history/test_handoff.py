import pytest

import teamster as t
from teamster.testing import Fail, Pause, RunCommand, Script
from tests.history.support import only, record_in, replayed, sent, stored, texts, until


async def test_the_next_agent_is_told_the_conversation_once(play):
    script = Script({"One": [RunCommand("ls", "a.py"), "Found."], "": "Hi."})
    session = await play(script, permissions="allow_all", model="opus", instructions="Be brief")
    await session.run("One")
    events = session.events
    await session.handoff("codex", effort="high")
    assert (session.info.agent.id, session.info.resume_token.startswith("teamster:")) == ("codex", True)
    await session.run("Two")
    await session.run("Three")
    assert record_in(script.prompts[1]) == [
        {"role": "user", "text": "One"},
        {"role": "tool", "tool": "shell", "input": '{"command": "ls"}', "status": "completed", "result": "a.py"},
        {"role": "assistant", "text": "Found."},
    ]
    assert (script.prompts[1].endswith("\n\nTwo"), script.prompts[2]) == (True, "Three")
    assert not session.info.resume_token.startswith("teamster:")
    options = sent(script, "open")[-1]
    assert (options.model, options.effort, options.instructions) == (None, "high", "Be brief")
    assert [(each.change, each.agent) for each in only(t.HistoryChanged, events.take_ready())] == [("handoff", "codex")]
    assert await texts(session) == ["One", "ls", "Found.", "Two", "Hi.", "Three", "Hi."]


async def test_a_key_given_to_one_agent_does_not_reach_the_next(play):
    session = await play(script := Script("Hi."), env={"SHARED": "1"})
    await session.handoff("codex", env={"OPENAI_API_KEY": "key"})
    await session.handoff("gemini")
    await session.run("One")
    assert (sent(script, "open")[-1].env, script.prompts) == ({"SHARED": "1"}, ["One"])


async def test_a_failed_handoff_keeps_the_old_agent_and_its_settings(play):
    session = await play(script := Script("Hi."))
    await session.configure("effort", "low")
    await session.run("One")
    before, events = session.info, session.events
    with pytest.raises(t.InvalidConfiguration, match="codex has no 'most'"):
        await session.handoff("codex", effort="most")
    await session.run("Two")
    assert (session.info, script.prompts) == (before, ["One", "Two"])
    assert only(t.HistoryChanged, events.take_ready()) == []


async def test_bad_handoffs_are_refused_before_the_agent_is_touched(play, tmp_path):
    session = await play(script := Script([[Pause()]]))
    for options in ({"cwd": tmp_path}, {"permissions": "allow_all"}, {"modle": "x"}):
        with pytest.raises(t.InvalidConfiguration):
            await session.handoff("codex", **options)
    await session.prompt("Go")
    with pytest.raises(t.SessionBusy):
        await session.handoff("codex")
    assert len(sent(script, "open")) == 1


async def test_the_token_of_an_agent_that_knows_nothing_yet_is_never_stored(play, store):
    session = await play("Hi.", store=store)
    await session.run("One")
    await session.handoff("codex", effort="high")
    infos = [each.info for each in only(t.SessionUpdated, await stored(store, session.id))]
    assert {info.resume_token[:9] for info in infos if info.agent.id == "codex"} == {"teamster:"}


async def test_the_replay_is_sent_again_if_the_model_never_saw_it(play):
    session = await play(script := Script(["Hi.", Fail(400), "Hi."]))
    await session.run("One")
    await session.handoff("codex")
    with pytest.raises(t.TurnFailed):
        await session.run("Two")
    await session.run("Three")
    assert replayed(script.prompts[2]) == ["One", "Hi.", "Two"]


async def test_context_limit_sets_the_budget(play):
    session = await play(
        script := Script([[RunCommand("ls", "x" * 9000)], "Hi."]), permissions="allow_all", context_limit=1000
    )
    await session.run("One")
    await session.handoff("codex")
    await session.run("Two")
    assert "[8700 characters left out]" in script.prompts[1]


async def test_prompts_are_replayed_as_they_were_sent(play, store):
    def screen(context):
        return t.Block("no") if "password" in context.text else t.Rewrite(context.text.replace("4111", "XXXX"))

    options = {"store": store, "session_id": "s", "hooks": {"user_prompt_submit": [screen]}}
    async with await play(script := Script([[Pause(), "Hi."]]), commands=t.BUILTIN_COMMANDS, **options) as first:
        with pytest.raises(t.HookBlocked):
            await first.run("My password")
        await first.run("/cost")
        await first.prompt("Card 4111")
        await script.pause().wait()
        await first.prompt("The password again")
        await first.prompt("Also 4111")
        while (await until(first.events, t.UserMessage))[-1].prompt.text != "Also XXXX":
            pass
        script.pause().release()
        await until(first.events, t.TurnEnded)
    await (await play(script := Script("Hi."), "codex", **options)).run("Go on")
    assert replayed(script.prompts[0]) == ["Card XXXX", "Also XXXX", "Hi."]
    assert (await store.get("s")).title == "Card XXXX"


async def test_a_history_that_only_the_agent_has_is_reported_once(play, store):
    async with await play("Hi.", store=store, session_id="s", resume="from-elsewhere") as first:
        await first.run("One")
        await first.handoff("codex")
        await first.run("Two")
    second = await play("Hi.", "pi", store=store, session_id="s")
    await second.run("Three")
    assert [each.code for each in only(t.Diagnostic, await stored(store, "s"))] == ["history_partial"]
