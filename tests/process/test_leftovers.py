import pytest

from teamster.process.leftovers import Span, left_by
from teamster.process.table import Process

AGENT = Process(10, 1, 99.5, True, 10, "node")
COMMANDS = [Span(100, 105)]


def process(pid, parent, started, group, name):
    return Process(pid, parent, started, True, group, name)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([process(21, 1, 101, 20, "vite")], id="an orphan"),
        pytest.param([process(21, 1, 101, 10, "vite")], id="an orphan in the agent's group"),
        pytest.param([process(21, 1, 105.5, 21, "vite")], id="a daemon that forks late"),
        pytest.param([process(20, 10, 101, 20, "vite")], id="the agent's own background command"),
        pytest.param([process(20, 10, 101, 20, "bash"), process(30, 20, 200, 20, "sleep")], id="a loop"),
        pytest.param([process(20, 10, 99.6, 20, "bash"), process(21, 20, 101, 20, "vite")], id="in a lasting shell"),
    ],
)
def test_work(others):
    found = left_by(COMMANDS, [AGENT, *others])
    assert found and AGENT not in found


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([], id="only the agent"),
        pytest.param([process(20, 10, 99.9, 20, "python")], id="a server from before the command"),
        pytest.param([process(20, 10, 105.1, 20, "python")], id="the next call's hook"),
        pytest.param([process(20, 10, 101, 10, "pyright")], id="a language server that starts meanwhile"),
        pytest.param([process(20, 10, 99.6, 20, "uvx"), process(21, 20, 101, 20, "python")], id="a slow MCP server"),
        pytest.param([process(20, 10, 101, 20, "bash")], id="an idle shell"),
        pytest.param([process(20, 10, 101, 20, "PowerShell.exe")], id="an idle shell on Windows"),
        pytest.param([process(20, 1, 300, 20, "updater")], id="the agent's own daemon"),
    ],
)
def test_not_work(others):
    assert left_by(COMMANDS, [AGENT, *others]) == []
