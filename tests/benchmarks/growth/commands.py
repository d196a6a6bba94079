"""What passes through the `teamster` command: the sidecar, the agent for editors, and the terminal."""

import contextlib
import io
import itertools
import json
import subprocess
import sys
import time
from functools import partial

from teamster import MessageEnded, TextDelta, ToolCall, ToolKind, ToolStatus, ToolUpdated
from teamster.cli.render import Renderer
from teamster.cli.terminal import Screen
from teamster.cli.transcript import TranscriptRenderer
from tests.benchmarks.growth.case import Case
from tests.benchmarks.host import require

STEPS = {
    "Deltas": lambda size: ["word " * size],
    "Tool calls": lambda size: [{"type": "run_command", "command": "pytest -q", "output": "12 passed"}] * size,
}


class Server:
    """A `teamster` process that speaks JSON-RPC."""

    def __init__(self, process):
        self.process, self.ids, self.notifications = process, itertools.count(1), 0

    def call(self, method, **params):
        frame = {"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params}
        print(json.dumps(frame), file=self.process.stdin, flush=True)
        while (reply := json.loads(self.process.stdout.readline())).get("id") != id:
            self.notifications += 1
        require("the error", reply.get("error"), None)
        return reply["result"]

    def cpu(self):
        return time.clock_gettime(~self.process.pid << 3 | 2)  # see clock_getcpuclockid(3)


@contextlib.contextmanager
def serving(trial, steps, size, *args):
    (script := trial.scratch / "script.json").write_text(json.dumps({"first": steps(1), "second": steps(size)}))
    command, pipe = [sys.executable, "-m", "teamster", *args, "--mock", script], subprocess.PIPE
    with subprocess.Popen(command, cwd=trial.cwd, env=trial.env, text=True, stdin=pipe, stdout=pipe) as process:
        yield (server := Server(process))
    require("a notification for each", server.notifications >= size, True)


async def sidecar(steps, trial, size):
    with serving(trial, steps, size, "serve") as server:
        id = server.call("runtime.open", agent="claude", cwd=".", options={"permissions": "allow_all"})["session_id"]
        server.call("session.run", session_id=id, text="first")
        with trial.timed(server.cpu):
            server.call("session.run", session_id=id, text="second")


async def editor(steps, trial, size):
    with serving(trial, steps, size, "acp", "--agent", "claude", "--permissions", "allow_all") as server:
        server.call("initialize", protocolVersion=1)
        id = server.call("session/new", cwd=str(trial.cwd), mcpServers=[])["sessionId"]
        server.call("session/prompt", sessionId=id, prompt=[{"type": "text", "text": "first"}])
        with trial.timed(server.cpu):
            server.call("session/prompt", sessionId=id, prompt=[{"type": "text", "text": "second"}])


def calls(size):
    done = {"status": ToolStatus.COMPLETED, "command": "pytest -q", "output": "12 passed"}
    return [ToolUpdated(ToolCall(str(number), ToolKind.EXECUTE, **done)) for number in range(size)]


def message(first, line, size):
    return [*(TextDelta(text, "m") for text in (first, *[line] * size)), MessageEnded("m")]


async def terminal(events, is_chat, trial, size):
    events, shown = events(size), io.StringIO()
    with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
        renderer = TranscriptRenderer(trial.cwd, Screen()) if is_chat else Renderer(trial.cwd)
        with trial.timed():
            for number, event in enumerate(events):
                renderer.show(event)
                if is_chat and number % 10 == 0:  # a frame
                    renderer.preview(20)
    require("a line for each", shown.getvalue().count("\n") >= size, True)


LINE = "The parser now accepts both kinds of line end, and says which of them it found.\n"
CASES = [
    Case("Deltas through the sidecar", 3000, partial(sidecar, STEPS["Deltas"])),
    Case("Tool calls through the sidecar", 60, partial(sidecar, STEPS["Tool calls"])),
    Case("Deltas through `teamster acp`", 3000, partial(editor, STEPS["Deltas"])),
    Case("Tool calls through `teamster acp`", 60, partial(editor, STEPS["Tool calls"])),
    Case("Deltas that `teamster run` shows", 3000, partial(terminal, partial(message, "", LINE), False)),
    Case("Tool calls that `teamster run` shows", 100, partial(terminal, calls, False)),
    Case("Paragraphs that `teamster chat` shows", 50, partial(terminal, partial(message, "", f"{LINE}\n"), True)),
    Case("Items of a list that `teamster chat` shows", 150, partial(terminal, partial(message, "", f"- {LINE}"), True)),
    Case("Lines of code that `teamster chat` shows", 150, partial(terminal, partial(message, "```\n", LINE), True)),
]
