"""From a file to jobs, as `teamster batch --dry-run` prints them."""

import json
from pathlib import Path

import pytest

from tests.platforms import needs_sh

CLEAN = 'id,Bug title,details\n007,Café crash,"Steps:\n1. open, then ""save"""\nb,Slow; very,{id}\n'
PROMPT = ("--prompt", "Fix {Bug title}: {details}")


@pytest.fixture
def dry(cli):
    def run(name, content, *args):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        ran = cli("batch", name, "--dry-run", *args)
        ran.jobs = [json.loads(line) for line in ran.out.splitlines()]
        return ran

    return run


@pytest.mark.parametrize(
    ("content", "args"),
    [
        (CLEAN, ()),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ()),
        (CLEAN.replace("\n", "\r").replace("é", "e\u0301"), ()),
        ("Open bugs,,\nExported today,,\n,,\n" + CLEAN + ",,\n\n", ()),
        (
            'sep=;\nID; BUG  TITLE ;Details;\n007;Café crash ;"Steps:\n1. open, then ""save""";\nb;"Slow; very";{id};',
            (),
        ),
        ('\tid\tBug title\tdetails\n0\t007\tCafé crash\t"Steps:\n1. open, then ""save"""\n1\tb\tSlow; very\t{id}', ()),
        (CLEAN.replace("\nb,", "\nid,Bug title,details\nb,"), ()),
        (CLEAN.encode("cp1252"), ("--encoding", "cp1252")),
        (CLEAN.encode("utf-16"), ("--encoding", "utf-16")),
    ],
)
def test_a_spreadsheet_gives_the_same_jobs_as_a_clean_file(dry, content, args):
    assert [(job["id"], job["prompt"]) for job in dry("bugs.csv", content, *PROMPT, *args).jobs] == [
        ("007", 'Fix Café crash: Steps:\n1. open, then "save"'),
        ("b", "Fix Slow; very: {id}"),
    ]


def test_a_cell_may_be_long(dry):
    assert dry("a.tsv", f"prompt\tattempts\n{'x' * 300_000}\t2.0\n").jobs[0]["prompt"] == "x" * 300_000


def test_each_field_is_filled_and_other_braces_stay(dry):
    Path("app").mkdir()
    prompt = '{v} {tags} {none}| ${HOME} {{v}} {{other}} {"a": {"b": 1}} x{2} {print $1} {print} { v }'
    row = '{"repo": "app", "v": 1.10, "tags": ["é"], "none": null}'
    (job,) = dry("a.jsonl", row, "--prompt", prompt, "--cwd", "{repo}", "--ref", "v{v}", "--id", "{repo}-{v}").jobs
    assert job["prompt"] == '1.10 ["é"] | ${HOME} {v} {other} {"a": {"b": 1}} x{2} {print $1} {print} { v }'
    assert (job["id"], job["cwd"], job["ref"]) == ("app-1.10", "app", "v1.10")


def test_a_rows_own_field_beats_a_flag_which_beats_the_files_default(dry):
    text = 'attempts = 3\nref = "old"\nverify = ["make", "{id}"]\n[[jobs]]\nid = 1\nprompt = "{id}"\n'
    text += '[[jobs]]\nid = "b"\nprompt = "B"\nverify = "echo {id}"\nref = "own"\nattempts = 2\n'
    assert [
        (job["prompt"], job["ref"], job["verify"], job["attempts"]) for job in dry("a.toml", text, "--ref", "new").jobs
    ] == [
        ("{id}", "new", ["make", "1"], 3),
        ("B", "own", "echo {id}", 2),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "title,verify,setup,cwd\nA,touch x,touch y,/\n"),
        ("a.jsonl", '{"title": "A", "verify": "touch x", "setup": "touch y", "cwd": "/"}'),
        ("a.toml", '[[jobs]]\ntitle = "A"\nverify = "touch x"\nsetup = "touch y"\ncwd = "/"'),
    ],
)
def test_with_a_template_the_rows_are_data(dry, name, content):
    ran = dry(name, content, "--prompt", "{title}")
    assert [(job["verify"], job["setup"], job["cwd"]) for job in ran.jobs] == [(None, None, ".")]
    assert "their 'verify' is not the job's verify" in ran.err


def test_a_made_up_id_stays_when_other_rows_and_columns_change(dry):
    before = dry("a.csv", "title,votes\nOne,1\nTwo,2\n", "--prompt", "Fix {title}").jobs
    after = dry("a.csv", "title,votes\nNew,0\nOne,5\nTwo,2\n", "--prompt", "Fix {title}").jobs
    assert before == after[1:] and before[0]["id"].startswith("one-")


TOML = '[[jobs]]\nid = "a"\nprompt = """\n[[jobs]]\n{ x\n"""\n\n[[jobs]] # again\n'


@pytest.mark.parametrize(
    ("name", "content", "args", "message"),
    [
        ("a.csv", CLEAN + "007,x,y\n", PROMPT, "line 5: the id '007' is already used on line 2"),
        ("a.csv", CLEAN + "c,x\nd,x,y,z\n", PROMPT, "line 5: it has 2 cells, and the header on line 1 has 3\n  line 6"),
        ("a.csv", CLEAN + 'c,"x,y\nd,x,y\n', PROMPT, "line 5: a quoted cell does not end"),
        ("a.csv", CLEAN + "Total,2,\n", PROMPT, "line 5: it looks like a row of totals"),
        ("a.csv", CLEAN + "c,,\n", PROMPT, "line 5: it has no value for the prompt's {bug title}"),
        ("a.csv", CLEAN.encode("cp1252"), PROMPT, "line 2 is not utf-8 text"),
        ("a.csv", CLEAN, ("--prompt", "{detail}"), "--prompt: {detail}: there is no such column; did you mean"),
        ("a.csv", CLEAN, ("--prompt", "{id.__class__}"), "a placeholder holds only a column's name"),
        ("a.csv", CLEAN, ("--prompt", "{id:>9}"), "a placeholder holds only a column's name"),
        pytest.param(
            "a.csv",
            CLEAN,
            (*PROMPT, "--verify", "eval {id}"),
            "--verify: a column's value could be run as code",
            marks=needs_sh,
        ),
        ("a.csv", CLEAN, (*PROMPT, "--cwd", "{id}"), "line 2: cwd: there is no folder '007'"),
        ("a.csv", CLEAN, (*PROMPT, "--attempts", "0"), "--attempts: expected a whole number"),
        ("a.csv", CLEAN, (*PROMPT, "--encoding", "nope"), "unknown encoding"),
        ("a.csv", CLEAN, (), "has no 'prompt', so give a --prompt template"),
        ("a.csv", "a,b\nx,\n", ("--prompt", "{a}", "--cwd", "./{b}"), "line 2: cwd: {b} is empty"),
        ("a.csv", "a,A\nx,y\n", ("--prompt", "{a}"), "more than one column is called 'a'"),
        ("a.csv", "prompt,verify\nA,touch x\n", (), "a cell is never run"),
        ("a.csv", "prompt\nA\nA\n", (), "line 3: the id 'a-"),
        ("a.csv", "", (), "has no jobs"),
        ("a.xlsx", "", (), "must end in .csv"),
        ("a.jsonl", '{"prompt": "A"}\n\n{"prompt": \n[]', (), "line 3: it is not valid JSON"),
        ("a.jsonl", '{"prompt": "A", "verfy": "x"}', (), "line 1: the key 'verfy': there is no such field; did you"),
        ("a.jsonl", '{"prompt": "A", "verify": 1}', (), "verify: expected a list of strings"),
        ("a.jsonl", '{"prompt": "A", "output": {"type": 3}}', (), "a.jsonl, line 1: "),
        ("a.jsonl", '{"a": "A"}\n{"b": "B"}', ("--prompt", "{a}"), "line 2: prompt: the row has no 'a'"),
        ("a.toml", TOML + 'id = "a"\nprompt = "B"', (), "line 8: the id 'a' is already used on line 1"),
        ("a.toml", TOML + "id = ", (), "a.toml: Invalid value"),
        ("a.toml", 'jobs = [\n{prompt = "A"},\n{ref = "x"},\n]', (), "line 3: it has no prompt"),
        ("a.toml", 'verfy = "x"\n[[jobs]]\nprompt = "A"', (), "a.toml: verfy: there is no such field"),
    ],
)
def test_bad_input_is_named(dry, name, content, args, message):
    ran = dry(name, content, *args)
    assert (ran.code, ran.out) == (2, "") and message in ran.err


def test_a_file_over_the_size_limit_is_refused(dry, monkeypatch):
    monkeypatch.setattr("teamster.cli.batch.rows.MAX_BYTES", 10)
    assert "over the limit" in dry("a.csv", CLEAN, *PROMPT).err
