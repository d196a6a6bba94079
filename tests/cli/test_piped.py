"""Stdin as a real pipe or file."""

import os
import sys
from types import SimpleNamespace

import pytest

from teamster import Event
from teamster.cli import main, piped


@pytest.fixture
def script(mock, monkeypatch):
    monkeypatch.setattr(piped, "WAIT_SECONDS", 0.02)
    return mock("ok")


@pytest.fixture
def pipe():
    read, write = os.pipe()
    with open(read, encoding="utf-8") as reader, open(write, "wb", buffering=0) as writer:
        yield SimpleNamespace(reader=reader, writer=writer)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(stdin, *args):
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(SystemExit) as exit:
            main(args)
        return exit.value.code, capsys.readouterr().err

    return run


def test_piped_input_follows_the_prompt_and_is_literal(cli, script):
    ran = cli("run", "review", "--json", stdin="+é @.env\r\n".encode("utf-16"))
    assert script.prompts == ["review\n\n+é @.env\n"]
    assert "Added 9 characters of piped input" in ran.err
    assert Event.from_json(ran.out.splitlines()[1]).prompt.literal


def test_piped_input_may_be_the_whole_prompt(cli, script):
    cli("run", "", stdin=b"fix it\n")
    assert script.prompts == ["fix it\n"]


def test_blank_input_leaves_the_prompt_as_it_is(cli, script):
    ran = cli("run", "see @a.txt", "--json", stdin=b"\n")
    assert script.prompts == ["see @a.txt"] and "piped" not in ran.err
    assert not Event.from_json(ran.out.splitlines()[1]).prompt.literal


def test_a_silent_pipe_is_left_alone_with_a_warning(run, script, pipe):
    code, err = run(pipe.reader, "run", "go")
    assert (code, script.prompts) == (0, ["go"])
    assert "no piped input came" in err and "--stdin" in err and "--no-stdin" in err
    pipe.writer.write(b"late\n")
    assert pipe.reader.readline() == "late\n"


@pytest.mark.parametrize("command", ["run", "generate"])
def test_a_pipe_that_is_closed_empty_needs_no_word(run, script, pipe, command):
    pipe.writer.close()
    code, err = run(pipe.reader, command, "go")
    assert (code, script.prompts, "no piped input" in err) == (0, ["go"], False)


@pytest.mark.parametrize(("args", "early"), [(["run", "--stdin"], ""), (["generate"], ""), (["run"], "early ")])
def test_a_slow_producer_is_waited_for(run, script, pipe, monkeypatch, args, early):
    def finish(warning):
        assert "still waiting" in warning
        pipe.writer.write(b"late")
        pipe.writer.close()

    monkeypatch.setattr(piped, "warn", finish)
    pipe.writer.write(early.encode())
    assert run(pipe.reader, *args, "go")[0] == 0
    assert script.prompts == [f"go\n\n{early}late"]


@pytest.mark.parametrize("command", ["run", "generate"])
def test_no_stdin_reads_nothing(run, script, pipe, command):
    pipe.writer.write(b"next\n")
    code, err = run(pipe.reader, command, "go", "--no-stdin")
    assert (code, script.prompts, "piped" in err) == (0, ["go"], False)
    assert pipe.reader.readline() == "next\n"


@pytest.mark.parametrize(
    ("args", "position", "prompt", "left"),
    [
        (["run"], 0, "go\n\na\nb\n", b""),
        (["run"], 2, "go", b"b\n"),
        (["run"], 4, "go", b""),
        (["run", "--stdin"], 2, "go\n\nb\n", b""),
        (["generate"], 2, "go\n\nb\n", b""),
    ],
)
def test_run_leaves_a_loop_its_list(run, script, project, args, position, prompt, left):
    (project / "list").write_bytes(b"a\nb\n")
    with open(project / "list", encoding="utf-8") as file:
        file.buffer.seek(position)
        code, err = run(file, *args, "go")
        assert (code, script.prompts, os.read(file.fileno(), 9)) == (0, [prompt], left)
    assert ("begun to read" in err) == bool(left)


def test_a_stdin_that_is_closed_or_only_for_writing(run, script, project):
    with open(os.open(project / "sink", os.O_WRONLY | os.O_CREAT), encoding="utf-8") as as_under_nohup:
        assert run(as_under_nohup, "run", "go")[0] == run(None, "run", "go")[0] == 0
    assert script.prompts == ["go", "go"]


def test_endless_input_is_refused(run, script, pipe, monkeypatch):
    monkeypatch.setattr(piped, "_MAX_BYTES", 10)
    pipe.writer.write(b"y\n" * 6)
    code, err = run(pipe.reader, "run", "go")
    assert (code, script.prompts) == (2, []) and "--no-stdin" in err
