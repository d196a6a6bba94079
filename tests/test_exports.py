import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import teamster
import teamster.testing

INTERNAL = {"Options", "OptionSpec", "Purpose", "_ModelOptions"}


@pytest.mark.parametrize("package", [teamster, teamster.testing])
def test_all_lists_exactly_the_public_names(package):
    public = {name for name, value in vars(package).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert public <= set(package.__all__)
    assert all(hasattr(package, name) for name in package.__all__)
    assert len(package.__all__) == len(set(package.__all__))


@pytest.mark.parametrize("name", ["agents", "errors", "events", "options", "requests", "tools", "turns", "usage"])
def test_every_class_of_the_model_is_exported(name):
    module = importlib.import_module(f"teamster.model.{name}")
    defined = {name for name, kind in inspect.getmembers(module, inspect.isclass) if kind.__module__ == module.__name__}
    assert defined - INTERNAL <= set(teamster.__all__)


def test_importing_the_runtime_loads_nothing_heavy():
    source = "import sys; from teamster import Runtime; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert "teamster.runtime" in loaded
    assert not loaded & {"pydantic", "typer", "rich", "teamster_adapters", "teamster.engine.core"}
    assert "psutil" not in loaded or sys.platform != "linux"  # the others have no /proc


PLAIN_SESSION = """
import asyncio, sys
before = set(sys.modules)
from teamster import Agent, Runtime

async def main(wire, path):
    agent = Agent.acp("any", path) if wire == "acp" else Agent.at(wire, path)
    async with Runtime() as runtime, runtime.open(agent, cwd=".") as session:
        assert (await session.run("hello")).text == "t001 ok"

asyncio.run(main(*sys.argv[1:]))
print(*set(sys.modules) - before)
"""


@pytest.mark.parametrize("wire", ["claude", "acp"])
def test_a_plain_session_loads_only_what_it_needs(wire, executable, tmp_path):
    here = Path(__file__).parent
    source = f"import sys; sys.path += {[str(here / 'faults'), str(here)]!r}; import unruly_agent; unruly_agent.main()"
    command = [sys.executable, "-c", PLAIN_SESSION, wire, executable(source)]
    loaded = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert not loaded & {"pydantic", "httpx", "jsonschema", "yaml", "tree_sitter", "sqlite3", "importlib.metadata"}
    assert not loaded & {"teamster.control.shell", "teamster.store.files", "teamster.relay", "teamster.sandbox"}
    if sys.platform == "linux":
        assert not loaded & {"psutil", "hashlib", "shutil", "tempfile", "difflib", "ctypes"}
    assert 100 < sum(name.startswith("teamster") for name in loaded) <= 135  # each costs about 0.3% of a short script
