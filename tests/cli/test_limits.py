"""The flags for a budget, a time limit and rules."""

import json
import re
import shlex

import pytest

from teamster import Policy
from teamster.cli.limits import Limits
from teamster.testing import Delay, RunCommand, Use
from tests.platforms import needs_pty

PRESET = """
[p]
permissions = "allow_all"
turn_timeout = 900
budget = { usd = 2, tokens = 100 }
policy = { deny = ["execute(make *)"], ask = ["execute(npm *)"] }
"""


@pytest.fixture
def preset(project):
    (project / "p.toml").write_text(PRESET, encoding="utf-8")
    return "--preset", "p", "--presets", "p.toml"


def outcomes(ran):
    return dict(re.findall(r"● Run (\w+).*\n(?:  No terminal.*\n)?  . (\w+)", ran.err))


def again(ran):
    return shlex.split(re.search("Continue with: teamster (.*)", ran.err)[1])


def test_rules_decide_with_no_terminal_and_hold_after_a_resume(cli, mock):
    mock([[RunCommand("make"), RunCommand("rm a"), RunCommand("ls")]] * 2)
    first = cli("run", "go", "--allow", "execute(make *)", "--allow", "execute(rm *)", "--deny", "execute(rm *)")
    second = cli(*again(first), "--permissions", "allow_all")
    assert (first.code, outcomes(first)) == (0, {"make": "done", "rm": "denied", "ls": "denied"})
    assert outcomes(second) == {"make": "done", "rm": "denied", "ls": "done"}


def test_rules_add_to_a_presets(cli, mock, preset):
    mock([[RunCommand(name) for name in ("make", "npm", "rm", "ls")]])
    ran = cli("run", "go", *preset, "--allow", "execute", "--deny", "execute(rm *)")
    assert outcomes(ran) == {"make": "denied", "npm": "denied", "rm": "denied", "ls": "done"}


def test_a_presets_other_settings_stay():
    options = Limits(None, None, None, None, ["fetch"]).apply({"policy": Policy(best_effort=True, backstop=False)})
    assert options == {"policy": Policy(deny=["fetch"], best_effort=True, backstop=False)}


@pytest.mark.parametrize(("flags", "code"), [(["--budget", "50"], 6), (["--budget-tokens", "5000"], 0)])
def test_a_flag_replaces_only_its_own_limit(cli, mock, preset, flags, code):
    mock([[Use(1000, 1, cost_usd=0.5), "ok"]])
    assert cli("run", "go", *preset, *flags).code == code


@pytest.mark.parametrize(
    ("flag", "value", "limit"),
    [("--budget", "0.25", "budget"), ("--budget-tokens", "500", "budget"), ("--turn-timeout", "0.05", "time")],
)
def test_a_limit_stops_the_turn_and_is_repeated(cli, mock, flag, value, limit):
    mock([[Use(1000, 1, cost_usd=0.5), Delay(60), "Never."]])
    ran = cli("run", "go", flag, value)
    assert (ran.code, ran.out) == (6, "") and f"limit ({limit})" in ran.err
    assert f" {flag} {value} --resume " in ran.err


@pytest.mark.parametrize("command", [["run", "go"], ["chat"], ["batch", "jobs.jsonl"]], ids=lambda words: words[0])
@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--budget", "nan", "above 0"),
        ("--budget-tokens", "0", "above 0"),
        ("--turn-timeout", "-1", "above 0"),
        ("--allow", "exectue(ls)", "Did you mean 'execute'?"),
        ("--deny", "", "must start with"),
    ],
)
def test_a_bad_value_names_its_flag(cli, mock, project, command, flag, value, words):
    script = mock("ok")
    (project / "jobs.jsonl").write_text('{"prompt": "go"}', encoding="utf-8")
    ran = cli(*command, flag, value)
    assert (ran.code, script.received) == (2, []) and flag in ran.err and words in ran.err


@needs_pty
def test_the_chat_keeps_to_the_flags_and_repeats_them(terminal, project):
    steps = [{"type": "run_command", "command": "make"}, "Could not."]
    (project / "chat.json").write_text(json.dumps([steps]), encoding="utf-8")
    flags = "--budget-tokens 500 --turn-timeout 60 --deny execute"
    screen = terminal("chat", "--mock", "chat.json", "--store", "s.db", "-p", "allow_all", *flags.split())
    screen.expect("Type a message")
    screen.type("go\r")
    screen.expect("Could not.")
    screen.type("/exit\r")
    assert screen.wait() == 0
    assert "denied" in screen.text and f"teamster chat {flags} " in screen.text
