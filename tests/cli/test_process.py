"""What only a real process shows: the terminal, signals and pipes."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.platforms import needs_signals

pytestmark = pytest.mark.usefixtures("installed")


def start(*args, **env):
    command = [sys.executable, "-m", "teamster", *args]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env={**os.environ, **env})


def survivors(project):
    pids = set(map(int, (project / "pids").read_text().split()))
    return [each for each in psutil.process_iter(["status"]) if each.pid in pids and each.info["status"] != "zombie"]


def test_the_diff_comes_first_and_each_request_is_asked(terminal, project):
    screen = terminal("run", "write twice")
    screen.expect("Allow?")
    assert screen.text.index("+first") < screen.text.index("Allow?")
    screen.type("what\n")
    screen.expect("Allow?", 2)
    screen.type("Y\n")
    screen.expect("Allow?", 3)
    screen.type("\x04")
    assert screen.wait() == 0
    assert (project / "note.txt").read_text() == "first\n"


def test_always_is_not_asked_again(terminal, project):
    screen = terminal("run", "write twice")
    screen.expect("Allow?")
    screen.type("always\n")
    assert screen.wait() == 0
    assert (screen.text.count("Allow?"), (project / "note.txt").read_text()) == (1, "second\n")


def test_keys_pressed_before_the_question_do_not_answer_it(terminal, project):
    screen = terminal("run", "write when told")
    screen.expect("waiting")
    screen.type("yes\n")
    screen.expect("yes")
    (project / "go").touch()
    screen.expect("Allow?")
    screen.type("\n")
    assert screen.wait() == 0
    assert not (project / "note.txt").exists()


def test_the_question_goes_when_the_agent_dies(terminal, project):
    screen = terminal("run", "ask and die")
    screen.expect("Allow?")
    (project / "go").touch()
    assert screen.wait() == 1
    assert "out of luck" in screen.text


@pytest.mark.parametrize(("prompt", "sign"), [("hang", "waiting"), ("write", "Allow?")])
def test_ctrl_c_cancels_the_turn_and_leaves_no_process(terminal, project, prompt, sign):
    screen = terminal("run", prompt)
    screen.expect(sign)
    screen.type("\x03")
    assert screen.wait() == 130
    assert "Interrupted." in screen.text and "Traceback" not in screen.text
    assert (project / "cancelled").exists() and not (project / "note.txt").exists()
    assert survivors(project) == []


@needs_signals
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_an_interrupted_json_stream_ends_its_turn(number, code):
    with start("run", "hang", "--json") as process:
        next(line for line in process.stdout if b"text_delta" in line)
        process.send_signal(number)
        last = json.loads(process.stdout.readlines()[-1])
    assert (process.returncode, last["type"], last["stop"]) == (code, "turn_ended", "cancelled")


def test_a_closed_pipe_ends_quietly(project):
    with start("run", "flood") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
    assert survivors(project) == []


def test_an_agent_cannot_drive_the_terminal(terminal):
    screen = terminal("run", "nasty", "--permissions", "allow_all")
    assert screen.wait() == 1
    text = re.sub(r"\x1b\[[0-3](;[0-3])*m", "", screen.text)  # our own bold, dim and italic
    assert not re.search(r"[\x1b\x07\x9b]", text)
    # The thought, the answer, the command, its output, the diff and the error.
    assert text.count("[bold red]markup[/] [/oops] :smile:") == 6


def test_an_encoding_that_lacks_a_character_is_survived():
    with start("run", "snow ☃", PYTHONIOENCODING="ascii") as process:
        out, _ = process.communicate()
    assert (process.returncode, out.splitlines()) == (0, [b"snow ?"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("args", [["schema"], ["run", "hello"]], ids=" ".join)
def test_a_full_disk_is_one_line(args):
    with open("/dev/full", "wb") as full:
        command = [sys.executable, "-m", "teamster", *args]
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr) == (1, "error: [Errno 28] No space left on device\n")
