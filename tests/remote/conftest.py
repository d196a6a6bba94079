"""Another place on this machine, reached by a plain prefix or through a private sshd."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from teamster import Launcher
from tests.faults.support import PATIENCE, living_in
from tests.platforms import needs_launcher

SSHD = "/usr/sbin/sshd"
TOOLS = "sh bash cat env find grep head mkdir od rm sleep tr ls mv git uname setsid touch"
if sys.platform == "darwin":  # the other end must be Linux
    collect_ignore_glob = ["test_*.py"]


def pytest_itemcollected(item):
    item.add_marker(needs_launcher)


@dataclass
class Place:
    home: Path
    bin: Path
    tmp: Path
    project: Path
    launcher: Launcher = None

    @property
    def variables(self):
        return [f"HOME={self.home}", f"PATH={self.bin}", f"TMPDIR={self.tmp}", "ONLY_THERE=yes", "CLAUDECODE=1"]

    def left(self):
        return [*living_in(self.project), *living_in(self.tmp), *self.tmp.iterdir()]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["prefix", pytest.param("ssh", marks=pytest.mark.sshd)])
def route(request):
    return request.param


@pytest.fixture
def place(route, tmp_path):
    """A test that leaves a process or a private file there fails."""
    place = Place(tmp_path / "home", tmp_path / "bin", tmp_path / "tmp", tmp_path / "project")
    for folder in (place.home, place.bin, place.tmp, place.project):
        folder.mkdir()
    for name in TOOLS.split():
        (place.bin / name).symlink_to(shutil.which(name, path=os.defpath))
    (place.bin / "python3").symlink_to(os.path.realpath(sys.executable))
    with contextlib.ExitStack() as stack:
        if route == "ssh":
            place.launcher = stack.enter_context(sshd(tmp_path / "ssh", place))
        else:
            place.launcher = Launcher(["env", "-i", *place.variables], name="there")
        yield place
        left = place.left()
        for process in living_in(place.project):
            with contextlib.suppress(psutil.Error):
                process.kill()
        assert not left


@contextlib.contextmanager
def sshd(folder, place):
    """Its keys, settings, home and PATH are all the test's own."""
    folder.mkdir()
    (place.home / ".bashrc").write_text("echo Welcome; printf 'to this machine'\n")
    for key in ("host", "user"):
        subprocess.run(["/usr/bin/ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    server = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {folder}/host",
        f"AuthorizedKeysFile {folder}/user.pub",
        f"SetEnv {' '.join(place.variables)}",
        *("AuthenticationMethods publickey", "PermitUserRC no", "PidFile none", "StrictModes no", "UsePAM no"),
    ]
    client = [
        f"IdentityFile {folder}/user",
        f"UserKnownHostsFile {folder}/known_hosts",
        *("GlobalKnownHostsFile none", "IdentitiesOnly yes", "IdentityAgent none", "KexAlgorithms curve25519-sha256"),
    ]
    (folder / "sshd_config").write_text("\n".join(server))
    (folder / "ssh_config").write_text("\n".join(client))
    log = folder / "log"
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log]) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while not (log.exists() and "Server listening" in log.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, log.exists() and log.read_text()
                time.sleep(0.01)
            yield Launcher.ssh(f"{getpass.getuser()}@127.0.0.1", "-F", folder / "ssh_config", "-p", str(port))
        finally:
            process.terminate()


@pytest.fixture(autouse=True)
def ssh_on_path(request, tmp_path_factory, monkeypatch, sealed_environment):
    if request.node.get_closest_marker("sshd"):
        folder = tmp_path_factory.mktemp("client")
        (folder / "ssh").symlink_to("/usr/bin/ssh")
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
