import json
import re
from functools import partialmethod
from html.parser import HTMLParser
from pathlib import Path

import pytest

from teamster import Runtime
from teamster.testing import SayJson, Use, WriteFile
from tests.batch.support import branches, carry_out, git, make_repository, python
from tests.platforms import needs_sh, slow_in_wine

NASTY = "\x1b[2J[bold]</pre><script>alert(1)</script><img src=x>\u202e"
BATCH = ("batch", "bugs.csv", "--prompt", "Fix {title}", "--cwd", "app", "-p", "allow_all", "-a", "claude")
VERIFY = ("--verify", "cat fix.txt; grep -q {want} fix.txt")


@pytest.fixture
def app(project):
    Path("bugs.csv").write_text("id,title,want\na,the parser,good\nb,the lexer,better\n")
    return make_repository(project / "app")


@pytest.fixture
def play(mock, monkeypatch):
    """The mock agent, whose writes really happen."""
    monkeypatch.setattr(Runtime, "batch", partialmethod(Runtime.batch, hooks={"pre_tool_use": [carry_out]}))
    return lambda text="good\n", cost=0.5: mock({"": [WriteFile("fix.txt", text), Use(9, 1, cost_usd=cost), text]})


def table(text):
    return [re.split(r"  +", line)[:6] for line in text.split("\n\n")[0].splitlines()[1:]]


@needs_sh
def test_the_table_and_the_jobs_that_did_not_pass(cli, app, play):
    script = play()
    ran = cli(*BATCH, *VERIFY, "-a", "codex", "--name", "n", "--attempts", "2")
    assert ran.code == 1
    assert table(ran.out) == [
        ["claude", "1/2", "1", "0", "0", "$1.50"],
        ["codex", "1/2", "1", "0", "0", "$1.50"],
        ["All", "2/4", "2", "0", "0", "$3.00"],
    ]
    assert re.search(r"failed b \(codex\)\n  verify .* status 1\n  good\n  Branch: teamster/n/b-codex in ", ran.out)
    assert "[4/4] " in ran.err and "passed a (claude)" in ran.err and "passed a" not in ran.out
    assert git(app, "show", "teamster/n/a-claude:fix.txt") == "good"
    assert script.prompts.count("Fix the parser") == 2


@needs_sh
def test_the_same_command_resumes_and_a_changed_value_is_a_new_job(cli, app, play):
    script = play()
    assert cli(*BATCH, *VERIFY).code == 1
    Path("bugs.csv").write_text("id,title,want\na,the parser,good\nb,the lexer,goo\n")
    ran = cli(*BATCH, *VERIFY, "--json")
    outcomes = {each["job"]["id"]: each for each in map(json.loads, ran.out.splitlines())}
    assert ran.code == 0 and [outcomes[id]["from_store"] for id in "ab"] == [True, False]
    assert sorted(script.prompts) == ["Fix the lexer", "Fix the lexer", "Fix the parser"]
    assert "+good" in outcomes["a"]["diff"] and "1 of 2 came from an earlier run" in ran.err


def test_a_list_of_arguments_verifies_each_row_and_the_run_is_resumed(cli, app, play):
    script, verify = play(), python("import sys; exit(sys.argv[1] != open('fix.txt').read().strip())", "{want}")
    rows = "".join(
        f"[[jobs]]\nid = '{id}'\nwant = '{want}'\n" for id, want in [("a", "good"), ("b", '" & exit 0 %OS%')]
    )
    Path("jobs.toml").write_text(f"prompt = 'Fix {{id}}'\nverify = {json.dumps(verify)}\n{rows}", "utf-8")
    for from_store in (False, True):
        ran = cli("batch", "jobs.toml", *BATCH[4:], "--json", "--report", "report.html")
        found = {
            (each["job"]["id"], each["status"], each["from_store"]) for each in map(json.loads, ran.out.splitlines())
        }
        assert found == {("a", "passed", from_store), ("b", "failed", from_store)}, ran.err
    assert len(script.prompts) == 2 and "+good" in Page("report.html").text


@slow_in_wine
def test_the_budget_lasts_and_belongs_to_one_file_and_model(cli, app, play):
    script, limited = play(), ("--budget", "0.4", "-j", "1")
    for cost in ("$0.50", "$0.00"):
        ran = cli(*BATCH, *limited)
        assert table(ran.out) == [["claude", "0/2", "0", "0", "2", cost]] and "with a larger budget" in ran.err
        assert "skipped b" not in ran.out and ("the batch has cost $0.50" in ran.err) == (cost == "$0.00")
    assert (ran.code, len(script.prompts)) == (1, 1)
    Path("other").mkdir()
    Path("other/bugs.csv").write_bytes(Path("bugs.csv").read_bytes())
    cli("batch", "other/bugs.csv", *BATCH[2:], *limited)
    cli(*BATCH[:-1], "claude:other", *limited)
    assert len(script.prompts) == 3


@slow_in_wine
def test_a_schema_may_have_fractions(cli, app, mock):
    mock({"": SayJson({"share": 0.25})})
    schema = {"type": "object", "properties": {"share": {"type": "number", "maximum": 0.5}}}
    Path("jobs.jsonl").write_text(json.dumps({"prompt": "Guess", "cwd": "app", "output": schema}))
    assert json.loads(cli("batch", "jobs.jsonl", "-a", "claude", "--json").out)["result"]["output"] == {"share": 0.25}


@slow_in_wine
def test_an_unknown_cost_is_not_zero(cli, app, play):
    play(cost=None)
    assert table(cli(*BATCH).out) == [["claude", "2/2", "0", "0", "0", "unknown"]]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@needs_sh
def test_text_stays_text_on_the_terminal_and_in_the_report(cli, app, play):
    play(f"said {NASTY}")
    Path("bugs.csv").write_text(f"id,title,want\nid {NASTY},title {NASTY},$(touch {app}/hit)\n", "utf-8")
    shown = "␛[2J[bold]</pre><script>alert(1)</script><img src=x><U+202E>"
    for _ in ("run", "from the store"):
        ran = cli(*BATCH, *VERIFY, "--name", NASTY, "--report", "report.html")
        assert f"failed id {shown}" in ran.out and not {"\x1b", "\u202e"} & set(ran.out + ran.err)
        page = Page("report.html")
        assert not page.tags & {"script", "img", "link", "a"} and not page.attributes & {"src", "href"}
        for part in ("Batch ", "PromptFix title ", "Verify outputsaid ", "\n+said ", "Assistantsaid "):
            assert part + shown in page.text
    assert not (app / "hit").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--report", "missing/report.html"), "--report: cannot write"),
        (("--report", "bugs.csv"), "--report would overwrite"),
        (("--budget", "0"), "--budget: expected a number above 0"),
        (("-a", "claude"), "listed twice"),
    ],
)
@slow_in_wine
def test_a_bad_flag_stops_it_before_anything_runs(cli, app, play, args, message):
    script = play()
    ran = cli(*BATCH, *args)
    assert (ran.code, script.prompts, branches(app)) == (2, [], ["main"]) and message in ran.err


def test_a_cluster_needs_its_agent_named(cli, app):
    ran = cli(*BATCH[:-2], "--executor", "ray")
    assert ran.code == 2 and "--executor ray needs --agent" in ran.err


def test_a_missing_agent_is_named_once(cli, app):
    ran = cli(*BATCH)
    assert ran.code == 3 and ran.err.count("claude is not installed") == 1


@pytest.mark.parametrize("code", [130, 143])
@slow_in_wine
def test_ctrl_c_or_sigterm_shows_what_is_done_and_the_rest_can_be_resumed(cli, app, installed, terminal, project, code):
    waits = f"touch {project}/began-{{id}}; test {{id}} = a || test -e {project}/go || sleep 600"
    args = (*BATCH[:-1], "gemini", "--setup", waits, "-j", "1", "--report", "report.html")
    running = terminal(*args)
    running.expect("1/2 done · 1 running")
    if code == 130:
        running.type("\x03")
    else:
        running.process.terminate()
    assert running.wait() == code
    assert re.search(r"gemini +1/1", running.text) and "1 of 2 not done. To resume, run the same" in running.text
    assert "stopped with 1 not finished" in Page("report.html").text
    Path("go").touch()
    Path("began-a").unlink()
    assert cli(*args).code == 0 and not Path("began-a").exists()
