"""Servers as their READMEs give them, and host tools' results, mean the same on every agent."""

import sys
from pathlib import Path

import anyio

from teamster import Diagnostic, Policy, tool
from teamster.testing import CallMcp
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.stage import only

ROWS = [f"row {number:04} of café data" for number in range(2000)]


def last_result(stage):
    return [text for role, text in stage.request.messages if role == "tool"][-1]


def test_entries_as_readmes_give_them(agent, on_stage):
    times_out = agent != "gemini"  # it refuses a timeout

    async def scenario(stage):
        calls = {"local": ("local", "hi"), "remote": ("remote", "hi"), "slow": ("local", "wait")}
        stage.script({f"use {n}": [CallMcp(server, "echo", {"text": t}), "Done."] for n, (server, t) in calls.items()})
        started, wire = stage.scratch / "started", stage.scratch / "wire.jsonl"
        with mcp_server.serving() as url:
            servers = {
                "local": {
                    "description": "Repeats",
                    "command": sys.executable,
                    "args": ["-I", "-S", str(Path(__file__).with_name("slow_server.py")), mcp_server.__file__],
                    "env": {"SECRET": "${TOKEN} $${HOME} $HOME"},
                    "cwd": "src",
                    "timeout": 2000 if times_out else None,
                    "disabled": False,
                    "autoApprove": ["echo"],
                },
                "remote": {
                    "type": "streamable-http",
                    "url": f"{url}/${{ENDPOINT:-mcp}}",
                    "headers": {"X-Secret": "${TOKEN} $${HOME} $HOME"},
                },
                "off": {"command": "touch", "args": [str(started)], "disabled": True},
            }
            options = {"env": {"TOKEN": "hush-77"}, "permissions": "allow_all", "record_wire": wire}
            async with stage.open(mcp_servers=servers, **options) as session:
                events = session.events
                await session.run("use local")
                assert "hi with hush-77 ${HOME} $HOME in src" in last_result(stage)
                await session.run("use remote")
                assert "hi with hush-77 ${HOME} $HOME" in last_result(stage)
                if times_out:
                    with anyio.fail_after(25):
                        call = (await session.run("use slow")).tools[-1]
                    assert call.status == "failed"
        assert "mcp_auto_approve" in [event.code for event in only(Diagnostic, events.take_ready())]
        assert not started.exists()
        assert "hush-77" not in wire.read_text(encoding="utf-8").replace("with hush-77", "")

    on_stage(scenario)


def test_a_host_tools_result_reaches_the_model_whole(on_stage):
    values = {"text": "\n".join(ROWS), "rows": ROWS[:1800], "number": 4711, "digits": "4712", "nothing": []}

    @tool(read_only=True)
    def fetch(what: str) -> object:
        """Fetch some data."""
        return values[what]

    async def scenario(stage):
        stage.script({f"get {name}": [CallMcp("host", "fetch", {"what": name}), "Done."] for name in values})
        wanted = {"text": ROWS, "rows": ROWS[:1800], "number": ["4711"], "digits": ["4712"], "nothing": ["[]"]}
        async with stage.open(tools=[fetch], policy=Policy()) as session:  # the project has a `.env`
            for name, parts in wanted.items():
                call = (await session.run(f"get {name}")).tools[-1]
                sent = last_result(stage).replace("\\u00e9", "é")
                assert (name, call.status, sum(part in sent for part in parts)) == (name, "completed", len(parts))

    on_stage(scenario)
