import json
import signal
import tempfile
from types import SimpleNamespace

import anyio
import psutil
import pytest

from teamster import Capability, UnsupportedFeature
from teamster.testing import RunCommand
from teamster.testing.scenarios import Scenario, series
from teamster.testing.scenarios.stage import NotRun, expect


async def echo(stage):
    stage.script([])
    async with stage.open(cwd=stage.scratch) as session:  # in the project, the audit would see through this agent
        expect((await session.run("hello")).text, "hello", "the answer")


async def wrong(stage):
    expect(1, 2, "the count")


async def crash(stage):
    raise ExceptionGroup("tasks", [KeyError("lost"), OSError("bad\x1b[2J")])


async def account(stage):
    raise NotRun("it needs an account")


@pytest.fixture
def scenarios(monkeypatch):
    def install(*runs):
        made = [Scenario(run.__name__, "Summary.", None, run) for run in runs]
        steer = Scenario("steer", "Summary.", Capability.STEER, wrong)
        monkeypatch.setattr("teamster.cli.checkup.SCENARIOS", (*made, steer))

    return install


def test_every_verdict_is_reported_and_a_failure_stops_nothing(cli, installed, scenarios):
    scenarios(wrong, crash, account, echo)
    ran = cli("doctor")
    assert ran.code == 1
    assert ran.out.splitlines() == [
        f"gemini 9.8.7 ({installed})",
        "✓ works: echo",
        "- unsupported: steer",
        "? not run: account",
        "    it needs an account",
        "✗ fails: wrong",
        "    the count: expected 2, got 1",
        "✗ fails: crash",
        "    KeyError: 'lost'; OSError: bad␛[2J",
    ]
    assert "[2/5] crash: fails\n[3/5] account: not run\n" in ran.err


def test_an_emulated_feature_is_told_apart_and_is_no_failure(cli, installed, monkeypatch):
    monkeypatch.setattr("teamster.cli.checkup.SCENARIOS", [Scenario("fork", "Summary.", Capability.FORK, echo)])
    ran = cli("doctor")
    assert (ran.code, ran.out.splitlines()[1:]) == (0, ["✓ emulated by teamster: fork"])


def test_events_that_disagree_with_the_disk_and_the_model_are_a_failure(cli, installed, scenarios):
    async def believing(stage):
        stage.script([])
        async with stage.open() as session:
            await session.run("hello")

    scenarios(believing)
    ran = cli("doctor")
    assert (ran.code, "pids changed" in ran.out, "the model was not sent that prompt" in ran.out) == (1, True, True)


def test_json_of_the_chosen_scenarios(cli, installed, scenarios):
    scenarios(wrong, account)
    ran = cli("doctor", "gemini", "--only", "steer", "--only", "account", "--json")
    played = [
        {"name": "account", "summary": "Summary.", "verdict": "not run", "detail": "it needs an account"},
        {"name": "steer", "summary": "Summary.", "verdict": "unsupported", "detail": ""},
    ]
    report = {"id": "gemini", "path": str(installed), "version": "9.8.7", "error": None, "scenarios": played}
    assert (ran.code, json.loads(ran.out)) == (0, {"agents": [report]})


def test_a_failing_probe_hides_no_other_agent(cli, installed, executable, monkeypatch):
    monkeypatch.setenv("TEAMSTER_OPENCODE_BIN", str(executable("raise SystemExit('broken')", "broken")))
    ran = cli("doctor", "--only", "steer")
    assert ran.code == 1
    assert "probe failed: ProcessExited" in ran.out and "broken" in ran.out and "gemini 9.8.7" in ran.out


def test_an_agent_that_cannot_be_served_is_not_started(cli, executable, monkeypatch):
    monkeypatch.setenv("TEAMSTER_GEMINI_BIN", str(executable("raise SystemExit('started')")))
    monkeypatch.setattr("teamster.cli.checkup.CLIENTS", {})
    ran = cli("doctor", "--only", "text")
    assert (ran.code, ran.err) == (0, "")
    assert ran.out.endswith("? not run: text\n    the scripted model cannot serve this agent\n")


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ([], 3, "opencode-ai"),
        (["claude"], 3, "npm install"),
        (["gemni"], 2, "unknown agent 'gemni'"),
        (["--only", "txt"], 2, "unknown scenario 'txt'; the known ones are text"),
    ],
)
def test_errors_name_their_cause(cli, args, code, words):
    ran = cli("doctor", *args)
    assert (ran.code, ran.out) == (code, "") and words in ran.err


def test_ctrl_c_leaves_no_process_or_folder(cli, installed, scenarios, monkeypatch, project):
    monkeypatch.setattr(tempfile, "tempdir", str(project))
    agents = []

    async def interrupted(stage):
        stage.script([])
        async with stage.open() as session:
            await session.run("hello")
            agents.append(psutil.Process(int((stage.folder / "pids").read_text())))
            signal.raise_signal(signal.SIGINT)
            await anyio.sleep_forever()

    scenarios(interrupted)
    ran = cli("doctor")
    assert (ran.code, ran.err.splitlines()[-1]) == (130, "Interrupted.")
    assert [agent.is_running() for agent in agents] == [False] and list(project.iterdir()) == []


def test_a_sandbox_that_cannot_be_had_shows_its_remedy(cli, installed, scenarios):
    async def sandbox(stage):
        raise UnsupportedFeature("gemini", "sandbox", "it needs bubblewrap: apt install bubblewrap")

    scenarios(sandbox)
    ran = cli("doctor", "--only", "sandbox")
    remedy = "    gemini does not support sandbox: it needs bubblewrap: apt install bubblewrap"
    assert (ran.code, ran.out.splitlines()[1:]) == (0, ["- unsupported: sandbox", remedy])


@pytest.mark.parametrize(
    ("platform", "reason"), [("linux", "it needs git"), ("win32", "its commands are written for a POSIX shell")]
)
def test_a_scenario_whose_commands_cannot_run_here_says_why(cli, installed, scenarios, monkeypatch, platform, reason):
    async def commit(stage):
        stage.script([RunCommand("git add . && git commit")])

    scenarios(commit)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("teamster.testing.scenarios.stage.sys", SimpleNamespace(platform=platform))
    ran = cli("doctor", "--only", "commit")
    assert (ran.code, ran.out.splitlines()[1:]) == (0, ["? not run: commit", f"    {reason}"])


def test_a_series_shares_one_agent_until_a_scenario_fails_or_needs_other_options(
    cli, installed, scenarios, monkeypatch
):
    agents = {}

    def playing(name, answer="hello", **options):
        async def run(stage):
            stage.script([])
            async with stage.open(cwd=stage.scratch, **options) as session:
                expect(session.permissions, options.get("permissions", "ask"), "the mode")
                result = await session.run("hello")
                agents[name] = psutil.Process(int((stage.scratch / "pids").read_text()))
                expect(result.text, answer, "the answer")

        run.__name__ = name
        return run

    scenarios(
        playing("after"),
        playing("first", permissions="allow_all", max_steps=2),
        playing("failing", answer="bye"),
        playing("other", max_steps=3),
    )
    monkeypatch.setattr(series, "SERIES", [("first", "steer", "failing", "after", "other")])
    ran = cli("doctor")
    assert ran.out.splitlines()[1:] == [
        "✓ works: after, first, other",
        "- unsupported: steer",
        "✗ fails: failing",
        "    the answer: expected 'bye', got 'hello'",
    ]
    assert agents["first"] == agents["failing"] and len(set(agents.values())) == 3
    assert not any(agent.is_running() for agent in agents.values())
