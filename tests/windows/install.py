"""Install Python, Node and git for Windows into .agents-cache/, to be run under Wine.

Needs micromamba, and Debian with the packages in `BUILD_TOOLS`.

python -m tests.windows.install
"""

import hashlib
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.agents import install
from tests.agents.install import CACHE, PINS, ROOT, STAMP, InstallFailed

AGENTS = ("pi", "gemini", "qwen")  # the Windows builds of Claude Code and Codex do not start in Wine 8
PYTHON_VERSION = "3.11.16"  # a later Python asks WMI for the platform, which fails in Wine 8
NODE_VERSION = "22.22.2"  # Node 24 crashes in Wine 8
UV = "uv==0.14.0"  # pip would choose the dependencies for this platform

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["test"]]
PYTHON = CACHE / f"windows-python-{PYTHON_VERSION}"
PACKAGES = CACHE / f"windows-packages-{hashlib.sha256(str(REQUIREMENTS).encode()).hexdigest()[:12]}"
NODE = CACHE / f"windows-node-{NODE_VERSION}"
GIT = CACHE / "windows-git"
GIT_BIN = GIT / "mingw64" / "bin"
BUILD_TOOLS = "make gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev"

# Extensions that are written in Rust import this function, which Wine 8 has under another name.
FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def ensure_installed():
    with install.locked(".windows.lock"), tempfile.TemporaryDirectory() as scratch:
        _from_conda(PYTHON, f"python={PYTHON_VERSION}")
        if (PYTHON / "lib").exists():
            _finish_python(Path(scratch))
        if not (PACKAGES / STAMP).exists():
            _install_packages(Path(scratch))
        if not (GIT / STAMP).exists():
            _build_git(Path(scratch, "git"))


def ensure_shims(ids):
    """Has npm's own code write a `.cmd` file for each agent, beside Node, where a global install puts it."""
    if others := set(ids) - set(AGENTS):
        raise InstallFailed(f"only {', '.join(AGENTS)} run under Wine, not {', '.join(sorted(others))}")
    with install.locked(".windows.lock"):
        _from_conda(NODE, f"nodejs={NODE_VERSION}")
        script = "require(process.argv[1])(process.argv[2], process.argv[3])"
        for agent in ids:
            pin = PINS["agents"][agent]
            target = CACHE / f"{agent}-{pin['version']}" / "node_modules" / pin["npm"] / pin["executable"]
            cmd_shim = NODE / "node_modules" / "npm" / "node_modules" / "cmd-shim"
            install.run([install.BIN / "node", "-e", script, cmd_shim, target, NODE / agent])


def _from_conda(folder, package):
    if not install.from_conda(folder, package, "--platform", "win-64"):
        raise InstallFailed("the programs for Windows need micromamba on PATH")


def _finish_python(scratch):
    (definition := scratch / "forwarder.def").write_text(FORWARDER, encoding="utf-8")
    install.run(["ld", "-m", "i386pep", "--shared", "-e", "0", "-o", PYTHON / "bcryptprimitives.dll", definition])
    # Here conda puts pip into `lib`, which Wine could not tell from `Lib`.
    shutil.copytree(PYTHON / "lib" / "python3.11" / "site-packages" / "pip", PYTHON / "Lib" / "site-packages" / "pip")
    shutil.rmtree(PYTHON / "lib")


def _install_packages(scratch):
    shutil.rmtree(PACKAGES, ignore_errors=True)
    python = scratch / "bin" / "python"
    install.run([sys.executable, "-m", "venv", scratch])
    install.run([python, "-m", "pip", "install", UV])
    target = ["--target", PACKAGES, "--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON_VERSION]
    install.run([python, "-m", "uv", "pip", "install", "--no-cache", "--compile-bytecode", *target, *REQUIREMENTS])
    (PACKAGES / STAMP).touch()


def _build_git(scratch):
    """conda-forge has no git for Windows, so it is built from Debian's source. That takes 90 s of one core."""
    if not (shutil.which("make") and shutil.which("x86_64-w64-mingw32-gcc")):
        raise InstallFailed(f"git for Windows needs a compiler. On Debian: apt-get install {BUILD_TOOLS}")
    print(f"installing {GIT.name}", file=sys.stderr)
    source = _debians_source("git", scratch)
    shutil.copy(Path(__file__).with_name("git.mak"), source / "config.mak")
    system = ["uname_S=MINGW", "uname_R=2.0", "uname_M=x86_64", "uname_O=Msys", "MSYSTEM=MINGW64"]
    for target in ("headers", "git.exe"):
        install.run(["make", "-C", source, f"-j{os.cpu_count()}", *system, target])
    for folder in (GIT_BIN, GIT / "etc"):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source / "git.exe", GIT_BIN)
    # As the installer of Git for Windows sets them.
    (GIT / "etc" / "gitconfig").write_text("[core]\nautocrlf = true\nsymlinks = false\n", encoding="utf-8")
    (GIT / STAMP).touch()


def _debians_source(package, scratch):
    """Unpacks it from the system's mirrors, and leaves apt's own lists as they are."""
    (scratch / "lists" / "partial").mkdir(parents=True)
    line = "deb-src $(REPO_URI) $(RELEASE) main"
    mirrors = install.run(["apt-get", "indextargets", "--format", line, "Origin: Debian", "Identifier: Packages"])
    (scratch / "sources.list").write_text(mirrors, encoding="utf-8")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "lists", "State::Lists": "lists", "Cache": "."}
    apt = ["env", "-C", scratch, "apt-get", *(f"-oDir::{name}={scratch / path}" for name, path in places.items())]
    install.run([*apt, "update"])
    install.run([*apt, "source", "--download-only", package])
    [archive] = scratch.glob("*.orig.tar.xz")
    (source := scratch / "source").mkdir()
    install.run(["tar", "-xf", archive, "-C", source, "--strip-components=1"])
    return source


if __name__ == "__main__":
    try:
        ensure_installed()
        install.ensure_installed(AGENTS)
        ensure_shims(AGENTS)
    except InstallFailed as error:
        sys.exit(str(error))
