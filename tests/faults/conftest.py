import asyncio
import contextlib
import json
from pathlib import Path

import psutil
import pytest

from tests.faults.support import KNOWN_SESSION, LOOPS, PAIRS, WIRES, living_in
from tests.platforms import WINDOWS, python_program

HERE = Path(__file__).parent
# These test processes, buffers and clocks, which no wire changes.
WIRE_BLIND = ("test_closing", "test_leftovers", "test_slow_reader", "test_stress", "test_timers")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Without `--stress`, a test that does not choose its own wire or event loop runs on `PAIRS`, or the first two."""

    def always_runs(item):
        if HERE not in item.path.parents or "wire" not in item.fixturenames:
            return True
        if any(mark.args[0] in ("wire", "anyio_backend") for mark in item.iter_markers("parametrize")):
            return True
        params = item.callspec.params
        # Windows is slow to start a process, and no wire differs there.
        pairs = PAIRS[:2] if WINDOWS or item.path.stem in WIRE_BLIND else PAIRS
        return (params["wire"], params["anyio_backend"]) in pairs

    for item in items:
        if not always_runs(item):
            item.add_marker("stress")


@pytest.fixture(scope="session")
def unruly_path(tmp_path_factory):
    """The agent's executable, under a path with spaces."""
    path = tmp_path_factory.mktemp("unruly agent") / "the agent"
    source = f"import sys; sys.path += {[str(HERE), str(HERE.parent)]!r}; import unruly_agent; unruly_agent.main()"
    return python_program(path, source)


@pytest.fixture(params=LOOPS)
def anyio_backend(request):
    return ("asyncio", {"loop_factory": asyncio.SelectorEventLoop}) if request.param == "selector" else request.param


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def unruly(wire, unruly_path):
    return WIRES[wire](unruly_path)


@pytest.fixture
def folder(tmp_path):
    """The agent's cwd. A test that leaves a process in it fails."""
    yield tmp_path
    left = living_in(tmp_path)
    for process in left:
        with contextlib.suppress(psutil.Error):
            process.kill()
    assert not left


@pytest.fixture
def known_session(wire, folder):
    """A token that the agent resumes."""
    if wire != "pi":
        return KNOWN_SESSION
    (folder / KNOWN_SESSION).write_text(json.dumps({"type": "session", "cwd": str(folder)}))
    return str(folder / KNOWN_SESSION)


@pytest.fixture
def start(folder, runtime, unruly):
    return lambda **options: runtime.open(unruly, **{"cwd": folder, **options})


@pytest.fixture
def short_shutdown(monkeypatch):
    monkeypatch.setattr("teamster.engine.link.connection.FAREWELL_SECONDS", 0.05)
    monkeypatch.setattr("teamster.engine.link.connection.EXIT_SECONDS", 0.05)
    monkeypatch.setattr("teamster.process.family.TERMINATE_SECONDS", 0.05)


@pytest.fixture(autouse=True)
def quick_second_interrupt(monkeypatch):
    monkeypatch.setattr("teamster.engine.timers.INTERRUPT_AGAIN_SECONDS", 0.05)
