"""What a prompt carries to the agent, and what its turn shows."""

import asyncio
import base64
from pathlib import Path

import pytest
from acp import RequestError

from teamster import Budget, Diagnostic, Skill, ToolCall, ToolOutputDelta, ToolStatus, ToolUpdated
from teamster.testing import (
    EditFile,
    Emit,
    Fail,
    Pause,
    Retry,
    RunCommand,
    Subagent,
    Think,
    Truncate,
    UpdatePlan,
    Use,
    WriteFile,
)

PNG = b"\x89PNG\r\n\x1a\n and so on"
NOTICES = {"session": {"notices": {}}}


def shown(tool):
    return [each["content"]["text"] for each in tool["content"] if each["type"] == "content"]


async def test_a_turn_shows_reasoning_a_plan_calls_text_and_usage(connect, project):
    steps = [
        Think("Let me see."),
        UpdatePlan({"Look": "completed", "Mend": "in_progress"}),
        RunCommand("pytest", "``` 1 failed", exit_code=1),
        WriteFile("new.txt", "new\n"),
        EditFile("old.txt", "a\n", "b\n"),
        "It is done.",
        Use(100, 20, 0.25),
    ]
    editor = await connect([steps, ["Again.", Use(150, 10, 0.5)]], permissions="allow_all")
    reply = await editor.prompt(session := await editor.new(), "Mend it")
    assert (reply.stop_reason, reply.usage.input_tokens, reply.usage.output_tokens) == ("end_turn", 100, 20)
    assert (editor.text("agent_thought_chunk"), editor.text()) == ("Let me see.", "It is done.")
    [plan] = editor.updates("plan")
    assert [(each["content"], each["status"]) for each in plan["entries"]] == [
        ("Look", "completed"),
        ("Mend", "in_progress"),
    ]
    command, write, edit = editor.tools
    assert (command["kind"], command["title"], command["status"]) == ("execute", "pytest", "failed")
    assert (shown(command), command["rawOutput"]["exit_code"]) == (["````\n``` 1 failed\n````"], 1)
    assert write["content"] == [{"type": "diff", "path": str(project / "new.txt"), "oldText": None, "newText": "new\n"}]
    assert (edit["kind"], edit["status"], edit["content"][0]["oldText"]) == ("edit", "completed", "a\n")
    assert edit["locations"] == [{"path": str(project / "old.txt")}]
    assert editor.updates("session_info_update") == [{"sessionUpdate": "session_info_update", "title": "Mend it"}]

    assert (await editor.prompt(session, "More")).usage.total_tokens == 160
    usage = editor.updates("usage_update")[-1]
    assert (usage["used"], usage["size"], usage["cost"]) == (160, 200_000, {"amount": 0.75, "currency": "USD"})
    assert len({each["messageId"] for each in editor.updates("agent_message_chunk")}) == 2


async def test_a_running_calls_output_and_a_subagents_words_stay_in_the_call(connect):
    first, second = Pause(), Pause()
    running = ToolUpdated(ToolCall("build", title="make", status=ToolStatus.RUNNING))
    output = [Emit(ToolOutputDelta("build", text)) for text in ("x" * 9000, "end")]
    steps = [Emit(running), *output, first, Subagent("Explore", [Think("Hm."), "Found it.", second]), "Done."]
    editor = await connect([steps])
    turn = asyncio.create_task(editor.prompt(await editor.new(), "Go"))
    await editor.until(lambda: editor.tools and "end" in "".join(shown(editor.tools[0])))
    assert len(shown(editor.tools[0])[0]) < 5000
    first.release()
    await editor.until(lambda: shown(editor.tools[-1]) == ["```\nFound it.\n```"])
    second.release()
    await turn
    assert (editor.text(), editor.text("agent_thought_chunk")) == ("Done.", "")


async def test_a_call_whose_id_was_used_before_is_a_new_call(connect):
    editor = await connect([[RunCommand("first")], [RunCommand("second")]], permissions="allow_all")
    await editor.prompt(session := await editor.new(), "Go")
    await editor.set(session, "agent", "codex")  # which numbers its calls from the start
    await editor.prompt(session, "Again")
    assert [each["title"] for each in editor.tools] == ["first", "second"]


async def test_images_links_and_open_files_reach_the_agent(connect, project):
    editor = await connect("Seen.")
    file, data = project / "my notes.md", base64.b64encode(PNG).decode()
    await editor.prompt(
        session := await editor.new(),
        "Compare",
        {"type": "resource_link", "name": "notes", "uri": file.as_uri()},
        " with ",
        {"type": "resource", "resource": {"uri": f"{file.as_uri()}#L2:3", "text": "unsaved\n"}},
        {"type": "resource_link", "name": "site", "uri": "https://example.org/a%20b"},
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "zed:///paper", "blob": "JVBERg==", "mimeType": "application/pdf"}},
    )
    text, _, attached = editor.script.prompts[0].partition("\n\nAttached file: ")
    assert text == (
        f"Compare {file} with {file}#L2:3 https://example.org/a%20b zed:///paper\n\n"
        f"{file}#L2:3, as it is in the editor:\n```\nunsaved\n```"
    )
    assert [each.value.base64 for each in editor.script.received if each.kind == "image"] == [data]
    assert (Path(attached).suffix, Path(attached).read_bytes()) == (".pdf", b"%PDF")
    await editor.agent.close_session(session)
    assert not Path(attached).parent.exists()
    await editor.agent.load_session(cwd=editor.cwd, session_id=session, mcp_servers=[])
    assert editor.text("user_message_chunk") == f"{text}\n\n(attachment)\n\n(attachment)"


async def test_an_attachment_is_not_part_of_the_title(connect):
    editor = await connect("Seen.")
    image = {"type": "image", "data": base64.b64encode(PNG).decode(), "mimeType": "image/png"}
    await editor.prompt(await editor.new(), "Fix this", image)
    assert editor.updates("session_info_update")[0]["title"] == "Fix this"


async def test_only_a_command_is_expanded(connect, store, project):
    editor = await connect("Seen.", skills=[Skill(name="explain", body="Explain $ARGUMENTS")])
    source = {"type": "resource", "resource": {"uri": (project / "a.py").as_uri(), "text": "see @.env of a@b.c"}}
    await editor.prompt(session := await editor.new(), "/tmp has @.env")
    await editor.prompt(session, "/explain", source)
    prompts = [event.prompt for event in (await store.load(session)).events if event.type == "turn_started"]
    assert [prompt.literal for prompt in prompts] == [True, False]
    assert "see \u2060@\u2060.env of a\u2060@\u2060b.c" in editor.script.prompts[1]


async def test_slash_commands_are_listed_after_the_reply_and_run(connect):
    editor = await connect([["Hello.", Use(3, 4)]])
    session = await editor.new()
    await editor.until(lambda: editor.updates("available_commands_update"))
    sent = [frame for ours, frame in editor.frames if ours]
    assert sent[1]["result"]["sessionId"] == session
    listed = {each["name"]: each for each in sent[2]["params"]["update"]["availableCommands"]}
    assert listed["model"]["input"] == {"hint": "[name]"} and "resume" not in listed
    await editor.prompt(session, "Hi")
    assert (await editor.prompt(session, "/cost")).stop_reason == "end_turn"
    assert "3 input tokens" in editor.text() and editor.script.prompts == ["Hi"]


@pytest.mark.parametrize(
    ("steps", "options", "reason", "limit"),
    [
        (["Half", Truncate()], {}, "max_tokens", "output"),
        ([RunCommand("ls"), RunCommand("ls")], {"max_steps": 1}, "max_turn_requests", "steps"),
    ],
)
async def test_a_limit_is_named(connect, steps, options, reason, limit):
    editor = await connect([steps], NOTICES, permissions="allow_all", **options)
    assert (await editor.prompt(await editor.new(), "Go")).stop_reason == reason
    assert editor.updates("notice")[-1]["title"] == f"The turn was stopped at its limit: {limit}."


async def test_a_new_session_does_not_renew_the_budget(connect):
    editor = await connect({"": [Use(90, 20), "Spent."]}, budget=Budget(tokens=100))
    await editor.prompt(await editor.new(), "First")
    assert (await editor.prompt(await editor.new(), "Second")).stop_reason == "max_turn_requests"
    assert editor.script.prompts == ["First"] and "limit: budget" in editor.text()


@pytest.mark.parametrize(("status", "code"), [(401, -32000), (429, -32603), (400, -32603)])
async def test_a_failed_turn_is_an_error_and_the_session_goes_on(connect, status, code):
    editor = await connect([["Begun.", Fail(status, "the server said no")], "Fine."])
    with pytest.raises(RequestError, match="the server said no") as raised:
        await editor.prompt(session := await editor.new(), "Go")
    assert (raised.value.code, editor.text()) == (code, "Begun.")
    assert (await editor.prompt(session, "Again")).stop_reason == "end_turn"


async def test_warnings_are_notices_or_else_messages_of_their_own(connect):
    steps = ["Draft", Retry(), Emit(Diagnostic("mcp_failed", "*notes* did not start")), "Final."]
    modern, plain = await connect([steps], NOTICES), await connect([steps])
    for editor in (modern, plain):
        await editor.prompt(await editor.new(), "Go")
    withdrawn, retrying, failed = (each["title"] for each in modern.updates("notice"))
    assert "withdrawn" in withdrawn and retrying.startswith("Retrying") and failed == "*notes* did not start"
    assert modern.text() == "Draft\n\nFinal."
    assert not plain.updates("notice") and "\n```\nteamster: *notes* did not start\n```\n" in plain.text()


async def test_cancel_ends_the_turn_and_the_prompts_behind_it_but_no_later_one(connect):
    pause = Pause()
    editor = await connect({"First": ["Working", pause, "never"], "Third": " Third."})
    session = await editor.new()
    first, second = (asyncio.create_task(editor.prompt(session, text)) for text in ("First", "Second"))
    await pause.wait()
    await editor.agent.cancel(session)
    third = await editor.prompt(session, "Third")
    assert [each.stop_reason for each in (await first, await second, third)] == ["cancelled", "cancelled", "end_turn"]
    assert (editor.script.prompts, editor.text()) == (["First", "Third"], "Working Third.")


async def test_a_call_that_the_editor_abandons_stops_its_turn(connect):
    pause = Pause()
    editor = await connect({"First": [pause, "never"], "Second": "Second."})
    first = asyncio.create_task(editor.prompt(session := await editor.new(), "First"))
    await pause.wait()
    first.cancel()  # the SDK sends $/cancel_request
    await editor.prompt(session, "Second")
    assert editor.text() == "Second."
    assert [frame["error"]["code"] for _, frame in editor.frames if "error" in frame] == [-32800]


async def test_sessions_work_at_the_same_time(connect):
    pause = Pause()
    editor = await connect({"Slow": ["Slow ", pause, "answer."], "Fast": "Fast answer."})
    slow, fast = await asyncio.gather(editor.new(), editor.new())
    turn = asyncio.create_task(editor.prompt(slow, "Slow"))
    await pause.wait()
    await editor.agent.cancel(fast)
    await editor.prompt(fast, "Fast")
    pause.release()
    assert (await turn).stop_reason == "end_turn"
    assert (editor.text(session=slow), editor.text(session=fast)) == ("Slow answer.", "Fast answer.")
