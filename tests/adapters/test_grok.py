from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from teamster import CommandOutput, PlanUpdated, ToolKind
from teamster.model.failures import is_spent
from teamster.model.options import Options
from teamster.wire import signals
from teamster_adapters.acp.grok.adapter import GrokAdapter
from teamster_adapters.acp.grok.decode import GrokDecoder
from teamster_adapters.acp.grok.launch import project_program
from tests.platforms import HOME_VARIABLE, full_path


@pytest.fixture
def decoder():
    decoder = GrokDecoder()
    decoder.session_id, decoder.prompts[1] = "s", "p"
    return decoder


def update(decoder, kind, /, method="session/update", outer=None, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}} | (outer or {})
    return list(decoder.decode({"method": method, "params": params}))


def hook(decoder, name, input, **more):
    params = {"sessionId": "s", "toolUseId": "t", "toolName": name, "toolInput": input, **more}
    [signal] = decoder.decode({"id": 0, "method": "_x.ai/hooks/run", "params": params})
    return "asks" if isinstance(signal, signals.Asked) else signal.frame["result"]["decision"]


def finish(decoder, **result):
    return next(each for each in decoder.decode({"id": 1, "result": result}) if isinstance(each, signals.TurnDone))


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("read_file", "continue"),
        ("todo_write", "continue"),
        ("run_terminal_command", "asks"),
        ("search_replace", "asks"),
        ("docs__look_up", "asks"),
        ("scheduler_create", "asks"),
        ("send_feedback", "asks"),
        ("a_tool_of_next_year", "asks"),
    ],
)
def test_only_the_tools_known_to_be_harmless_go_unasked(decoder, name, verdict):
    assert hook(decoder, name, {}) == verdict


def test_a_call_that_is_not_shown_whole_or_is_turned_off_is_denied(decoder):
    assert hook(decoder, "run_terminal_command", {"command": "echo a"}, toolInputTruncated=True) == "deny"
    decoder.builtin_tools = frozenset({ToolKind.EDIT})
    assert [hook(decoder, name, {}) for name in ("read_file", "write", "search_tool")] == ["deny", "asks", "continue"]


def test_a_denial_is_no_cancel(decoder):
    done = finish(decoder, stopReason="cancelled", _meta={"cancellationCategory": "PermissionRejected"})
    assert done.stop == "completed"


def test_the_fork_point_is_the_index_of_the_turns_first_echo(decoder):
    for index in (0, 1):
        assert update(decoder, "user_message_chunk", _meta={"promptIndex": index}) == []
    assert finish(decoder, stopReason="end_turn").fork_point == "0"


def test_its_own_words_are_not_the_answer(decoder):
    said = update(decoder, "agent_message_chunk", content={"text": "Turns: 3"}, _meta={"hostTurn": True})
    assert said == [CommandOutput("Turns: 3")]


def test_the_task_list_that_it_tidies_after_a_turn_is_dropped(decoder):
    [real] = update(decoder, "plan", outer={"_meta": {}}, entries=[{"content": "Write", "status": "in_progress"}])
    assert (type(real), real.steps[0].status) == (PlanUpdated, "in_progress")
    assert update(decoder, "plan", entries=[{"content": "Write", "status": "completed"}]) == []


def test_a_background_command_stays_so_while_it_writes(decoder):
    named = {"x.ai/tool": {"name": "run_terminal_command"}}
    update(decoder, "tool_call", toolCallId="t", rawInput={"command": "make"}, _meta=named)
    started = {"type": "BackgroundTaskStarted", "task_id": "job"}
    seen = update(decoder, "tool_call_update", toolCallId="t", status="completed", rawOutput=started)
    finish(decoder, stopReason="end_turn")
    output = [{"type": "content", "content": {"type": "text", "text": "cc"}}]
    seen += update(decoder, "tool_call_update", toolCallId="t", status="in_progress", content=output)
    seen += update(decoder, "task_completed", "_x.ai/task_completed", task_snapshot={"task_id": "job", "exit_code": 2})
    assert [(each.tool.command, each.tool.status) for each in seen] == [
        ("make", "background"),
        ("make", "background"),
        ("make", "failed"),
    ]


def test_under_guard_a_read_is_shown_as_routine_in_the_folder_where_it_happens(decoder, tmp_path):
    decoder.guarded_in = tmp_path
    params = {"toolUseId": "t", "toolName": "read_file", "toolInput": {"target_file": "a"}, "cwd": str(tmp_path / "b")}
    [asked] = decoder.decode({"id": 0, "method": "_x.ai/hooks/run", "params": params})
    assert (asked.routine, asked.request.tool.paths) == (True, (str(tmp_path / "b" / "a"),))


@pytest.mark.parametrize(
    ("source", "root", "trusted", "refused"),
    [
        ("home/project/.grok/hooks/a.json", "home/project", True, True),
        ("home/project/.grok/hooks/a.json", "home/project", False, False),
        ("home/.grok/config.toml", "home/project", True, False),
        ("home/.grok/config.toml", "home", True, False),
    ],
)
async def test_only_a_trusted_projects_own_programs_count(source, root, trusted, refused, tmp_path):
    hooks = [{"source": {"path": str(tmp_path / source)}}]
    found = {"projectRoot": str(tmp_path / root), "projectTrusted": trusted, "hooks": hooks}
    link = SimpleNamespace(env={HOME_VARIABLE: str(tmp_path / "home")}, read_file=AsyncMock(return_value=None))
    assert bool(await project_program(link, found, tmp_path / root)) == refused


@pytest.mark.parametrize("announced_first", [True, False])
@pytest.mark.parametrize(("reason", "stop"), [("end_turn", "completed"), ("error", "failed")])
def test_the_turn_for_a_late_steer_is_part_of_ours(decoder, announced_first, reason, stop):
    pings, late = [], "interject-fallback-1"
    decoder.late.steered, decoder.late.ping = True, pings.append
    frames = [
        {"method": "_x.ai/queue/changed", "params": {"sessionId": "s", "runningPromptId": late}},
        {"id": 1, "result": {"stopReason": "end_turn"}},
    ]
    seen = [each for frame in frames[:: 1 if announced_first else -1] for each in decoder.decode(frame)]
    seen += pings.pop()({})
    seen += update(decoder, "turn_completed", "_x.ai/session_notification", prompt_id=late, stop_reason=reason)
    assert not any(isinstance(each, signals.TurnDone | signals.AgentTurnBegan) for each in seen)
    [done] = pings.pop()({})
    assert (done.prompt_id, done.stop) == ("p", stop)


def notice(decoder, kind, session="s", **fields):
    return update(decoder, kind, "_x.ai/session_notification", {"sessionId": session}, **fields)


def searched(listing, code=0, stderr=""):
    printed = f'<workspace_result workspace_path="/p">\n{listing}\n</workspace_result>' if listing else ""
    return {"type": "GrepSearch", "stdout": list(printed.encode()), "stderr": list(stderr.encode()), "exit_code": code}


@pytest.mark.parametrize(
    ("result", "facts"),
    [
        ({"type": "Bash", "exit_code": 3}, ("completed", 3, "shown")),
        ({"type": "Bash", "exit_code": -1, "signal": "signal 9"}, ("failed", None, "shown")),
        ({"type": "ReadFile", "FileContent": {"raw_output": "1→a\n"}}, ("completed", None, "1→a")),
        (
            searched(f"Found 2 matching lines\n{full_path('/p/ä')}\n1:x\n2-y\n\n/q/b\n3:4:z"),
            ("completed", None, "ä:1:x\nä-2-y\n/q/b:3:4:z"),
        ),
        (searched(f"Found 2 files\n{full_path('/p/1-a')}\n{full_path('/p/b')}"), ("completed", None, "1-a\nb")),
        (searched("No matches found", 1), ("completed", None, "")),
        (searched("", 2, "bad pattern\n"), ("failed", None, "bad pattern")),
        ({"type": "MCP", "output": {"OkayOutput": "Red.\ndata:image/png;base64,AA=="}}, ("completed", None, "Red.")),
    ],
)
def test_a_result_comes_from_its_structured_form(decoder, result, facts):
    decoder.cwd = Path(full_path("/p"))
    content = [{"type": "content", "content": {"type": "text", "text": "shown\n"}}]
    [seen] = update(decoder, "tool_call_update", toolCallId="t", status="completed", content=content, rawOutput=result)
    assert (seen.tool.status, seen.tool.exit_code, seen.tool.output) == facts
    assert seen.extensions["raw_output"] == result


def test_each_model_call_counts_once_and_a_total_adds_only_what_was_not_shown(decoder):
    decoder.settings.read({"models": {"currentModelId": "fast", "availableModels": [{"modelId": "fast"}]}})
    update(decoder, "user_message_chunk", _meta={"modelId": "grok-4"})
    notice(decoder, "subagent_spawned", child_session_id="child", model="small")
    total = {"modelUsage": {"grok-4": {"inputTokens": 1000, "outputTokens": 10}}}
    decoded = [
        *notice(decoder, "response_completed", usage={"input_tokens": 700, "output_tokens": 7}),
        *notice(decoder, "response_completed", "child", usage={"input_tokens": 200, "output_tokens": 2}),
        *notice(decoder, "turn_completed", "child", usage=total),
        *notice(decoder, "turn_completed", usage=total),
    ]
    used = [(each.model, each.usage.total_tokens) for each in decoded if isinstance(each, signals.Used)]
    assert used == [("grok-4", 707), ("small", 202), ("grok-4", 101)]
    decoder.ledger.priced = {"fast"}
    assert notice(decoder, "response_completed", usage={"input_tokens": 1})[0].model == "fast"


@pytest.mark.parametrize(
    ("code", "data", "kind", "spent"),
    [
        (-32603, {"message": "You have run out of credits", "http_status": 403}, "rate_limit", True),
        (-32603, {"message": "No.", "http_status": 402}, "rate_limit", True),
        (-32003, "subscription:free-usage-exhausted", "rate_limit", True),
        (-32003, "API error (status 429 Too Many Requests)", "rate_limit", False),
        (-32603, "This model requires a Grok subscription", "auth", False),
        (-32000, "Log in again", "auth", False),
        (-32603, "Model is temporarily overloaded.", "overloaded", False),
    ],
)
def test_each_failure_of_an_account_has_its_kind(decoder, code, data, kind, spent):
    done, _ = decoder.decode({"id": 1, "error": {"code": code, "message": "Error", "data": data}})
    assert (done.error.kind, is_spent(done.error.status, done.error.message)) == (kind, spent)


def test_groks_own_limit_of_steps_is_no_cancel(decoder):
    done = finish(decoder, stopReason="cancelled", _meta={"cancellationCategory": "max_turns_reached"})
    assert (done.stop, done.limit) == ("limit", "steps")


@pytest.mark.parametrize(("prompts", "method"), [({}, "session/resume"), ({1: "p"}, "session/close")])
@pytest.mark.parametrize("refused", [False, True])
async def test_its_exit_goes_unawaited_only_once_it_has_saved_the_session(prompts, method, refused):
    """An idle session is not closed, since Grok would start the user's SessionEnd hooks and kill them."""
    response = {"error": {"code": -32601, "message": "Method not found"}} if refused else {"result": {}}
    link = AsyncMock(**{"call.return_value": response})
    agent = SimpleNamespace(id="grok")
    adapter = GrokAdapter(SimpleNamespace(profile=None, agent=agent, options=Options(cwd=Path.cwd()), link=link))
    adapter.decoder.session_id, adapter.decoder.prompts = "s", prompts
    assert await adapter.farewell() is not refused
    assert [call.args[1]["method"] for call in link.call.call_args_list] == [method]
