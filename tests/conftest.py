"""No test may see an agent, login or key that the machine already has."""

import gc
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from teamster import Runtime
from teamster_adapters.catalog import PROFILES
from tests.agents import install
from tests.platforms import WINDOWS, needs_trio, python_program
from tests.provider import install_llama
from tests.windows import install as install_windows, wine

pytest.register_assert_rewrite("teamster.testing.store_contract", "tests.store.durable")
signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, every child would inherit it as ignored

SYSTEM_TOOLS = """sh bash env cat ls echo printf sleep touch rm mkdir mv cp ln chmod mkfifo tee git grep sed head tail
    uname which ps setsid"""
KEPT_VARIABLES = ("LANG", "LC_ALL", "TERM", "TMPDIR", "PYTEST_CURRENT_TEST", "PYTEST_VERSION")
KEPT_VARIABLES += ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "SYSTEMDRIVE", "WINDIR")  # of Windows
KEPT_VARIABLES += tuple(name for name in os.environ if WINDOWS and name.startswith("WINE"))


def pytest_addoption(parser):
    parser.addoption("--agents", default="", help="install these pinned CLIs and test them: all, or ids with commas")
    parser.addoption("--record", action="store_true", help="with --agents, rewrite the recordings in fixtures/")
    parser.addoption("--postgres", action="store_true", help="start a private PostgreSQL and test its store")
    parser.addoption("--sshd", action="store_true", help="test launchers through a private sshd, and with BusyBox")
    parser.addoption("--sandbox", action="store_true", help="test the sandbox, with the system's bubblewrap")
    parser.addoption(
        "--llama", action="store_true", help="with --agents, install llama.cpp and a small model to test on"
    )
    parser.addoption("--ray", action="store_true", help="test batches on a private Ray cluster")
    parser.addoption("--compat", action="store_true", help="run the checks of the last release that need griffe or git")
    parser.addoption("--node", action="store_true", help="install the pinned Node and run the example written for it")
    parser.addoption("--browser", action="store_true", help="check the chat page in the system's Chromium")
    parser.addoption("--wine", action="store_true", help="run the tests on Python for Windows, under the system's Wine")
    parser.addoption("--stress", action="store_true", help="run the tests of faults, rollbacks and kills at full size")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if config.getoption("--record"):  # two workers would write one file
        config.option.numprocesses = 0
    if config.getoption("--wine"):
        try:
            install_windows.ensure_installed()
            if ids := chosen_agents(config):
                install.ensure_installed(ids)
                install_windows.ensure_shims(ids)
            arguments = [word for word in config.invocation_params.args if word != "--wine"]
            return wine.run_pytest(arguments, consoles=bool(ids))
        except install.InstallFailed as error:
            raise pytest.UsageError(str(error)) from None
    return None


def chosen_agents(config):
    given = config.getoption("--agents")
    return install.pinned_ids() if given == "all" else [id for id in given.split(",") if id]


def pytest_sessionstart(session):
    if WINDOWS:  # `--wine` has installed what there is for it
        return
    if (ids := chosen_agents(session.config)) or session.config.getoption("--node"):
        try:
            install.ensure_installed(ids)
            install.ensure_unpacked(ids)
            if ids:
                install.ensure_harbor()
            if session.config.getoption("--llama"):
                install_llama.ensure_installed()
        except install.InstallFailed as error:
            pytest.exit(str(error), returncode=1)


def pytest_generate_tests(metafunc):
    if "agent" in metafunc.fixturenames:
        metafunc.parametrize("agent", install.pinned_ids(), indirect=True)


def pytest_collection_modifyitems(config, items):
    """A test that takes `agent` runs for each chosen agent that its `agents` mark, if it has one, names."""
    chosen = chosen_agents(config)

    def wanted(item):
        if any(name in item.fixturenames and not config.getoption(name) for name in ("postgres", "node", "browser")):
            return False
        marks = ("sandbox", "sshd", "llama", "compat", "ray", "stress")
        if any(item.get_closest_marker(name) and not config.getoption(name) for name in marks):
            return False
        if "all_agents" in item.fixturenames:
            return set(item.get_closest_marker("agents").args) <= set(chosen)
        if "agent" not in item.fixturenames:
            return True
        agent, mark = item.callspec.params["agent"], item.get_closest_marker("agents")
        return agent in chosen and (mark is None or agent in mark.args)

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
    for item in items if WINDOWS else ():
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if "trio" in (params.get("anyio_backend"), params.get("backend")):
            item.add_marker(needs_trio)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each full collection in a test walks through every collected test and imported module


def bin_variable(agent):
    return f"TEAMSTER_{agent.upper()}_BIN"


@pytest.fixture(scope="session")
def system_tools(tmp_path_factory):
    if WINDOWS:  # where Git needs the folders around it
        git = shutil.which("git")
        return os.pathsep.join([rf"{os.environ['SYSTEMROOT']}\System32", *([os.path.dirname(git)] if git else [])])
    folder = tmp_path_factory.mktemp("bin")
    for name in SYSTEM_TOOLS.split():
        if found := shutil.which(name, path=os.defpath):
            (folder / name).symlink_to(found)
    return folder


@pytest.fixture(scope="session")
def unused_homes(tmp_path_factory):
    """`mktemp` lists every folder that it has made so far, which is too slow to do for each test."""
    folder = tmp_path_factory.mktemp("home")
    return (folder / str(number) for number in itertools.count())


@pytest.fixture(autouse=True)
def sealed_environment(monkeypatch, unused_homes, system_tools):
    """An empty environment and home. Each catalog id names a missing file, which also holds in a child process."""
    (home := next(unused_homes)).mkdir(mode=0o700)
    for name in set(os.environ) - set(KEPT_VARIABLES):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(system_tools))
    if WINDOWS:
        monkeypatch.setenv("USERPROFILE", str(home))
        # platformdirs asks the system for these folders, unless it is told.
        for variable, name in [("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")]:
            monkeypatch.setenv(variable, str(home / "AppData" / name))
        monkeypatch.setenv("WIN_PD_OVERRIDE_APPDATA", os.environ["APPDATA"])
        monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", os.environ["LOCALAPPDATA"])
    monkeypatch.setattr("teamster.process.discovery._USUAL", ("~/.local/bin",))
    for profile in PROFILES:
        monkeypatch.setenv(bin_variable(profile.id), str(home / "absent" / profile.id))


@pytest.fixture
def agent(request, monkeypatch, sealed_environment):
    """The id of a pinned real CLI, which discovery then finds."""
    path = install_windows.NODE / f"{request.param}.cmd" if WINDOWS else install.BIN / request.param
    monkeypatch.setenv(bin_variable(request.param), str(path))
    return request.param


@pytest.fixture
def all_agents(request, monkeypatch, sealed_environment):
    """Discovery finds every pinned CLI that the `agents` mark names. The test runs only if all are chosen."""
    for id in request.node.get_closest_marker("agents").args:
        monkeypatch.setenv(bin_variable(id), str(install.BIN / id))


@pytest.fixture
def executable(tmp_path):
    """Makes an executable file that runs a Python script, given as a path or as source."""

    def make(script, name="agent"):
        source = (
            f"import runpy\nrunpy.run_path({str(script)!r}, run_name='__main__')"
            if isinstance(script, Path)
            else script
        )
        return python_program(tmp_path / name, source)

    return make


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
async def runtime(anyio_backend):
    async with Runtime() as runtime:
        yield runtime
