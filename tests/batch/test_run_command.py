"""`Runtime.run_command`, without a sandbox."""

import os

import anyio
import psutil
import pytest

from teamster import CompletedCommand, InvalidConfiguration, SessionClosed, SpawnFailed
from tests.batch.support import python
from tests.platforms import WINDOWS, needs_sh

LEAVES_A_CHILD = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print("begun", flush=True)
with open("pids", "w") as file:
    print(os.getpid(), child.pid, file=file)
os.mkdir("written")
time.sleep(float(sys.argv[1]))
"""


async def pids_in(folder):
    with anyio.fail_after(30):
        while not (folder / "written").exists():
            await anyio.sleep(0.01)
    return list(map(int, (folder / "pids").read_text().split()))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def all_ended(folder):
    with anyio.move_on_after(30):
        while any(map(is_alive, await pids_in(folder))):
            await anyio.sleep(0.01)
        return True
    return False


async def test_a_shell_line_gives_its_status_and_both_outputs_in_order(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("REMOVED", "there")
    line, env = 'echo "$GIVEN$REMOVED"; echo two >&2; echo three | tee made; exit 3', {"GIVEN": "one", "REMOVED": None}
    if WINDOWS:
        line = 'echo %GIVEN%& (if defined REMOVED echo there)& >&2 echo two& >"made" echo three& type made& exit 3'
    done = await runtime.run_command(line, cwd=tmp_path, env=env)
    assert done == CompletedCommand(3, "one\ntwo\nthree\n".replace("\n", os.linesep))
    assert (tmp_path / "made").exists()


async def test_arguments_are_no_shell_code_and_stdin_is_empty(runtime, tmp_path):
    done = await runtime.run_command(python("import sys; print(sys.argv[1], sys.stdin.read())", "$(x);"), cwd=tmp_path)
    assert (done.exit_code, done.output.strip()) == (0, "$(x);")


async def test_only_the_end_of_a_long_output_is_kept(runtime, tmp_path):
    code = "import sys; sys.stdout.buffer.write(b'start' + b'x' * (3 << 20) + b'\\xffend')"
    output = (await runtime.run_command(python(code), cwd=tmp_path)).output
    assert (len(output), output[0], output[-5:]) == (1 << 20, "x", "x\ufffdend")


async def test_what_the_command_leaves_running_is_ended(runtime, tmp_path):
    done = await runtime.run_command(python(LEAVES_A_CHILD, "0"), cwd=tmp_path)
    assert (done.exit_code, done.output.strip()) == (0, "begun")
    assert await all_ended(tmp_path)


@needs_sh
async def test_a_command_that_runs_out_of_time_is_ended_and_gives_its_output(runtime, tmp_path):
    done = await runtime.run_command("echo $$ > pids; mkdir written; echo begun; sleep 600", cwd=tmp_path, timeout=1)
    assert done == CompletedCommand(None, "begun\n")
    assert await all_ended(tmp_path)


@pytest.mark.parametrize("how", ["cancel", "close the runtime"])
async def test_a_stopped_command_is_ended_with_its_children(runtime, tmp_path, how):
    async def run():
        with pytest.raises(SessionClosed):
            await runtime.run_command(python(LEAVES_A_CHILD, "600"), cwd=tmp_path)

    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            await pids_in(tmp_path)
            if how == "cancel":
                tasks.cancel_scope.cancel()
            else:
                await runtime.aclose()
    assert await all_ended(tmp_path)


async def test_a_missing_program_is_named(runtime, tmp_path):
    with pytest.raises(SpawnFailed, match="no-such-program"):
        await runtime.run_command(["no-such-program"], cwd=tmp_path)


@pytest.mark.parametrize("bad", [{"command": ""}, {"command": []}, {"timeout": 0}, {"cwd": "nowhere"}, {"env": "A=1"}])
async def test_a_bad_argument_is_named(runtime, tmp_path, bad):
    with pytest.raises(InvalidConfiguration) as raised:
        await runtime.run_command(**{"command": "echo > made", "cwd": tmp_path} | bad)
    assert ([raised.value.option], list(tmp_path.iterdir())) == (list(bad), [])


async def test_a_closed_runtime_runs_nothing(runtime, tmp_path):
    await runtime.aclose()
    with pytest.raises(SessionClosed):
        await runtime.run_command("echo > made", cwd=tmp_path)
    assert not (tmp_path / "made").exists()
