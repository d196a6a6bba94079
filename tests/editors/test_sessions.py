"""Settings, MCP servers, and stored sessions."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from acp import RequestError, schema

from teamster import McpHttp, McpStdio, Policy, RequestOpened, Runtime, StoredSession
from teamster.testing import Fail, Pause, RunCommand, UpdatePlan, WriteFile
from tests.editors.editor import values

NOTES = schema.McpServerStdio(name="notes", command="notes", args=["-r"], env=[{"name": "KEY", "value": "${HOME}"}])
SEARCH = schema.HttpMcpServer(type="http", name="search", url="https://example.org/mcp", headers=[])


def opens(editor):
    """The options of each launch of an agent."""
    return [each.value for each in editor.script.received if each.kind == "open"]


async def load(editor, session):
    return values(await editor.agent.load_session(cwd=editor.cwd, session_id=session, mcp_servers=[]))


async def test_the_agent_its_model_and_effort_and_the_mode_are_config_options(connect):
    editor = await connect({"": "Noted."}, model="big", policy=(policy := Policy(deny=["fetch"])))
    new = await editor.agent.new_session(cwd=editor.cwd, mcp_servers=[])
    assert values(new) == {"agent": "claude", "model": "big", "effort": "medium", "permissions": "ask"}
    assert {"claude", "codex"} <= {each.value for each in new.config_options[0].options}
    await editor.prompt(session := new.session_id, "Remember 6042")
    await editor.set(session, "permissions", "accept_edits")
    changed = await editor.set(session, "agent", "codex")
    assert changed == {"agent": "codex", "model": "mock", "effort": "medium", "permissions": "accept_edits"}
    assert (await editor.set(session, "effort", "high"))["effort"] == "high"
    await editor.prompt(session, "Which number?")
    assert "6042" in editor.script.prompts[-1] and opens(editor)[-1].policy is policy

    await editor.prompt(session, "/agent claude")
    told = {each["id"]: each["currentValue"] for each in editor.updates("config_option_update")[-1]["configOptions"]}
    assert (told["agent"], told["model"]) == ("claude", "big")


@pytest.mark.parametrize(
    ("id", "value", "cause"),
    [
        ("mode", "plan", "no config option 'mode'"),
        ("sandbox", "false", "no config option 'sandbox'"),
        ("effort", "max", "has no 'max'"),
        ("permissions", "yolo", "yolo"),
    ],
)
async def test_a_bad_setting_changes_nothing(connect, id, value, cause):
    editor = await connect("Fine.")
    with pytest.raises(RequestError, match=cause) as raised:
        await editor.set(session := await editor.new(), id, value)
    assert (raised.value.code, (await editor.prompt(session, "Go")).stop_reason) == (-32602, "end_turn")
    assert (len(opens(editor)), editor.updates("config_option_update")) == (1, [])


async def test_the_agent_cannot_change_during_a_turn(connect):
    editor = await connect([[pause := Pause(), "Done."]])
    turn = asyncio.create_task(editor.prompt(session := await editor.new(), "Go"))
    await pause.wait()
    with pytest.raises(RequestError, match="busy"):
        await editor.set(session, "agent", "codex")
    pause.release()
    assert (await turn).stop_reason == "end_turn"


async def test_a_fallback_is_announced_and_lasts(connect):
    options = {"model": "big", "fallback": [["codex", {"env": {"KEY": "spare"}}]]}
    editor = await connect({"Go": [Fail(429, "slow down")], "could not finish": "Taken over."}, **options)
    assert (await editor.prompt(session := await editor.new(), "Go")).stop_reason == "end_turn"
    assert "codex takes over: slow down" in editor.text() and editor.text().endswith("Taken over.")
    assert editor.updates("config_option_update")[-1]["configOptions"][0]["currentValue"] == "codex"
    assert await load(editor, session) == {"agent": "codex", "model": "mock", "effort": "medium", "permissions": "ask"}


async def test_each_agent_gets_its_own_options_and_no_others(connect):
    own = {"env": {"KEY": "codex's"}, "model": "small", "mcp_servers": {"own": McpStdio("own")}}
    options = {"model": "big", "args": ["--first"], "fallback": [["codex", own], "qwen"]}
    first, second = await connect("Noted.", **options), await connect("Noted.", **options)
    await first.prompt(session := await first.new(), "Go")
    await first.set(session, "agent", "codex")
    await first.leave()
    await second.agent.resume_session(cwd=second.cwd, session_id=session, mcp_servers=[NOTES])
    for agent in ("gemini", "claude"):
        await second.set(session, "agent", agent)
    assert [(each.env, each.model, each.args, list(each.mcp_servers)) for each in opens(second)] == [
        ({"KEY": "codex's"}, "small", (), ["notes", "own"]),
        ({}, None, (), ["notes"]),
        ({}, "big", ("--first",), ["notes"]),
    ]


async def test_the_editors_servers_join_the_presets_and_replace_none(connect):
    editor = await connect("Fine.", mcp_servers={"search": (ours := McpHttp("https://ours.example.org"))})
    wiki = schema.HttpMcpServer(type="http", name="wiki", url=SEARCH.url, headers=[{"name": "X-Key", "value": "k"}])
    await editor.prompt(await editor.new(mcp_servers=[NOTES, SEARCH, wiki]), "Go")
    assert opens(editor)[0].mcp_servers == {
        "notes": McpStdio("notes", ("-r",), {"KEY": "${HOME}"}),
        "search": ours,
        "wiki": McpHttp(SEARCH.url, {"X-Key": "k"}),
    }
    assert "'search' is left out" in editor.text()


async def test_an_editors_server_may_have_any_name(connect):
    editor = await connect("Fine.", mcp_servers={"our_own": McpHttp("https://ours.example.org")})
    names = ["My Notes", "My.Notes", "io.example/a__b", "笔记", "host", "our own"]
    await editor.prompt(await editor.new(mcp_servers=[NOTES.model_copy(update={"name": each}) for each in names]), "Go")
    assert [*opens(editor)[0].mcp_servers] == [
        "My_Notes",
        "My_Notes-2",
        "io_example_a_b",
        "server",
        "host-2",
        "our_own",
    ]
    assert "'My Notes' as 'My_Notes'" in editor.text() and "'our own' is left out" in editor.text()


async def test_a_loaded_session_cannot_leave_the_sandbox_by_its_agents_entry(connect):
    first = await connect("Fine.", agent="codex")
    await first.prompt(session := await first.new(), "Go")
    await first.leave()
    second = await connect("Fine.", sandbox=True, fallback=[("codex", {"sandbox": False})])
    with pytest.raises(RequestError, match="all agents of a session"):
        await load(second, session)
    assert opens(second) == []


async def test_the_editor_cannot_widen_a_sandbox(connect, tmp_path):
    editor = await connect("Fine.", sandbox=True)
    await editor.prompt(await editor.new(mcp_servers=[NOTES, SEARCH]), "Go")
    assert (opens(editor)[0].mcp_servers, editor.text().count("would widen the sandbox")) == ({}, 2)
    with pytest.raises(RequestError, match="additionalDirectories"):
        await editor.new(additional_directories=[str(tmp_path)])


async def test_load_shows_the_conversation_and_resume_does_not(connect):
    first = await connect([[UpdatePlan({"Write": "completed"}), WriteFile("a.txt", "text"), "Written."]])
    await first.set(session := await first.new(), "agent", "codex")
    for id, value in {"model": "small", "permissions": "allow_all"}.items():
        await first.set(session, id, value)
    await first.prompt(session, "Write it")
    second = await connect("Again.")
    with pytest.raises(RequestError, match="open"):
        await load(second, session)
    await first.leave()

    settings = await load(second, session)
    assert settings == {"agent": "codex", "model": "small", "effort": "medium", "permissions": "allow_all"}
    sent = [
        frame["params"]["update"]["sessionUpdate"] if "method" in frame else "reply"
        for ours, frame in second.frames
        if ours
    ]
    assert sent[2:7] == ["user_message_chunk", "tool_call", "agent_message_chunk", "plan", "reply"]
    assert (second.text("user_message_chunk"), second.text()) == ("Write it", "Written.")
    assert second.tools[0]["content"] == first.tools[0]["content"]

    await second.set(session, "permissions", "read_only")
    resumed = await second.agent.resume_session(cwd=second.cwd, session_id=session)
    await second.prompt(session, "Go on")
    assert (values(resumed)["permissions"], second.text()) == ("read_only", "Written.Again.")


async def test_a_loaded_session_is_under_this_commands_options_and_has_no_old_request(connect, store, project):
    async with Runtime.with_mock([[RunCommand("rm a")]], store=store) as runtime:
        old = await runtime.open("claude", cwd=project, project_settings=True, policy=Policy(ask=["execute"]))
        await old.prompt("Remove it")
        async for event in old.events:
            if isinstance(event, RequestOpened):
                break
    assert (await store.get(old.id)).status == "needs_input"
    editor = await connect([[RunCommand("rm a")]], policy=Policy(deny=["execute(rm *)"]))
    await load(editor, old.id)
    assert (await store.get(old.id)).status == "idle"
    await editor.prompt(old.id, "Again")
    assert (editor.asked, editor.tools[-1]["status"], opens(editor)[0].project_settings) == ([], "failed", False)


@pytest.mark.parametrize(
    ("earlier", "now", "mode"),
    [
        ({"permissions": "allow_all", "sandbox": True}, {"sandbox": True}, "allow_all"),
        ({"permissions": "allow_all", "sandbox": True}, {}, "ask"),
        ({"permissions": "allow_all", "hooks": {"pre_tool_use": [lambda _: None]}}, {}, "ask"),
        ({"permissions": "allow_all"}, {"permissions": "read_only"}, "read_only"),
        ({"permissions": "read_only", "sandbox": True}, {"permissions": "allow_all"}, "read_only"),
    ],
)
async def test_a_loose_mode_does_not_outlast_its_guards(connect, store, project, earlier, now, mode):
    async with Runtime.with_mock("Fine.", store=store) as runtime:
        session = await runtime.open("claude", cwd=project, **earlier)
    assert (await load(await connect("Fine.", **now), session.id))["permissions"] == mode


async def test_sessions_are_listed_by_folder_and_in_pages(connect, store, project):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(330):
        cwd, time = str(project if number % 3 else project.parent), start + timedelta(hours=number // 2)
        await store.append(StoredSession(f"id {number:03}", f"Title {number}", "claude", cwd=cwd, updated_at=time), [])
    editor, listed, cursor = await connect("Fine."), [], None
    while not listed or cursor:
        page = await editor.agent.list_sessions(cwd=editor.cwd, cursor=cursor)
        listed, cursor = [*listed, *page.sessions], page.next_cursor
        assert len(page.sessions) < 220
    assert [each.title for each in listed] == [f"Title {number}" for number in reversed(range(330)) if number % 3]
    with pytest.raises(RequestError, match="not a cursor"):
        await editor.agent.list_sessions(cursor="yesterday")


async def test_only_a_session_that_was_used_is_kept_until_it_is_deleted(connect, store):
    editor = await connect("Fine.")
    unused, used = await editor.new(), await editor.new()
    await editor.prompt(used, "Go")
    for session in (unused, used):
        await editor.agent.close_session(session)
    assert [each.session_id for each in (await editor.agent.list_sessions()).sessions] == [used]
    await load(editor, used)
    for _ in range(2):
        await editor.agent.delete_session(used)
    assert await store.list() == []
    for call in (load(editor, used), editor.prompt(used, "Go")):
        with pytest.raises(RequestError, match=used) as raised:
            await call
        assert raised.value.code == -32002
