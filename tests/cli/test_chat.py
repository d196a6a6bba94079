"""The chat, as a terminal emulator shows it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyte
import pytest

from tests.batch.support import branches, changed_on, make_repository

HOSTILE = "\x1b]0;owned\x07\x1b[?1049h\x9b2J"
SCRIPT = {
    "fix": [
        {"type": "use", "input_tokens": 49000, "output_tokens": 1000, "cost_usd": 0.25},
        f"It is **broken**. {HOSTILE}",
        {"type": "write_file", "path": f"a{HOSTILE}.py", "content": "fixed = True\n"},
        {"type": "ask", "question": f"Which? {HOSTILE}", "choices": ["Red", "Blue"]},
        {"type": "run_command", "command": "make deploy"},
        "Still streaming",
        {"type": "delay", "seconds": 600},
    ],
    "slow": ["Hold on", {"type": "delay", "seconds": 0.3}, {"type": "run_command", "command": "make clean"}, "Over."],
}


class View:
    def __init__(self, terminal):
        terminal.resize(80, 120)
        self.terminal, self.type = terminal, terminal.type
        self.screen = pyte.Screen(120, 80)
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join("".join(self.screen.buffer[y][x].data for x in range(120)).rstrip() for y in range(80))

    def expect(self, text):
        while text not in self.text:
            data = self.terminal.read()
            assert data, self.text
            self._stream.feed(data)

    def first_cell(self, text):
        row, line = next(each for each in enumerate(self.text.split("\n")) if text in each[1])
        return self.screen.buffer[row][line.index(text)]


@pytest.fixture
def chat(terminal, project):
    (project / "script.json").write_text(json.dumps(SCRIPT))

    def start(*args, until="Type a message"):
        view = View(terminal("chat", "--mock", "script.json", "--store", "s.db", *args, colour=True))
        view.expect(until)
        return view

    return start


def test_a_whole_conversation_and_its_resumption(chat, cli):
    view = chat("claude")
    view.type("fix it\r")
    view.expect("[y]es")
    assert view.first_cell("broken").bold and "**" not in view.text
    assert view.first_cell("+fixed = True").fg == "green"
    view.type("y\r")
    view.expect("A number, or")
    view.type("2\r")
    view.expect("Allow? Run make deploy")
    view.type("not now\r")
    view.expect("Still streaming")
    view.type("/cost\r")
    view.expect("queued: /cost")
    view.type("\x03")
    view.expect("Cancelled.")
    view.type("/agent cod")
    view.expect("  codex\n")
    view.type("\t\r")
    view.expect("Handed over to codex.")
    view.expect("codex · mock · ask")
    view.expect("$0.25")
    view.type("\x04")
    view.expect("Continue with: teamster chat --store s.db --mock script.json --resume")
    assert view.terminal.wait() == 0
    assert "␛]0;owned␇" in view.text and "input tokens" not in view.text
    assert "25%" in view.terminal.text
    assert [part for part in ("\x1b]", "\x07", "\x1b[?1049h", "\x9b") if part in view.terminal.text] == []

    id = view.text.split()[-1]
    events = [
        json.loads(line) for line in cli("sessions", "export", id, "-f", "jsonl", "--store", "s.db").out.splitlines()
    ]
    answers = [event["answer"] for event in events if event["type"] == "request_closed"]
    assert [answer["type"] for answer in answers] == ["allow", "reply", "deny"] and answers[1]["answers"] == [["Blue"]]
    assert [event["prompt"]["text"] for event in events if event["type"] == "user_message"] == ["not now"]

    view = chat("--resume", id)
    view.expect("codex · mock · ask")
    assert "> fix it" in view.text and "✗ denied" in view.text
    view.type("slow\ry")  # this line is begun before the request, so it must not allow it
    view.expect("Allow? Run make clean")
    view.type("\r")
    view.expect("> y\n\n? Allow?")
    view.type("\r")
    view.expect("● Run make clean\n  ✗ denied")
    view.expect("Over.")
    view.type("/exit\r")
    assert view.terminal.wait() == 0
    assert len(cli("sessions", "list", "--store", "s.db").out.splitlines()) == 1


def test_a_chat_with_no_prompt_is_not_kept(chat, cli, project):
    (project / "p.toml").write_text('[look]\nagent = "pi"\npermissions = "read_only"\n')
    shutil.copy(Path(__file__).parents[2] / "docs" / "examples" / "chat.json", project / "script.json")
    view = chat("--preset", "look", "--presets", "p.toml")
    view.expect("pi · mock · read only")
    view.type("\x03")
    view.expect("Ctrl-C again")
    view.type("\x03")
    assert view.terminal.wait() == 0
    assert cli("sessions", "list", "--store", "s.db").out == ""


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--resume", "nope"], "there is no stored session 'nope'"),
        (["--continue"], "there is no stored session for"),
        (["--resume", "a", "--continue"], "not both"),
        (["--mock", "absent.json"], "cannot load the script absent.json"),
        (["--mock", "absent.json", "--continue"], "--store FILE"),
    ],
)
def test_bad_input_is_named(cli, monkeypatch, args, words):
    monkeypatch.setattr("teamster.cli.chat._at_terminal", lambda: True)
    ran = cli("chat", *args)
    assert ran.code == 2 and words in ran.err


def test_it_needs_a_terminal_and_its_extra(cli, monkeypatch):
    assert "needs a terminal" in cli("chat").err
    monkeypatch.setitem(sys.modules, "teamster.cli.chat.conversation", None)
    assert 'pip install "teamster[chat]"' in cli("chat").err


def test_a_blocked_host_is_shown_and_the_sandbox_is_kept_for_a_resume(chat, project):
    blocked = {"type": "diagnostic", "code": "sandbox_blocked", "message": f"refused {HOSTILE}"}
    (project / "script.json").write_text(json.dumps([[{"type": "emit", "event": blocked}, "Over."]]))
    view = chat("--allow-host", "a.example", "--provider", "http://a")
    view.type("go\r")
    view.expect("Over.")
    assert "warning: refused ␛]0;owned" in view.text and "--allow-host HOST" in view.text
    assert view.screen.title != "owned"
    view.type("/exit\r")
    view.expect("Continue with: teamster chat --allow-host a.example --provider http://a")


SERVER = """
import asyncio, os, sys
import teamster as t
import teamster.testing

async def main():
    runtime = t.Runtime.with_mock(t.testing.Script.load("script.json"), store=t.SqliteStore("s.db"))
    session = await runtime.open("claude", cwd=".", session_id="job", on_request="manual", metadata={"user": 7})
    await session.run("spend")
    await session.prompt(sys.argv[1])
    async for event in session.events:
        if isinstance(event, t.RequestOpened | t.TextDelta):
            await session.prompt("afterwards", when_busy="queue")
            os._exit(0)

asyncio.run(main())
"""
LEFT = {
    "spend": [{"type": "use", "input_tokens": 9, "output_tokens": 1, "cost_usd": 0.25}, "Spent."],
    "deploy": [{"type": "run_command", "command": "make deploy"}, "Deployed."],
    "hold": ["Holding", {"type": "pause"}],
    "afterwards": "All done.",
}


@pytest.fixture
def crash(chat, project):
    """Leaves the session `job` as a server does that dies in this prompt's turn, with another prompt queued."""
    (project / "script.json").write_text(json.dumps(LEFT))
    return lambda prompt: subprocess.run([sys.executable, "-c", SERVER, prompt], check=True, timeout=60)


def test_a_request_that_a_crash_left_is_listed_shown_and_asked(chat, crash, cli):
    crash("deploy")

    def sessions(*args):
        return cli("sessions", *args, "--store", "s.db").out

    assert "needs_input  $0.25  spend" in sessions("list", "--status", "needs_input", "--where", "user=7")
    assert sessions("list", "--status", "idle") == sessions("list", "--where", 'user="7"') == ""
    [record] = json.loads(sessions("list", "--json"))["sessions"]
    assert record["metadata"] == {"user": 7} and "state" not in record
    for text in (sessions("show", "job"), sessions("export", "job")):
        assert re.search("was interrupted.*Waiting for an answer: .*make deploy.*Queued: afterwards", text, re.DOTALL)

    view = chat("--resume", "job", until="Allow? Run make deploy")
    view.expect("queued: afterwards")
    view.type("y\r")
    view.expect("All done.")
    view.type("\x04")
    assert view.terminal.wait() == 0
    for text in (view.text, sessions("show", "job")):
        assert "the answer to its earlier request" in text and "Deployed." in text
        assert "You were interrupted" not in text and "Waiting for" not in text


def test_a_queue_that_a_crash_left_is_run_and_shown_once(chat, crash):
    crash("hold")
    view = chat("--resume", "job")
    view.expect("All done.")
    assert [view.text.count(part) for part in ("> hold", "was interrupted", "> afterwards", "All done.")] == [1] * 4


def test_a_request_stays_through_sleep_and_leaving_drops_it_with_the_queue(chat, cli, project):
    (project / "script.json").write_text(json.dumps(LEFT))
    view = chat("--sleep-after", "1")
    view.type("deploy\r/cost\r")
    view.expect("Its request stays open")
    view.expect("Allow? Run make deploy")
    view.type("\x04")
    assert view.terminal.wait() == 0
    [record] = json.loads(cli("sessions", "--json", "--store", "s.db").out)["sessions"]
    shown = cli("sessions", "show", record["id"], "--store", "s.db").out
    assert record["status"] == "idle" and "Waiting for" not in shown and "Queued" not in shown


def test_a_chat_in_a_worktree_names_its_branch_and_goes_on_with_it(chat, cli, project):
    (project / "script.json").write_text(json.dumps({"": "Noted."}))
    make_repository(project)
    flags = ["--worktree"]
    for name in ("one", "two"):
        view = chat(*flags)
        view.type(f"{name}\r")
        view.expect(f"> {name}")
        [record] = (project / ".git/worktrees").glob("*/gitdir")
        Path(record.read_text().strip()).with_name(name).touch()
        view.type("\x04")
        view.expect("The work is on the branch teamster/session/")
        assert view.terminal.wait() == 0
        flags = ["--resume", json.loads(cli("sessions", "--json", "--store", "s.db").out)["sessions"][0]["id"]]
    assert changed_on(project, branches(project)[1]) == ["one", "two"]
