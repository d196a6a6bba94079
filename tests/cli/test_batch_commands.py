"""A column's value in `verify` or `setup`, judged by what real shells then do."""

import os
import shutil
import subprocess

import pytest

from teamster.cli.batch.commands import CommandTemplate
from tests.platforms import WINDOWS, needs_sh

VALUE = (
    """a  * '; touch hit; ' "; touch hit; " $(touch hit) `touch hit` x[$(touch hit)] {v} ${HOME} \\\nEOF\ntouch hit"""
)
COLUMNS = {"v": VALUE, "two words": "é"}


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("printf %s {v}", "@"),
        ("printf %s 'é<{v}>' \"<{v}>\" x{v}{two words}", "é<@><@>x@é"),
        ("printf %s '{v}' \"{v}\" '{v}{v}'", "@@@@"),
        ('printf %s "$(printf %s {v} "{v}" \'{v}\')"', "@@@"),
        ('printf %s "`printf %s {v}`"', "@"),
        ("cat <<EOF\n<{v}> '{v}'\nEOF", "<@> '@'\n"),
        ("sh -c 'printf %s \"$1\"' sh {v}", "@"),
        ("f() { printf %s {v}; }; f other; printf %s $#", "@0"),
        ('x={v}; for y in {v}; do printf %s "$x$y"; done', "@@"),
        ('$SHOW %s "${WORD}{v}" "$WORD{v}" # {v}', "w@w@"),
        ("${MISSING:-printf} %s {v}", "@"),
        ("printf %s {v} '{print $1} END {print NR}'", "@{print $1} END {print NR}"),
        ("[ -n {v} ] && test {v} = {v} && echo $((1 + 1))", "2\n"),
        ("case {v} in {v}) echo same;; esac", "same\n"),
    ],
)
@needs_sh
def test_a_value_arrives_whole_and_is_not_run(line, printed):
    _, *arguments = CommandTemplate(line, COLUMNS).fill(COLUMNS.get)
    for shell in filter(None, map(shutil.which, ("sh", "bash"))):
        environment = {**os.environ, "SHOW": "printf", "WORD": "w"}
        done = subprocess.run([shell, *arguments], capture_output=True, encoding="utf-8", env=environment)
        assert (done.stdout, done.stderr, os.listdir()) == (printed.replace("@", VALUE), "", [])


@pytest.mark.parametrize(
    "command",
    [
        "{v}",
        "true && '{v}' x",
        "./{v}.sh",
        "timeout 5 env A=1 {v}",
        "$(echo {v})",
        "echo `{v}`",
        "eval echo {v}",
        "trap {v} EXIT",
        "sh -c {v}",
        "bash -ec 'echo {v}'",
        "sh {v}x {v}",
        ". {v}",
        'uv run bash -c "echo {v}"',
        "X={v} uv run sh -c 'python -c \"$X\"'",
        "xargs sh -c {v}",
        "find . -exec sh -c {v} \\;",
        "sh -c 'eval \"$1\"' sh {v}",
        "X={v}; eval $X",
        "X={v} sh -c '$X'",
        "for X in {v}; do $X; done",
        ": ${X:=$(echo {v})}; $X",
        "echo {v} | sh",
        "echo {v} > s; sh ./s",
        "echo {v} | tee s; sh -e s",
        "cat <<EOF\n`echo {v}`\nEOF",
        "sh <<EOF\necho {v}\nEOF",
        "python3 - <<EOF\nprint('{v}')\nEOF",
        "cat <<'EOF'\n{v}\nEOF",
        "cat <<EOF\n$(( {v} ))\nEOF",
        "echo $(( {v} + 1 ))",
        "x={v}; echo $((x))",
        "(( {v} ))",
        "[[ {v} -eq 1 ]]",
        "let x={v}",
        "echo ${x:-{v}}",
        "echo \\{v}",
        "echo '{v}",
        "python -c 'print({v})'",
        "$PYTHON -c 'print({v})'",
        "$SHELL -c {v}",
        "perl -ne {v}",
        "awk '/{v}/' file",
        "sed -i 's/a/{v}/' file",
        "ssh host echo {v}",
        ["{v}"],
        ["sh", "-c", "echo {v}"],
        ["py.exe", "-c", "print({v})"],
        [r"C:\Windows\System32\CMD.exe", "/c", "echo", "{v}"],
        ["pwsh", "-Command", "echo {v}"],
    ],
)
def test_a_place_where_a_value_would_be_code_is_refused(command):
    advice = "give a list of arguments" if WINDOWS and isinstance(command, str) else "Pass the value as an argument"
    with pytest.raises(ValueError, match=advice):
        CommandTemplate(command, COLUMNS)


@pytest.mark.parametrize(
    "line",
    [
        "python -m pytest -c {v} -k {v}",
        "$PYTHON -m pytest {v}",
        "python -c 'import sys; print(sys.argv)' {v}",
        ". .venv/bin/activate && cd {v} && npm test -- {v} > log 2>&1",
        "awk -v x={v} '{n++} END {exit n != x}' {v}",
        "bash tests/{v}.sh {v}",
        "sed -n 1p {v} | grep -q {v}",
    ],
)
@needs_sh
def test_ordinary_commands_are_accepted(line):
    assert CommandTemplate(line, COLUMNS).fill(COLUMNS.get)[4:] == [VALUE]


def test_a_list_is_filled_word_by_word_and_a_line_without_columns_stays():
    assert CommandTemplate(["grep", "", "-e{v}"], COLUMNS).fill(COLUMNS.get) == ["grep", "", f"-e{VALUE}"]
    assert CommandTemplate('eval "${X}"', COLUMNS).fill(COLUMNS.get) == 'eval "${X}"'
    with pytest.raises(ValueError, match="too long for a command"):
        CommandTemplate(["echo", "{v}"], COLUMNS).fill(lambda _: "x" * 200_000)
