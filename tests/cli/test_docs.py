import re
import shlex
from pathlib import Path

import pytest
import typer

from teamster.cli import app
from teamster.cli.exits import ExitCode
from tests.platforms import WINDOWS


def page(name):
    return (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text(encoding="utf-8")


MANUAL = page("cli")
OWN_PAGES = {"batch": "batch-files", "chat": "chat", "acp": "editors", "serve": "serve", "schema": "serve"}


def block(language, text=MANUAL):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1].splitlines()


@pytest.mark.parametrize("example", block("sh"))
def test_the_examples_run(cli, installed, example):
    ran = cli(*shlex.split(example.partition("teamster ")[2]), stdin=b"+a line\n" if "|" in example else b"")
    assert ran.code == 0 and ran.out
    if "demo" in example:
        assert "\n".join(block("text")[:-1]) in ran.err


def test_every_option_and_exit_code_is_documented():
    sections = dict(re.findall(r"^## (\w+)(.*?)(?=^## |\Z)", MANUAL, re.DOTALL | re.MULTILINE))
    sections |= {name: page(file) for name, file in OWN_PAGES.items()}
    rows = re.findall(r"^\| (`--.*?) \| (.*?) \|", sections["Shared"], re.MULTILINE)
    for name, command in typer.main.get_command(app).commands.items():
        parameters = [
            parameter for each in (command, *getattr(command, "commands", {}).values()) for parameter in each.params
        ]
        flags = {flag for parameter in parameters for flag in (*parameter.opts, *parameter.secondary_opts)}
        shared = {flag for cell, names in rows if name in names.split(", ") for flag in re.findall(r"`(.+?)`", cell)}
        assert shared <= flags, name
        assert [flag for flag in flags - shared if flag.startswith("--") and f"`{flag}" not in sections[name]] == []
    assert [int(code) for code in re.findall(r"^\| (\d+) ", sections["Exit"], re.MULTILINE)] == list(ExitCode)


def test_the_batch_examples_give_their_jobs(cli):
    text = page("batch-files")
    Path("bugs.csv").write_text("\n".join(block("csv", text)))
    Path("jobs.toml").write_text("\n".join(block("toml", text)))
    command = shlex.split(re.search(r"^teamster (batch .*)", text, re.MULTILINE)[1])
    if WINDOWS:  # where, as the manual says, a shell line can hold no placeholder
        assert "give a list of arguments" in cli(*command, "--dry-run").err
        command += ["--verify", "pytest"]
    assert '"Fix this bug: Totals are off by one"' in cli(*command, "--dry-run").out
    assert '["pytest", "tests/test_parser.py"]' in cli("batch", "jobs.toml", "--dry-run").out
