import pytest


@pytest.fixture
def bash_only(monkeypatch):
    """A call that names no shell is read as on Linux and macOS."""
    monkeypatch.setattr("teamster.control.windows_shells._ON_WINDOWS", False)


@pytest.fixture
def any_shell(monkeypatch):
    """A call that names no shell is read as on Windows."""
    monkeypatch.setattr("teamster.control.windows_shells._ON_WINDOWS", True)
