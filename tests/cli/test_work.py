"""Questions, plans, subagents, retries and compaction in `teamster run`."""

import sys

import pytest

import teamster
from teamster import Deny, MessageEnded, Question, TextDelta, ToolCall, ToolKind, ToolStatus, ToolUpdated
from teamster.cli.asking import chosen
from teamster.cli.render import Renderer
from teamster.testing import Ask, Emit, ProposePlan, Retry, RunCommand, Subagent, UpdatePlan

ON_THE_MOCK = """
from teamster import Runtime
from teamster.cli import common, main
from teamster.testing import Ask, ProposePlan, Script
script = Script([[Ask("Colour?", ["Red", "Blue"]), Ask("Pet?"), Ask("Sure?"), ProposePlan("1. Paint it")]])
common.Runtime = lambda: Runtime.with_mock(script)
try:
    main()
finally:
    print([each.value for each in script.received if each.kind == "answer"])
"""


def answers(script):
    return [entry.value for entry in script.received if entry.kind == "answer"]


def test_at_a_terminal_questions_and_a_plan_are_asked(terminal):
    screen = terminal("run", "go", program=("-c", ON_THE_MOCK))
    for times, keys in enumerate(["2\n", "A Cat\n", "\n"], 1):
        screen.expect("your own answer:", times)
        screen.type(keys)
    screen.expect("Carry out this plan?")
    screen.type("y\n")
    assert screen.wait() == 0, screen.text
    given = [teamster.Reply("Blue"), teamster.Reply("A Cat"), Deny("The user chose not to answer."), teamster.Allow()]
    assert repr(given) in screen.text
    assert "2. Blue" in screen.text and screen.text.count("1. Paint it") == 1


@pytest.mark.parametrize(
    ("multiple", "typed", "answer"),
    [
        (False, "2", ["b"]),
        (False, "3", ["3"]),
        (False, "0", ["0"]),
        (False, "1, 2", ["1, 2"]),
        (True, "2, 1,2", ["b", "a"]),
        (True, "1, or maybe 2", ["1, or maybe 2"]),
        (True, ",", [","]),
    ],
)
def test_only_the_numbers_of_choices_pick_them(multiple, typed, answer):
    assert chosen(Question("Which?", {"a": "", "b": ""}, multiple), typed) == answer


@pytest.mark.parametrize("permissions", ["ask", "allow_all"])
def test_with_no_terminal_a_question_is_declined(cli, mock, permissions):
    script = mock([[Ask("Colour\x1b[2J?", ["Red", "Bl\x07ue"]), "Red, then."]])
    ran = cli("run", "go", "--permissions", permissions, stdin=b"1\n")
    assert (ran.code, ran.out, [type(each) for each in answers(script)]) == (0, "Red, then.\n", [Deny])
    assert "? Colour␛[2J?\n  1. Red\n  2. Bl␇ue\n  No terminal to ask at, so the question is declined.\n" in ran.err


def test_a_plan_is_shown_whole_and_once(cli, mock):
    script = mock([[ProposePlan("step\n" * 60 + "last")]])
    ran = cli("run", "go")
    assert (ran.out, ran.err.count("● Plan\n"), ran.err.count("  │ step\n")) == ("", 1, 60)
    assert "  │ last\n  No terminal" in ran.err and [type(each) for each in answers(script)] == [Deny]


def test_the_task_list(cli, mock):
    mock([[UpdatePlan({"Read": "completed", "Fix\nit": "in_progress", "Test": "pending"})]])
    assert "● Tasks\n  [x] Read\n  [>] Fix it\n  [ ] Test\n" in cli("run", "go").err


def test_a_subagent_is_nested_and_is_not_the_answer(cli, mock):
    mock([[Subagent("look", [RunCommand("ls"), "Found it."]), "Done."]])
    ran = cli("run", "go", "--permissions", "allow_all")
    assert ran.out == "Done.\n"
    assert "● look\n    ● Run ls\n      ✓ done\n    ● Subagent\n      │ Found it.\n" in ran.err


@pytest.mark.parametrize(("voided", "out"), [("Wrong", "Right.\n"), ("Wrong.\nVery", "Wrong.\n\nRight.\n")])
def test_a_retry_drops_its_text_or_says_to_disregard_it(cli, mock, voided, out):
    mock([[voided, Retry(529, "overloaded"), "Right."]])
    ran = cli("run", "go")
    assert (ran.out, "disregard" in ran.err) == (out, "Wrong" in out)
    assert "Retrying" in ran.err and "overloaded" in ran.err


def test_command_output_is_the_answer_and_compaction_is_not(cli, mock):
    events = teamster.CompactionStarted(), teamster.ContextCompacted(12000, 900), teamster.CommandOutput("ok\x1b")
    mock([list(map(Emit, events))])
    ran = cli("run", "go")
    assert ran.out == "ok␛\n"
    assert "Compacting the conversation…\nCompacted the conversation from 12,000 to 900 tokens.\n" in ran.err


def test_a_tool_line_never_joins_a_piped_answer_line(project, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.stdout)
    renderer = Renderer(project)
    tool = ToolCall("t", ToolKind.EXECUTE, status=ToolStatus.RUNNING, command="ls")
    for event in (TextDelta("One.\nHalf ", "m"), ToolUpdated(tool), TextDelta("a line.", "m"), MessageEnded("m")):
        renderer.show(event)
    assert capsys.readouterr().out == "One.\n● Run ls\nHalf a line.\n"
