import anyio
import pytest

import teamster as t
from teamster.testing import Pause, Script
from tests.history.support import only, sent, texts, until


async def test_the_projects_skills_are_commands_and_a_broken_one_is_named(play, project):
    (claude := project / ".claude/skills").mkdir(parents=True)
    (shared := project / ".agents/skills/ship").mkdir(parents=True)
    (claude / "fix.md").write_bytes(b"\xef\xbb\xbf---\r\ndescription: Fix it\r\nargument-hint: FILE\r\n---\r\nFix $1.")
    (claude / "broken.md").write_bytes(b"---\nname: broken\n")
    (shared / "SKILL.md").write_text("Ship it.")
    session = await play(script := Script("Hi."), skills=True)
    events = session.events
    commands = {each.name: each for each in session.info.details.commands}
    assert (sorted(commands), commands["fix"]) == (["fix", "ship"], t.SlashCommand("fix", "Fix it", "FILE"))
    await session.run("/fix a.py")
    await session.handoff("codex")
    await session.run("/ship")
    assert (script.prompts[0].startswith("Fix a.py."), "\n\nShip it." in script.prompts[1]) == (True, True)
    [diagnostic] = only(t.Diagnostic, events.take_ready())
    assert (diagnostic.code, str(claude / "broken.md") in diagnostic.message) == ("bad_skill", True)


async def test_any_other_command_and_a_literal_one_go_to_the_agent(play):
    session = await play(script := Script("Hi."), skills=[t.Skill(name="fix", body="Fix $ARGUMENTS")])
    for text in ("/fix it all", "/fixes", "Please /fix"):
        await session.run(text)
    await session.run("/fix", literal=True)
    assert script.prompts == ["Fix it all", "/fixes", "Please /fix", "/fix"]


async def test_a_command_answers_by_itself_and_is_no_part_of_the_history(play):
    commands = [t.Command("echo", lambda session, args: args.upper()), t.Command("quiet", lambda *_: None)]
    session = await play(script := Script("Hi."), commands=commands, skills=[t.Skill(name="echo", body="Loses")])
    async with session.stream("/echo  a b ") as turn:
        events = [event async for event in turn]
    assert ([each.text for each in only(t.CommandOutput, events)], turn.result.text) == (["A B"], "A B")
    assert (await session.run("/quiet")).stop == "completed"
    assert (script.prompts, await session.history()) == ([], [])


async def test_a_command_may_roll_back_and_send_a_prompt(play):
    async def retry(session, args):
        last = [each.text for each in await session.history() if each.role == "user"][-1]
        await session.rollback()
        return t.Rewrite(f"{last} {args}")

    session = await play(["No.", "Yes."], commands=[t.Command("retry", retry)])
    await session.run("Well?")
    await session.run("/retry Please")
    assert await texts(session) == ["Well? Please", "Yes."]


async def test_a_command_typed_during_a_turn_waits_and_does_not_steer(play):
    session = await play(script := Script([[Pause()], "Hi."]), commands=t.BUILTIN_COMMANDS)
    await session.prompt("One")
    await script.pause().wait()
    assert (await session.prompt("/clear")).kind == "queued"
    await session.prompt("Two", when_busy="queue")
    script.pause().release()
    assert [(await until(session.events, t.TurnEnded))[-1].stop for _ in range(3)] == ["completed"] * 3
    assert (sent(script, "steer"), await texts(session)) == ([], ["Two", "Hi."])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda *_: 1 / 0, "/bad failed: ZeroDivisionError"),
        (lambda *_: 42, "not 42"),
        (lambda *_: t.Rewrite(" "), "with a prompt"),
        (lambda session, _: session.run("Inner"), "would wait for itself"),
    ],
)
async def test_a_failing_command_fails_only_its_turn(play, function, cause):
    session = await play("Hi.", commands=[t.Command("bad", function)])
    with pytest.raises(t.TeamsterError, match=cause) as caught:
        await session.run("/bad")
    assert (caught.value.result.error.kind, (await session.run("Go")).text) == ("host", "Hi.")


async def test_a_cancel_stops_a_command(play):
    began = anyio.Event()

    async def slow(*_):
        began.set()
        await anyio.sleep_forever()

    session = await play("Hi.", commands=[t.Command("slow", slow)])
    await session.prompt("/slow")
    await began.wait()
    await session.cancel()
    assert (await until(session.events, t.TurnEnded))[-1].stop == "cancelled"
