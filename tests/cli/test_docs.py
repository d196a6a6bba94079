import re
import shlex
from pathlib import Path

import pytest
import typer

from teamster.cli import app
from teamster.cli.exits import ExitCode
from tests.platforms import WINDOWS

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1].splitlines()


@pytest.mark.parametrize("example", block("sh"))
def test_the_examples_run(cli, installed, example):
    ran = cli(*shlex.split(example.partition("teamster ")[2]), stdin=b"+a line\n" if "|" in example else b"")
    assert ran.code == 0 and ran.out
    if "demo" in example:
        assert "\n".join(block("text")[:-1]) in ran.err


def test_every_option_and_exit_code_is_documented():
    sections = dict(re.findall(r"^## (?:teamster )?(\w+)(.*?)(?=^## |\Z)", MANUAL, re.DOTALL | re.MULTILINE))
    for name, command in typer.main.get_command(app).commands.items():
        parameters = [
            parameter for each in (command, *getattr(command, "commands", {}).values()) for parameter in each.params
        ]
        flags = [flag for parameter in parameters for flag in parameter.opts if flag.startswith("--")]
        assert [flag for flag in flags if f"`{flag}" not in sections[name]] == []
    assert [int(code) for code in re.findall(r"^\| (\d+) ", sections["Exit"], re.MULTILINE)] == list(ExitCode)


def test_the_batch_examples_give_their_jobs(cli):
    Path("bugs.csv").write_text("\n".join(block("csv")))
    Path("jobs.toml").write_text("\n".join(block("toml")))
    command = shlex.split(re.search(r"^teamster (batch .*)", MANUAL, re.MULTILINE)[1])
    if WINDOWS:  # where, as the manual says, a shell line can hold no placeholder
        assert "give a list of arguments" in cli(*command, "--dry-run").err
        command += ["--verify", "pytest"]
    assert '"Fix this bug: Totals are off by one"' in cli(*command, "--dry-run").out
    assert '["pytest", "tests/test_parser.py"]' in cli("batch", "jobs.toml", "--dry-run").out
