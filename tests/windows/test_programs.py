"""How programs are found, started and ended on Windows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from teamster import Agent, SpawnFailed
from teamster.process import family, table
from teamster.store.git import find_git
from tests.faults.support import SLEEPER, living_in
from tests.platforms import wine_breaks

PYTHON = sys._base_executable
SYNTHETIC = Path(__file__).parents[1] / "synthetic_agent.py"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my project").mkdir()
    return folder


@pytest.fixture
def echo(tmp_path):
    """A batch file that gives its arguments to a program, which prints them."""
    (folder := tmp_path / "tools (x86)").mkdir()
    (folder / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    (folder / "show.cmd").write_text(f'@"{PYTHON}" -S "%~dp0echo.py" %*\n')
    return folder / "show.cmd"


async def test_an_agent_behind_any_batch_file_runs_and_is_ended(runtime, tmp_path, project):
    (wrapper := tmp_path / "my agent.cmd").write_text(f'@echo off\nset WRAPPED=1\n"{PYTHON}" -S "{SYNTHETIC}" %*\n')
    async with runtime.open(Agent.at("claude", wrapper), cwd=project) as session:
        assert (await session.run("hello")).text == "t001 ok"
        await session.run("fault stubborn")
        wrapped = [found for process in living_in(project) if "WRAPPED" in (found := process.environ())]
        assert {found.get("NODEFAULTCURRENTDIRECTORYINEXEPATH") for found in wrapped} == {"1"}
    assert living_in(project) == []


@pytest.mark.parametrize(
    "words",
    [
        ["a b", "", "é☃", "C:\\a b\\", "a,b;c=d"],
        ["&mkdir ran", "|mkdir ran", ">ran", "(a)", "^", "!PATH!"],
        ['{"a":"b"}', '"&mkdir ran&"', '\\"&mkdir ran'],
        pytest.param(["%PATH%", "100%"], marks=wine_breaks("cmd, which expands an argument a second time")),
    ],
)
async def test_the_arguments_of_a_batch_file_stay_text(runtime, echo, project, words):
    done = await runtime.run_command([str(echo), *words], cwd=project)
    assert (json.loads(done.output), os.listdir(project)) == (words, [])


async def test_a_line_break_for_a_batch_file_is_refused(runtime, echo, project):
    with pytest.raises(SpawnFailed, match="line break"):
        await runtime.run_command([str(echo), "a\nmkdir ran"], cwd=project)


async def test_a_shell_line_keeps_its_quotes_and_its_status(runtime, project):
    done = await runtime.run_command(f'''"{PYTHON}" -S -c "print('a b'); raise SystemExit(3)"''', cwd=project)
    assert (done.exit_code, done.output.strip()) == (3, "a b")


async def test_a_program_comes_from_the_given_path_and_never_from_the_current_folder(
    runtime, echo, project, monkeypatch
):
    for name in ("show.cmd", "git.cmd"):
        (project / name).write_text("@mkdir ran")
    monkeypatch.chdir(project)
    done = await runtime.run_command(["show", "a"], cwd=project, env={"Path": f'"{echo.parent}"'})
    assert json.loads(done.output) == ["a"]
    with pytest.raises(SpawnFailed):
        await runtime.run_command(["show"], cwd=project)
    assert not os.path.exists("ran")
    assert Path(find_git(str(project)) or os.devnull).resolve().parent != project


async def test_a_variable_is_replaced_or_unset_in_any_case(runtime, project, monkeypatch):
    monkeypatch.setenv("FIRST", "host")
    monkeypatch.setenv("SECOND", "host")
    done = await runtime.run_command("set", cwd=project, env={"first": "ours", "Second": None})
    assert [line for line in done.output.splitlines() if line.upper().startswith(("FIRST=", "SECOND="))] == [
        "FIRST=ours"
    ]


def test_a_process_is_found_by_its_mark():
    mark, started = family.new_mark(), table.start_time(os.getpid())
    with subprocess.Popen(SLEEPER, env={**os.environ, mark: "1"}) as marked:
        try:
            assert marked.pid in [each.pid for each in family.Family(mark, None, started).scan()]
        finally:
            psutil.Process(marked.pid).kill()
