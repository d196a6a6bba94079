"""The command line on the real CLIs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from teamster.testing import Pause, RunCommand, Use, WriteFile

TEAMSTER = [sys.executable, "-m", "teamster"]


def launch(options):
    """The command runs in the environment that points its agent at the scripted model."""
    return {"cwd": options["cwd"], "env": {**os.environ, **options["env"]}}


def teamster(*args, piped=b"", **settings):
    done = subprocess.run([*TEAMSTER, *args], input=piped, capture_output=True, **settings)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_the_demo_writes_its_file(agent, tmp_path):
    code, out, err = teamster("demo", "--agent", agent, cwd=tmp_path)
    assert (code, out) == (0, "I will put the function in greet.py.\n\nThat is the end of the script.\n"), err
    for part in ("scripted model", "+def greet(name):", "allows this itself", "greet.py was written"):
        assert err.count(part) == 1, err
    assert "$" not in err  # the agent prices the scripted tokens, but nothing is charged


@pytest.mark.agents("claude")
def test_run_denies_with_no_terminal_and_resumes_with_edits_allowed(agent, scripted, tmp_path):
    model = scripted({"first": [WriteFile("a.txt", "a\n"), "No."], "second": [WriteFile("b.txt", "b\n"), "Yes."]})
    settings = launch(model.options(agent, cwd=tmp_path))
    code, _, err = teamster("run", "first", **settings)
    assert code == 0 and "No terminal" in err, err

    again = shlex.split(err.partition("Continue with: teamster ")[2])[:-1]
    code, out, err = teamster(*again, "second", "--permissions", "accept_edits", **settings)
    assert (code, out) == (0, "Yes.\n"), err
    assert "+b" in err and again[-1] in err
    assert [path.name for path in tmp_path.glob("*.txt")] == ["b.txt"]


@pytest.mark.agents("claude")
def test_run_sends_piped_input_as_text_and_keeps_to_its_rules_and_budget(agent, scripted, tmp_path):
    (tmp_path / "private.md").write_text("pelican")
    steps = [RunCommand("touch a.txt"), RunCommand("touch b.txt"), Use(90_000, 1), "Done."]
    model = scripted({"+see": steps})
    flags = "--allow", "execute(touch *)", "--deny", "execute(touch b.txt)", "--budget-tokens", "50000"
    settings = launch(model.options(agent, cwd=tmp_path))
    code, _, err = teamster("run", "review", *flags, piped=b"+see @private.md\n", **settings)
    assert code == 6 and "limit (budget)" in err, err
    assert [path.name for path in tmp_path.glob("*.txt")] == ["a.txt"]
    assert not any("pelican" in request.text for request in model.requests)


@pytest.mark.agents("claude")
def test_generate_sends_the_piped_input(agent, scripted):
    settings = launch(scripted({"+caf": "Add the café"}).options(agent))
    assert teamster("generate", "commit message", piped=b"+caf\xe9\n", **settings) == (0, "Add the café\n", "")


@pytest.mark.agents("claude")
def test_list_probes_the_version(agent, scripted):
    code, out, err = teamster("list", "--probe", "--json", **launch(scripted("unused").options(agent)))
    assert code == 0, err
    (found,) = json.loads(out)["agents"]
    assert found["id"] == agent and found["details"]["version"][0].isdigit()


@pytest.mark.agents("claude")
def test_ctrl_c_leaves_no_process(agent, scripted):
    pause = Pause()
    settings = launch(scripted({"wait": ["One moment.", pause]}).options(agent))
    with subprocess.Popen([*TEAMSTER, "run", "wait"], stdin=subprocess.DEVNULL, **settings) as process:
        reached = pause.reached.wait(90)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
    assert (reached, process.returncode) == (True, 130)
    assert family and psutil.wait_procs(family, timeout=10)[1] == []


@pytest.mark.agents("claude")
def test_doctor_plays_a_scenario_and_leaves_nothing(agent, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    code, out, err = teamster("doctor", agent, "--only", "text", "--json", env=env)
    assert code == 0, out + err
    (report,) = json.loads(out)["agents"]
    assert report["version"][0].isdigit() and "[1/1] text: works" in err
    assert [(each["name"], each["verdict"]) for each in report["scenarios"]] == [("text", "works")]
    assert list(tmp_path.iterdir()) == list(Path(os.environ["HOME"]).iterdir()) == []
