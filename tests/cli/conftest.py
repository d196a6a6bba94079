import contextlib
import io
import os
import select
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from teamster import Runtime
from teamster.cli import main
from teamster.testing import Script
from tests.platforms import WINDOWS

if not WINDOWS:
    import fcntl
    import pty
    import termios


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process."""

    def run(*args, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit.value.code, out=out, err=err)

    return run


@pytest.fixture
def mock(monkeypatch):
    """Puts the mock agent behind every id."""

    def install(turns):
        script = Script(turns)
        monkeypatch.setattr("teamster.cli.common.Runtime", lambda: Runtime.with_mock(script))
        return script

    return install


@pytest.fixture
def installed(executable, monkeypatch):
    """Installs agent.py as gemini."""
    path = executable(Path(__file__).with_name("agent.py"))
    monkeypatch.setenv("TEAMSTER_GEMINI_BIN", str(path))
    return path


class Terminal:
    """The command in a process of its own, on a terminal that it controls."""

    def __init__(self, args, program=("-m", "teamster"), colour=False):
        self.fd, child = pty.openpty()
        self.process = subprocess.Popen(
            [sys.executable, *program, *args],
            stdin=child,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm", "NO_COLOR": "" if colour else "1"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)
        self._bytes = b""

    @property
    def text(self):
        return self._bytes.decode(errors="replace")

    def read(self):
        assert select.select([self.fd], [], [], 60)[0], self.text
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            self._bytes += (data := os.read(self.fd, 65536))
            return data
        return b""

    def expect(self, text, times=1):
        while self.text.count(text) < times:
            assert self.read(), self.text

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.fd, (rows, columns))

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        while self.read():
            pass
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


@pytest.fixture
def terminal():
    if WINDOWS:
        pytest.skip("Windows lacks POSIX terminals")
    with contextlib.ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(contextlib.closing(Terminal(args, **settings)))
