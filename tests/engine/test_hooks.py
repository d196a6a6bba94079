import threading

import anyio
import pytest

import teamster as t
from teamster.testing import CallMcp, Fail, Pause, ReadFile, RunCommand, Script, Subagent, WriteFile
from teamster.testing.mock.adapter import MockAdapter


def received(script, kind):
    return [entry.value for entry in script.received if entry.kind == kind]


def raises(_):
    raise OSError("broken")


async def hangs(_):
    await anyio.sleep_forever()


FAILURES = [
    (raises, "OSError: broken"),
    (hangs, "it took more than 0.05 s"),
    (lambda _: False, "it returned False"),
    (lambda _: t.Block(" "), "the text is empty"),
]


def failing(hook, function):
    return {"hooks": {hook: [function]}, "hook_timeout": 0.05 if function is hangs else 30}


async def test_every_hook_fires_with_its_context(play, tmp_path):
    seen = []
    steps = [RunCommand("ls"), RunCommand("rm a"), WriteFile("a", "x"), Subagent("look", [Fail()]), "done"]
    session = await play(
        [steps, [Fail(400, "bad")]],
        hooks={name: [seen.append] for name in t.Hooks.__optional_keys__},
        on_request=lambda request: t.Deny() if request.tool.command == "rm a" else t.Allow(),
    )
    result = await session.run("go")
    await session.compact()
    with pytest.raises(t.TurnFailed):
        await session.run("again")
    await session.aclose()

    def of(hook):
        return [context for context in seen if context.hook == hook]

    def titles(hook):
        return [context.tool.title for context in of(hook)]

    assert {context.hook for context in seen} == t.Hooks.__optional_keys__
    assert len(t.Hooks.__optional_keys__) == 16
    assert (seen[0].hook, seen[-1].hook) == ("session_start", "session_end")
    assert {(each.session_id, each.agent, each.cwd) for each in seen} == {(session.id, "claude", tmp_path)}
    assert [context.text for context in of("user_prompt_submit")] == ["go", "again"]
    assert titles("pre_tool_use") == ["ls", "rm a", "Write a", "look"]
    assert [context.request.tool.title for context in of("permission_request")] == ["ls", "rm a", "Write a"]
    assert (titles("post_tool_use"), titles("permission_denied")) == (["ls", "Write a"], ["rm a"])
    assert titles("subagent_start") == titles("subagent_stop") == titles("post_tool_use_failure") == ["look"]
    assert [(each.path, each.turn_id) for each in of("file_changed")] == [(str(tmp_path / "a"), result.turn_id)]
    assert of("notification")[0].message == "The agent needs permission: ls"
    assert [context.automatic for context in of("pre_compact") + of("post_compact")] == [False, False]
    assert [(context.text, context.blocked) for context in of("stop")] == [("done", 0)]
    assert [context.error.message for context in of("error")] == ["bad"]


@pytest.mark.parametrize(("function", "why"), FAILURES)
@pytest.mark.parametrize("hook", ["pre_tool_use", "permission_request"])
async def test_a_failing_guard_denies_the_call(hook, function, why, play):
    script = Script([[RunCommand("ls"), "done"]])
    session = await play(script, on_request=lambda _: t.Allow(), **failing(hook, function))
    result = await session.run("go")
    assert (result.stop, [tool.command for tool in result.denied]) == ("completed", ["ls"])
    assert why in received(script, "answer")[0].message


@pytest.mark.parametrize(("function", "why"), [*FAILURES, (lambda _: t.Block("not now"), "not now")])
async def test_a_blocked_start_launches_nothing_and_a_blocked_prompt_is_not_sent(function, why, play):
    script = Script("hi")
    with pytest.raises(t.HookBlocked, match=why) as raised:
        await play(script, **failing("session_start", function))
    assert (raised.value.hook, script.received) == ("session_start", [])
    session = await play(script, **failing("user_prompt_submit", function))
    with pytest.raises(t.HookBlocked, match=why) as raised:
        await session.run("go")
    assert (raised.value.result.error.kind, script.prompts, session.closed) == ("blocked", [], False)


@pytest.mark.parametrize("function", [raises, hangs, lambda _: t.Rewrite("x")])
@pytest.mark.parametrize("hook", ["post_tool_use", "stop"])
async def test_a_failing_watcher_is_only_reported(hook, function, play):
    session = await play([[ReadFile("a"), "done"]], **failing(hook, function))
    async with session.stream("go") as turn:
        codes = [event.code async for event in turn if isinstance(event, t.Diagnostic)]
    assert (turn.result.stop, codes) == ("completed", ["hook_failed"])


async def test_context_for_a_session_that_has_ended_is_a_failure(play, caplog):
    session = await play("hi", hooks={"session_end": [lambda _: t.AddContext("late")]})
    await session.aclose()
    assert "a session_end hook failed" in caplog.text


async def test_blocking_hooks_stall_no_other_session(play):
    pauses = [Pause() for _ in range(41)]  # more than anyio's shared limit on threads
    release = threading.Event()
    try:
        for pause in pauses:

            def blocks(_, pause=pause):
                pause.reached.set()
                release.wait()

            await (await play("hi", hooks={"user_prompt_submit": [blocks]})).prompt("go")
        for pause in pauses:
            await pause.wait()
        other = await play("hi", hooks={"user_prompt_submit": [lambda _: None]})
        assert (await other.run("go")).text == "hi"
    finally:
        release.set()


async def test_a_blocked_stop_keeps_the_same_turn_going(play, until):
    script = Script(["first", "second"])
    session = await play(script, hooks={"stop": [lambda stop: None if stop.blocked else t.Block("run the tests")]})
    delivery = await session.prompt("go")
    events = await until(session, t.TurnEnded)
    assert script.prompts == ["go", "run the tests"]
    assert [(e.text, e.turn_id) for e in events if isinstance(e, t.TextDelta)] == [
        ("first", delivery.turn_id),
        ("second", delivery.turn_id),
    ]


async def test_a_stop_that_is_always_blocked_ends_at_a_limit(play):
    session = await play(script := Script("hi"), hooks={"stop": [lambda _: t.Block("more")]})
    assert [(await session.run("go")).stop for _ in range(2)] == ["limit", "limit"]
    assert len(script.prompts) == 18


async def test_no_agent_ever_sees_a_prompt_that_was_blocked_or_rewritten(play):
    def redact(prompt):
        return t.Block("no") if "forbidden" in prompt.text else t.Rewrite(prompt.text.replace("secret", "***"))

    session = await play(script := Script("hi"), hooks={"user_prompt_submit": [redact]})
    await session.run("my secret")
    with pytest.raises(t.HookBlocked):
        await session.run("forbidden")
    await session.handoff("codex")
    await session.run("next")
    assert script.prompts[0] == "my ***"
    assert "my ***" in script.prompts[1]
    assert "secret" not in script.prompts[1]
    assert "forbidden" not in script.prompts[1]


async def test_context_goes_once_with_the_next_message(play):
    hooks = {"session_start": [lambda _: t.AddContext("A")], "post_tool_use": [lambda _: t.AddContext("B")]}
    session = await play(script := Script([[ReadFile("a")], "hi", "hi"]), hooks=hooks)
    for text in "123":
        await session.run(text)
    assert script.prompts == ["A\n\n1", "B\n\n2", "3"]


async def test_a_steering_prompt_is_screened_and_carries_its_context(play, until):
    hooks = [
        lambda prompt: t.Block("no") if prompt.text == "bad" else t.Rewrite(prompt.text + "!"),
        lambda prompt: t.AddContext(f"about {prompt.text}"),
    ]
    session = await play(script := Script([[pause := Pause()]]), hooks={"user_prompt_submit": hooks})
    await session.prompt("go")
    await pause.wait()
    await session.prompt("bad")
    assert (await until(session, t.Diagnostic))[-1].code == "prompt_blocked"
    await session.prompt("left")
    assert (await until(session, t.UserMessage))[-1].prompt.text == "left!"
    assert received(script, "steer") == ["about left!\n\nleft!"]


async def test_a_steer_that_becomes_a_turn_is_not_rewritten_twice(play, until, monkeypatch):
    script = Script([[pause := Pause()], "hi"])
    monkeypatch.setattr(MockAdapter, "steer", lambda *_: pause.release())  # and it never confirms
    session = await play(script, hooks={"user_prompt_submit": [lambda prompt: t.Rewrite(prompt.text + "!")]})
    await session.prompt("go")
    await pause.wait()
    await session.prompt("left")
    await until(session, t.TurnEnded)
    await until(session, t.TurnEnded)
    assert script.prompts == ["go!", "left!"]


@pytest.mark.parametrize(
    ("value", "command", "status"),
    [("ls -l", "ls -l", "completed"), ({"command": "pwd"}, "pwd", "completed"), ("rm a", "rm a", "denied")],
)
async def test_a_rewritten_call_is_checked_again(value, command, status, play):
    hooks = {"pre_tool_use": [lambda _: t.Rewrite(value)]}
    policy = t.Policy(deny=["execute(rm *)"])
    session = await play([[RunCommand("ls")]], hooks=hooks, policy=policy, permissions="allow_all")
    assert [(tool.command, tool.status) for tool in (await session.run("go")).tools] == [(command, status)]


async def test_later_hooks_and_the_handler_see_the_rewritten_call(play):
    seen = []
    hooks = {"pre_tool_use": [lambda _: t.Rewrite("pwd"), lambda call: seen.append(call.tool.command)]}
    session = await play(
        [[RunCommand("ls")]], hooks=hooks, on_request=lambda request: seen.append(request.tool.command) or t.Allow()
    )
    await session.run("go")
    assert seen == ["pwd", "pwd"]


@pytest.mark.parametrize(
    ("step", "why"), [(RunCommand("ls"), "claude cannot take a rewritten one"), (WriteFile("a", ""), "that has none")]
)
async def test_a_rewrite_that_cannot_be_taken_denies_and_says_why(step, why, play, monkeypatch):
    monkeypatch.delattr(MockAdapter, "rewrite")
    script = Script([[step]])
    session = await play(script, hooks={"pre_tool_use": [lambda _: t.Rewrite("pwd")]}, permissions="allow_all")
    async with session.stream("go") as turn:
        [notice] = [event async for event in turn if isinstance(event, t.Diagnostic)]
    assert (notice.code, len(turn.result.denied)) == ("rewrite_refused", 1)
    assert why in notice.message
    assert why in received(script, "answer")[0].message


async def test_a_host_tool_gets_its_rewritten_input(play):
    @t.tool
    def double(n: int):
        return 2 * n

    hooks = {"pre_tool_use": [lambda _: t.Rewrite({"n": 5})]}
    session = await play([[CallMcp("host", "double", {"n": 1})]], hooks=hooks, tools=[double])
    assert (await session.run("go")).tools[0].output == "10"


@pytest.mark.parametrize(
    ("hooks", "message"), [({"pre_tool": [print]}, "did you mean 'pre_tool_use'"), ({"stop": print}, "takes a list")]
)
async def test_bad_hooks_are_named(hooks, message, play):
    with pytest.raises(t.InvalidConfiguration, match=message):
        await play("hi", hooks=hooks)


async def test_a_rewritten_subagent_call_ends_with_its_new_input(play):
    hooks = {"pre_tool_use": [lambda _: t.Rewrite({"prompt": "new"})]}
    session = await play([[Subagent("old", ["done"])]], hooks=hooks, permissions="allow_all")
    assert [(tool.status, tool.input) for tool in (await session.run("go")).tools] == [("completed", {"prompt": "new"})]
