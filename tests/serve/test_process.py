"""With real child processes: back-pressure, an agent's death, and each way in which the server ends."""

import signal
import time
from pathlib import Path

import pytest

from tests.faults.support import living_in
from tests.platforms import WINDOWS, needs_signals

TESTS = Path(__file__).parents[1]
DELTAS = 100  # of 64 KiB each


@pytest.fixture
def unruly(executable):
    source = (
        f"import sys; sys.path += {[str(TESTS / 'faults'), str(TESTS)]!r}; import unruly_agent; unruly_agent.main()"
    )
    return {"id": "unruly", "path": str(executable(source)), "wire": "acp"}


def agents_in(folder):
    """On Windows, each agent has a console's process beside it."""
    return [process for process in living_in(folder) if process.cmdline()[-1].endswith("agent.py")]


def test_a_client_that_does_not_read_pauses_the_agent_and_loses_nothing(start, unruly, tmp_path):
    client, written = start(), tmp_path / "written"
    id = client.open(unruly, tmp_path)
    running = client.send("session.run", session_id=id, text=f"heavy {DELTAS}")
    while not written.exists() or written.stat().st_size < 15:
        time.sleep(0.01)
    time.sleep(0.3)
    assert written.stat().st_size < DELTAS * 2 / 3
    assert client.reply(running)["result"]["stop"] == "completed"
    texts = [event["text"] for event in client.events(id) if event["type"] == "text_delta"]
    assert [int(text.split()[1]) for text in texts if text.endswith("x")] == list(range(DELTAS))

    (process,) = agents_in(tmp_path)
    process.kill()
    error = client.until(lambda message: message.get("method") == "session.closed")["params"]["error"]
    assert (error["data"]["type"], error["data"]["status"]) == ("ProcessExited", 15 if WINDOWS else -9)
    assert client.error("runtime.open", agent="codex", cwd=".")["data"]["install"]
    assert "--store" in client.error("store.list")["message"]


@pytest.mark.parametrize(
    ("ending", "code"), [("end of input", 0), pytest.param("interrupt", 130, marks=needs_signals), ("no reader", 141)]
)
def test_every_ending_closes_every_session(start, unruly, tmp_path, ending, code):
    client = start()
    ids = [client.open(unruly, tmp_path, on_request="manual") for _ in range(2)]
    running = client.send("session.run", session_id=ids[0], text="ask")
    client.event(ids[0], "request_opened")
    assert len(agents_in(tmp_path)) == 2

    if ending == "end of input":
        client.write(b'{"jsonrpc": "2.0", "id": "last", "method": "runtime.discover"}')
        client.process.stdin.close()
        assert client.reply("last")["result"]["agents"] == []
        assert client.reply(running)["error"]["data"]["type"] == "SessionClosed"
        for id in ids:
            closed = {"session_id": id, "error": None, "worktree": None}
            client.until(lambda message, closed=closed: message.get("params") == closed)
    elif ending == "interrupt":
        client.process.send_signal(signal.SIGINT)
    else:
        client.process.stdout.close()
        client.send("runtime.discover")
    assert client.process.wait(60) == code
    assert client.stderr().strip() in ("", "Interrupted.")
    assert living_in(tmp_path) == []


def test_a_tenant_has_its_own_part_of_the_store(client, start, script_file):
    client.call("memory.write", key="secret", text="the main part's")
    tenant = start("--store", script_file.with_name("sessions.sqlite3"), "--tenant", "acme")
    assert tenant.call("memory.list") == []
    assert client.call("memory.delete", key="secret") is True
