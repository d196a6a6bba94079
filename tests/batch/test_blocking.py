"""A batch through the blocking API."""

import signal
import subprocess
import sys

from teamster import Job, sync
from teamster.testing import Use, WriteFile
from tests.batch.support import ON_MOCK, changed_on, exists, leftovers
from tests.platforms import needs_signals

INTERRUPTED = """
import sys
from teamster import Job, sync

with sync.Runtime.with_mock("Done.") as runtime:
    def verify(folder, result):
        (folder / "a.txt").write_text("half")
        print("verifying", flush=True)
        runtime.run_command("sleep 600", cwd=folder)

    try:
        with runtime.batch([Job("slow", "Work", cwd=sys.argv[1], verify=verify)], "claude", name="n") as batch:
            list(batch)
    except KeyboardInterrupt:
        print(batch.running, runtime.generate("Still there?", "claude"))
"""


def test_a_verify_function_may_call_the_blocking_api(repository):
    def verify(folder, result):
        return runtime.run_command(exists("new"), cwd=folder).exit_code == 0 and len(batch.running) == 1

    script = {"Write": [WriteFile("new", ""), Use(9, 1, 0.5), "Done."], "Talk": "Done."}
    jobs = [Job(id, id, cwd=repository, verify=verify) for id in script]
    with sync.Runtime.with_mock(script) as runtime, runtime.batch(jobs, "claude", concurrency=1, **ON_MOCK) as batch:
        passed, failed = batch
    assert (passed.status, failed.status, changed_on(repository, passed.branch)) == ("passed", "failed", ["new"])
    assert (batch.name, batch.total, batch.spent_usd, batch.paused, leftovers(repository)) == ("n", 2, 0.5, {}, [])
    assert batch.spent_tokens == (passed.usage + failed.usage).total_tokens


@needs_signals
def test_ctrl_c_stops_the_jobs_and_keeps_their_work(repository):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED, repository], **pipes) as child:
        try:
            assert child.stdout.readline() == "verifying\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30) == ("[] Done.\n", "")
        finally:
            child.kill()
    assert (changed_on(repository, "teamster/n/slow"), leftovers(repository)) == (["a.txt"], [])
