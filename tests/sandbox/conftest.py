import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.sandbox.support import write


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def root(monkeypatch, sealed_environment):
    """Not under pytest's folder, where a socket of another test's would renew the sandbox."""
    with TemporaryDirectory(prefix="tm-") as folder:
        write(Path(folder, "home", ".gitconfig"), "[user]\nname = Dev\nemail = dev@example.org\n")
        monkeypatch.setenv("HOME", os.path.realpath(f"{folder}/home"))
        monkeypatch.setenv("PATH", os.defpath)
        yield Path(folder).resolve()


@pytest.fixture
def home(root):
    return root / "home"


@pytest.fixture
def project(root):
    (folder := root / "work" / "project").mkdir(parents=True)
    return folder
