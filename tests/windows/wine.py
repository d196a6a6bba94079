"""Runs pytest on Python for Windows, in a Wine prefix and a virtual environment that are made for the run."""

import importlib.metadata
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.agents.install import ROOT, InstallFailed
from tests.windows import install

SYSTEM_PATH = "/usr/bin:/bin"
TURNED_OFF = (
    *("mscoree", "mshtml", "winemenubuilder.exe"),  # they would install .NET, a browser and desktop entries
    "winedbg.exe",  # it would wait for input after a crash
    "mountmgr.sys",  # each `stat` would ask it for the disk's serial number
)
CONSOLE = "conhost.exe"  # slow to start, and in Wine it keeps its program's pipes open


def run_pytest(arguments, consoles):
    """Returns its exit status. Qwen Code's commands need `consoles`."""
    if not shutil.which("wine", path=SYSTEM_PATH):
        raise InstallFailed("--wine needs Wine. On Debian: apt-get install wine wine64 wine64-preloader")
    # Python for Windows cannot use every kind of file as a standard stream, so its output goes through a pipe.
    with tempfile.TemporaryDirectory() as prefix, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as copier:
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": prefix,
            "LANG": "C.UTF-8",
            "WINEPREFIX": prefix,
            "WINEPATH": _as_windows(install.GIT_BIN),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": ",".join(TURNED_OFF if consoles else (*TURNED_OFF, CONSOLE)) + "=",
        }
        try:
            _wine(["winecfg", "-v", "win10"], env)
            python = _new_venv(Path(prefix, "drive_c", "venv"), env)
            return _wine([python, "-m", "pytest", *arguments], env, copier.stdin)
        finally:
            for flag in ("--kill", "--wait"):  # these reach the processes of this prefix alone
                subprocess.run(["wineserver", flag], env=env, check=False)


def _new_venv(folder, env):
    """As the README's commands leave it: with the packages, and with this checkout installed as editable."""
    _wine([install.PYTHON / "python.exe", "-m", "venv", "--without-pip", _as_windows(folder)], env)
    packages = folder / "Lib" / "site-packages"
    lines = [_as_windows(ROOT / "src"), _as_windows(ROOT / "adapters")]
    lines.append(f"import site; site.addsitedir({_as_windows(install.PACKAGES)!r})")
    (packages / "teamster.pth").write_text("\n".join(lines), encoding="utf-8")
    (info := packages / "teamster-0.dist-info").mkdir()
    for name in ("METADATA", "entry_points.txt"):
        (info / name).write_text(importlib.metadata.distribution("teamster").read_text(name), encoding="utf-8")
    return folder / "Scripts" / "python.exe"


def _as_windows(path):
    inside, found, rest = str(path).partition("/drive_c")
    return (f"C:{rest}" if found else f"Z:{inside}").replace("/", "\\")


def _wine(command, env, output=subprocess.DEVNULL):
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    return subprocess.run(["wine", *command], env=env, **streams, check=False).returncode
