import json
import shlex
from dataclasses import dataclass

import pytest

from teamster import (
    Allow,
    Deny,
    Event,
    FileDiff,
    StopReason,
    TextDelta,
    ToolCall,
    ToolKind,
    ToolStatus,
    ToolUpdated,
    TurnEnded,
    Usage,
    __version__,
)
from teamster.cli.render import Renderer
from teamster.testing import CallTool, Fail, RunCommand, Think, WriteFile
from tests.platforms import windows_lacks


def received(script, kind):
    return [entry.value for entry in script.received if entry.kind == kind]


def test_version(cli):
    assert vars(cli("--version")) == {"code": 0, "out": f"teamster {__version__}\n", "err": ""}


def test_stdout_holds_only_the_answer(cli, mock):
    mock([[Think("hmm"), "Let me see.", RunCommand("ls -l", "a.txt"), WriteFile("b.txt", "new\n"), "All done."]])
    ran = cli("run", "go", "--permissions", "allow_all")
    assert (ran.code, ran.out) == (0, "Let me see.\n\nAll done.\n")
    assert ran.err.splitlines()[:-1] == [
        "● Run ls -l",
        "  │ a.txt",
        "  ✓ done",
        "● Edit b.txt",
        "  │ --- /dev/null",
        "  │ +++ b.txt",
        "  │ @@ -0,0 +1 @@",
        "  │ +new",
        "  ✓ done",
    ]


def test_with_no_terminal_a_request_is_denied_with_a_note(cli, mock):
    script = mock([[WriteFile("b.txt", "new\n"), "Could not."]])
    ran = cli("run", "go", stdin=b"y\n")
    assert (ran.code, ran.out) == (0, "Could not.\n")
    assert [type(answer) for answer in received(script, "answer")] == [Deny]
    assert "No terminal" in ran.err and "--permissions" in ran.err and "denied" in ran.err


def test_accept_edits_allows_the_edit_and_not_the_command(cli, mock):
    script = mock([[WriteFile("b.txt", "new\n"), RunCommand("rm b.txt")]])
    cli("run", "go", "--permissions", "accept_edits")
    assert [type(answer) for answer in received(script, "answer")] == [Allow, Deny]


@pytest.mark.parametrize(("permissions", "whole"), [("ask", True), ("allow_all", False)])
def test_a_long_diff_is_cut_unless_it_is_asked_about(cli, mock, permissions, whole):
    mock([[WriteFile("b.txt", "line\n" * 99 + "last\n")]])
    err = cli("run", "go", "--permissions", permissions).err
    assert ("+last" in err, "63 more lines" in err) == (whole, not whole)


def test_a_request_shows_the_arguments_of_an_unknown_tool(cli, mock):
    mock([[CallTool("deploy", {"target": "production"}, asks=True)]])
    assert '"target": "production"' in cli("run", "go").err


def test_a_command_cannot_hide_part_of_itself(cli, mock):
    mock([[RunCommand("rm x\recho \u202ehi\nrm y")]])
    assert "● Run rm x␍echo <U+202E>hi\n  │ rm y\n" in cli("run", "go").err


def test_json_is_one_event_per_line(cli, mock):
    mock([["héllo \x9b\x1b", WriteFile("b.txt", "new\n")]])
    ran = cli("run", "go", "--json")
    events = [Event.from_json(line) for line in ran.out.splitlines()]
    assert (ran.code, events[1].type, events[-1].type) == (0, "turn_started", "turn_ended")
    assert f"--resume {events[0].info.resume_token} " in ran.err
    assert {"request_opened", "request_closed", "tool_updated"} <= {event.type for event in events}
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "héllo \x9b\x1b"
    assert ran.out.isascii() and "\x1b" not in ran.out


def test_json_ends_with_the_failure(cli, mock):
    mock([[Fail(500, "boom")]])
    ran = cli("run", "go", "--json")
    assert (ran.code, json.loads(ran.out.splitlines()[-1])["error"]["message"]) == (1, "boom")


def test_the_printed_command_resumes_with_the_same_agent_and_folder(cli, mock, tmp_path):
    (folder := tmp_path / "my app").mkdir()
    script = mock("ok")
    hint = cli("run", "go", "--agent", "gemini", "--cwd", folder, "--model", "small").err
    words = shlex.split(hint.removeprefix("Continue with: teamster "))
    assert cli(*words).err == hint
    first, second = received(script, "open")
    assert (first.cwd, first.model, first.resume) == (folder, "small", None)
    assert (second.cwd, second.resume) == (folder, words[-2])


def test_effort_and_attachments_reach_the_agent(cli, mock, project, tmp_path):
    script = mock("ok")
    (project / "a.txt").touch()
    (project / "b.txt").touch()
    ran = cli("run", "go", "--effort", "high", "--attach", "a.txt", "--attach", "b.txt", "--cwd", tmp_path, "--json")
    assert ran.code == 0, ran.err
    assert received(script, "open")[0].effort == "high"
    prompt = Event.from_json(ran.out.splitlines()[1]).prompt
    assert prompt.attachments == (str(project / "a.txt"), str(project / "b.txt"))


def test_the_agent_is_the_flag_then_the_variable_then_the_first_found(cli, installed, monkeypatch):
    assert cli("run", "hello").out == "hello\n"
    monkeypatch.setenv("TEAMSTER_AGENT", "opencode")
    assert "opencode is not installed" in cli("run", "hello").err
    assert cli("run", "hello", "--agent", "gemini").out == "hello\n"


@pytest.mark.parametrize(("status", "code"), [(500, 1), (401, 4), (429, 5)])
def test_a_failed_turn_has_its_exit_code(cli, mock, status, code):
    mock([["Half a", Fail(status, "provider says no")]])
    ran = cli("run", "go")
    assert (ran.code, ran.out) == (code, "Half a\n")
    assert ran.err.startswith("error: ") and "provider says no" in ran.err


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["go", "--agent", "claude"], 3, "npm install -g @anthropic-ai/claude-code"),
        (["go", "--agent", "gemni"], 2, "unknown agent 'gemni'"),
        (["go", "--cwd", "nowhere"], 2, "nowhere"),
        (["go", "--resume", "stale"], 2, "could not resume 'stale'"),
        (["go", "--permissions", "maybe"], 2, "maybe"),
        (["go", "--frobnicate"], 2, "--frobnicate"),
        (["go", "--attach", "absent.png"], 2, "absent.png"),
        ([" "], 2, "the prompt is empty"),
        (["refuse"], 6, "refused"),
    ],
)
def test_errors_name_their_cause(cli, installed, args, code, words):
    ran = cli("run", *args)
    assert (ran.code, ran.out) == (code, "")
    assert words in ran.err


def test_a_logged_out_agent_names_its_login(cli, installed, monkeypatch):
    monkeypatch.setenv("LOGGED_OUT", "1")
    ran = cli("run", "go")
    assert (ran.code, ran.err) == (4, "error: gemini needs a login. Log in with: gemini\n")


@pytest.mark.parametrize("command", ["run", "generate"])
def test_with_no_agent_every_install_command_is_named(cli, command):
    ran = cli(command, "go")
    assert ran.code == 3
    assert all(package in ran.err for package in ("@anthropic-ai/claude-code", "opencode-ai", "@google/gemini-cli"))


def test_unknown_events_and_unfinished_subagent_text_are_left_out(project, capsys):
    @dataclass(frozen=True)
    class Novel(Event):
        type = "novel"

    renderer = Renderer(project)
    for event in (TextDelta("a", "m"), Novel(), TextDelta("x", "n", parent_tool_id="t"), TextDelta("b", "m")):
        renderer.show(event)
    renderer.finish()
    assert capsys.readouterr() == ("ab\n", "")


def test_every_change_to_one_file_is_shown_once(project, capsys):
    renderer = Renderer(project)
    diffs = (FileDiff("a", "1\n", "one\n"), FileDiff("a", "2\n", "two\n"))
    for status in (ToolStatus.RUNNING, ToolStatus.COMPLETED, ToolStatus.COMPLETED):
        renderer.show(ToolUpdated(ToolCall("t", ToolKind.EDIT, status=status, paths=("a",), diffs=diffs)))
    err = capsys.readouterr().err
    assert [err.count(part) for part in ("Edit a", "+one", "+two", "done")] == [1, 1, 1, 1]


def test_usage_counts_cached_tokens_as_input(project, capsys):
    Renderer(project).show(TurnEnded(StopReason.COMPLETED, usage=Usage(200, 30, 1000, None, 0.0125, True)))
    assert capsys.readouterr().err == "1,200 tokens in · 30 tokens out · about $0.0125\n"


@windows_lacks("the removal of a current folder")
def test_a_current_folder_that_is_gone(cli, mock, project, tmp_path):
    mock("ok")
    project.rmdir()
    ran = cli("run", "go", "--cwd", tmp_path)
    assert (ran.code, ran.out) == (0, "ok\n") and "--resume" in ran.err
    ran = cli("sessions", "list", "--store", "a.db")
    assert ran.code == 1 and ran.err.startswith("error: ")
