from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from teamster import CommandOutput, PlanUpdated, ToolKind
from teamster.wire import signals
from teamster_adapters.acp.grok.decode import GrokDecoder
from teamster_adapters.acp.grok.launch import project_program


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
    link = SimpleNamespace(env={"HOME": str(tmp_path / "home")}, read_file=AsyncMock(return_value=None))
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
