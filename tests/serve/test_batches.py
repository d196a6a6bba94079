import os
import time
from pathlib import Path

import pytest

from tests.batch.support import changed_on, git, make_repository, python
from tests.platforms import WINDOWS, slow_in_wine


@pytest.fixture
def repository(tmp_path):
    return make_repository(tmp_path / "project")


@slow_in_wine
def test_outcomes_follow_the_reply(client, repository):
    verify = python("import os; open('a.txt', 'w').write(os.environ['WORD'])")
    jobs = [
        {"id": "counts", "prompt": "count", "cwd": str(repository), "output": {"type": "object"}},
        {"id": "edits", "prompt": "spend", "cwd": str(repository), "verify": verify},
    ]
    jobs[1]["options"] = {"env": {"WORD": "secret"}}
    agents = ["claude", {"agent": "codex", "options": {"env": {"WORD": "replaced"}}}]
    state = client.call("runtime.batch", jobs=jobs, agent=agents, name="first", concurrency=1)
    assert (state["name"], state["total"], len(client.seen)) == ("first", 4, 1)

    ended = client.until(lambda message: message.get("method") == "batch.ended")["params"]

    assert (ended["batch_id"], ended["spent_usd"], ended["error"]) == (state["batch_id"], 1.0, None)
    outcomes = [each["outcome"] for each in client.notified("batch.outcome")]
    found = {(each["job"]["id"], each["agent"]): each for each in outcomes}
    assert [each["status"] for each in found.values()] == ["passed"] * 4
    assert found["counts", "claude"]["result"]["output"] == {"n": 3}
    assert git(repository, "show", f"{found['edits', 'codex']['branch']}:a.txt") == "secret"
    assert "secret" not in str(found["edits", "codex"]["job"])
    assert client.error("batch.get", batch_id=state["batch_id"])["data"]["type"] == "InvalidRequest"


@pytest.mark.parametrize("how", ["batch.close", "the end of stdin"])
@slow_in_wine
def test_a_stopped_batch_keeps_its_work(start, script_file, repository, tmp_path, how):
    client, begun = start("--mock", script_file), tmp_path / "begun"
    verify = python("import sys, time; open('a.txt', 'w'); open(sys.argv[1], 'w'); time.sleep(600)", str(begun))
    job = {"id": "slow", "prompt": "hi", "cwd": str(repository), "verify": verify}
    id = client.call("runtime.batch", jobs=[job], agent="claude", name="n")["batch_id"]
    while not begun.exists():
        time.sleep(0.02)
    assert client.call("batch.get", batch_id=id)["running"] == [["slow", "claude"]]

    if how == "batch.close":
        assert [client.call("batch.close", batch_id=id) for _ in range(2)] == [True, False]
    else:
        client.send("runtime.run_command", command=python("import time; time.sleep(600)"), cwd=".")
        client.process.stdin.close()
        assert client.process.wait(30) == 0

    assert client.until(lambda message: message.get("method") == "batch.ended")["params"]["error"] is None
    assert changed_on(repository, "teamster/n/slow") == ["a.txt"]


def test_a_bad_job_is_named(client):
    error = client.error("runtime.batch", jobs=[{"id": "j", "prompt": "hi", "cwd": ".", "attempts": 0}], agent="claude")
    assert error["message"].startswith("job 'j': attempts")


def test_a_command_is_run(client, tmp_path):
    line = "echo %A%& exit 2" if WINDOWS else "echo $A; exit 2"
    done = client.call("runtime.run_command", command=line, cwd=str(tmp_path), env={"A": "one"})
    assert done == {"exit_code": 2, "output": f"one{os.linesep}"}
    error = client.error("runtime.run_command", command="true", cwd=".", sandbox={"network": ["not a host"]})
    assert error["data"]["option"] == "sandbox"


def test_a_session_in_a_worktree_gives_its_branch_at_the_close(client, repository):
    state = client.call("runtime.open", agent="claude", cwd=str(repository), options={"worktree": True})
    Path(state["worktree"]["path"], "new").write_text("text\n")
    client.call("session.close", session_id=state["session_id"])
    [left] = [each["worktree"] for each in client.notified("session.closed") if each["worktree"]]
    assert changed_on(repository, left["branch"]) == ["new"] and "+text" in left["diff"]
