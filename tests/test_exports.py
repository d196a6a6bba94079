import importlib
import inspect
import subprocess
import sys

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
    assert not loaded & {"pydantic", "typer", "rich", "teamster_adapters"}
    assert "psutil" not in loaded or sys.platform != "linux"  # the others have no /proc
